#include "engine/ir/constant.h"

#include "base/sha256.h"
#include "mem/deferred.h"

status *constant_new(enum dtype dtype, const struct shape *shape, struct constant **out_constant)
{
    SCOPED(buffer_unref) struct buffer *buffer = NULL;

    TRY(shape_check(shape));
    TRY(buffer_new(MEMORY_MODEL, shape_bytes(shape, dtype), &buffer));
    return constant_new_from_view(&(struct view){ .buffer = buffer, .dtype = dtype, .shape = *shape },
                                  out_constant);
}

status *constant_new_deferred(enum dtype dtype, const struct shape *shape, const struct filler *filler,
                              void *context, size_t context_bytes, struct constant **out_constant)
{
    SCOPED_FINI(view_fini) struct view view = { .dtype = dtype, .shape = *shape };
    status *failure = shape_check(shape);

    if (failure && filler->release)
        filler->release(context);
    TRY(failure);
    TRY(buffer_new_deferred(view_bytes(&view), filler, context, context_bytes, &view.buffer));
    return constant_new_from_view(&view, out_constant);
}

status *constant_new_from_view(const struct view *view, struct constant **out_constant)
{
    struct constant *constant;

    TRY_ALLOC(constant = calloc(1, sizeof *constant));
    constant->view = view_clone(view);
    constant->references = 1;
    *out_constant = constant;
    return NULL;
}

struct constant *constant_ref(struct constant *constant)
{
    if (constant)
        constant->references++;
    return constant;
}

void constant_unref(struct constant *constant)
{
    if (!constant || --constant->references > 0)
        return;
    view_fini(&constant->view);
    free(constant);
}

static void set_digest(struct constant *constant, const void *data, size_t bytes)
{
    struct sha256_ctx hash;

    sha256_init(&hash);
    sha256_update(&hash, bytes, data);
    sha256_finish(&hash, constant->digest);
    constant->has_digest = true;
}

const uint8_t *constant_digest(struct constant *constant)
{
    if (!constant->has_digest)
        set_digest(constant, constant_data(constant), view_bytes(&constant->view));
    return constant->digest;
}

void constant_name_after(struct constant *constant, const void *recipe, size_t recipe_bytes)
{
    set_digest(constant, recipe, recipe_bytes);
    /* Or a tensor that holds the recipe itself would have the same name. */
    constant->digest[0] ^= 1;
}
