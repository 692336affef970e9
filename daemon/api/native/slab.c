#include "daemon/api/native/slab.h"

#include "base/hash.h"
#include "daemon/json/json.h"

#include <string.h>

enum {
    AXIS_TOKENS = 3,
    /* With half as many again, a loop copies each token twice on average, however long it runs. */
    LEAST_SPARE_TOKENS = 128,
};

struct slab {
    atomic_size_t references;
    struct view view;
    uint64_t layout; /* See layout_of(). */
    _Atomic int64_t filled;
};

struct extent {
    atomic_size_t references;
    struct slab *slab;
    _Atomic int64_t base; /* What stays filled once it has gone. */
    int64_t length;
};

/* Models with the same caches in the same order can continue each other's slabs. */
static uint64_t layout_of(const struct model *model)
{
    size_t count;
    const struct model_cache *caches = model_caches(model, &count);
    uint64_t hashes[2] = { count };

    for (size_t i = 0; i < count; i++) {
        const char *name = model_info(model)->inputs[caches[i].input].name;

        hashes[1] = hash_bytes(name, strlen(name));
        hashes[0] = hash_bytes(hashes, sizeof hashes);
    }
    return hashes[0];
}

static void slab_unref(struct slab *slab)
{
    if (atomic_fetch_sub(&slab->references, 1) != 1)
        return;
    view_fini(&slab->view);
    free(slab);
}

struct extent *extent_ref(struct extent *extent)
{
    if (extent)
        extent->references++;
    return extent;
}

void extent_unref(struct extent *extent)
{
    if (!extent || atomic_fetch_sub(&extent->references, 1) != 1)
        return;
    atomic_compare_exchange_strong(&extent->slab->filled, &extent->length, extent->base);
    slab_unref(extent->slab);
    free(extent);
}

void extent_make_permanent(struct extent *extent)
{
    extent->base = extent->length;
}

const struct view *extent_slab(const struct extent *extent)
{
    return &extent->slab->view;
}

int64_t extent_length(const struct extent *extent)
{
    return extent->length;
}

status *extent_bind(const struct extent *extent, const struct model *model, struct binding *binding)
{
    const struct view *slab = &extent->slab->view;
    const int64_t *dims = slab->shape.dims;
    size_t count;
    const struct model_cache *caches = model_caches(model, &count);

    if (extent->slab->layout != layout_of(model) || dims[0] != (int64_t)count)
        return status_new(STATUS_NOT_FOUND, "the past comes from a model with other caches");
    for (size_t i = 0; i < count; i++) {
        struct view *input = &binding->inputs[caches[i].input];

        REQUIRE(!input->buffer, "input \"%s\" is given twice", binding->info->inputs[caches[i].input].name);
        *input = (struct view){ slab->buffer, i * (view_bytes(slab) / count), slab->dtype,
                                SHAPE(dims[1], dims[2], extent->length, dims[4]) };
    }
    return NULL;
}

static status *slab_new(struct shared_pool *pool, const struct model *model, const struct shape *filled,
                        struct slab **out_slab)
{
    SCOPED(free) struct slab *slab = calloc(1, sizeof *slab);
    SCOPED(buffer_unref) struct buffer *buffer = NULL;
    int64_t length = filled->dims[AXIS_TOKENS];
    struct shape shape = *filled;

    TRY_ALLOC(slab);
    shape.dims[AXIS_TOKENS] += MAX(length / 2, LEAST_SPARE_TOKENS);
    TRY(shape_check(&shape));
    TRY(shared_pool_acquire_slab(pool, shape_bytes(&shape, DTYPE_F32), &buffer));
    TRY(view_init(&slab->view, buffer, 0, DTYPE_F32, &shape));
    slab->references = 1;
    slab->layout = layout_of(model);
    slab->filled = length;
    *out_slab = TAKE(slab);
    return NULL;
}

static bool claim(const struct extent *past, int64_t length)
{
    int64_t filled = past->length;

    return length <= past->slab->view.shape.dims[AXIS_TOKENS] &&
           atomic_compare_exchange_strong(&past->slab->filled, &filled, length);
}

status *extent_new(struct extent *past, struct shared_pool *pool, const struct model *model,
                   const struct shape *shape, struct extent **out_extent)
{
    SCOPED(free) struct extent *extent = calloc(1, sizeof *extent);

    TRY_ALLOC(extent);
    extent->references = 1;
    extent->length = shape->dims[AXIS_TOKENS];
    if (past && claim(past, extent->length)) {
        extent->slab = past->slab;
        extent->slab->references++;
        extent->base = past->length;
    } else {
        TRY(slab_new(pool, model, shape, &extent->slab));
    }
    *out_extent = TAKE(extent);
    return NULL;
}

status *slab_describe(const struct model *model, const struct binding *binding, struct text *out_json)
{
    const struct model_info *info = binding->info;
    size_t count;
    const struct model_cache *caches = model_caches(model, &count);
    cJSON *json = cJSON_CreateObject();
    cJSON *inputs = json_add_array(json, "inputs");
    cJSON *outputs = json_add_array(json, "outputs");
    cJSON *order = json_add_array(json, "order");

    for (size_t i = 0; i < count; i++) {
        json_add_string(inputs, NULL, info->inputs[caches[i].input].name);
        json_add_string(outputs, NULL, info->outputs[caches[i].output].name);
    }
    for (size_t i = 0; i < (binding->output_count ?: info->output_count); i++)
        json_add_string(order, NULL, info->outputs[binding->output_count ? binding->outputs[i] : i].name);
    json_print_take(json, out_json);
    return text_status(out_json);
}
