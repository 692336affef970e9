#include "engine/dnnl/primitive.h"

#include <string.h>
#include <sys/resource.h>

/* Declared here because a build without OpenMP pragmas has no omp.h, while oneDNN still obeys these. */
int omp_get_max_threads(void);
void omp_set_num_threads(int count);

DEFINE_SCOPED(dnnl_primitive_attr_t, dnnl_primitive_attr_destroy)
DEFINE_SCOPED(dnnl_primitive_desc_t, dnnl_primitive_desc_destroy)
DEFINE_SCOPED(dnnl_stream_t, dnnl_stream_destroy)

struct cache_key {
    primitive_describe *describe;
    int64_t width;
    char own[PRIMITIVE_MAX_KEY_BYTES];
};

/* oneDNN reads its thread count from the calling thread, both when it compiles and when it runs. */
static int swap_width(int width)
{
    int before = omp_get_max_threads();

    if (before != width)
        omp_set_num_threads(width);
    return before;
}

/* oneDNN does not say how large a primitive is, but its code lies in pages that this thread touches first. */
static size_t touched_bytes(void)
{
    struct rusage usage = { 0 };

    getrusage(RUSAGE_THREAD, &usage);
    return (size_t)usage.ru_minflt * (size_t)sysconf(_SC_PAGESIZE);
}

static void destroy(struct code *code)
{
    struct primitive *primitive = CONTAINER_OF(code, struct primitive, code);

    dnnl_primitive_destroy(primitive->handle);
    free(primitive);
}

static status *create_handle(primitive_describe *describe, const void *key, dnnl_primitive_t *out_handle)
{
    SCOPED(dnnl_primitive_attr_destroy) dnnl_primitive_attr_t attributes = NULL;
    SCOPED(dnnl_primitive_desc_destroy) dnnl_primitive_desc_t description = NULL;
    dnnl_engine_t engine = NULL;

    TRY(dnnl_shared_engine(&engine));
    TRY_DNNL(dnnl_primitive_attr_create(&attributes));
    TRY_DNNL(dnnl_primitive_attr_set_scratchpad_mode(attributes, dnnl_scratchpad_mode_user));
    TRY_DNNL(dnnl_primitive_attr_set_fpmath_mode(attributes, dnnl_fpmath_mode_strict));
    TRY(describe(key, engine, attributes, &description));
    TRY_DNNL(dnnl_primitive_create(out_handle, description));
    return NULL;
}

status *primitive_new(primitive_describe *describe, const void *key, int width,
                      struct primitive **out_primitive)
{
    SCOPED(free) struct primitive *primitive = calloc(1, sizeof *primitive);

    TRY_ALLOC(primitive);
    int usual_width = swap_width(width);
    status *failure = create_handle(describe, key, &primitive->handle);
    swap_width(usual_width);
    TRY(failure);

    primitive->code = (struct code){ .references = 1, .destroy = destroy };
    primitive->width = width;
    dnnl_primitive_get_primitive_desc(primitive->handle, &primitive->description);
    dnnl_primitive_desc_query(primitive->description, dnnl_query_impl_info_str, 0, &primitive->name);
    primitive->scratchpad_bytes = dnnl_memory_desc_get_size(
        dnnl_primitive_desc_query_md(primitive->description, dnnl_query_scratchpad_md, 0));
    *out_primitive = TAKE(primitive);
    return NULL;
}

static status *compile(const void *cache_key, struct code **out_code)
{
    const struct cache_key *key = cache_key;
    struct primitive *primitive = NULL;
    size_t bytes_before = touched_bytes();

    TRY(primitive_new(key->describe, key->own, (int)key->width, &primitive));
    primitive->code.bytes = sizeof *primitive + (touched_bytes() - bytes_before);
    *out_code = &primitive->code;
    return NULL;
}

status *primitive_acquire(struct code_cache *cache, primitive_describe *describe, const void *key,
                          size_t key_bytes, int width, struct primitive **out_primitive)
{
    struct cache_key whole;
    struct code *code = NULL;

    if (key_bytes > sizeof whole.own)
        return status_new(STATUS_INTERNAL, "a primitive's key of %zu bytes is too long", key_bytes);
    whole.describe = describe;
    whole.width = width;
    memcpy(whole.own, key, key_bytes);
    TRY(code_cache_acquire(cache, &whole, offsetof(struct cache_key, own) + key_bytes, compile, &code));
    *out_primitive = CONTAINER_OF(code, struct primitive, code);
    return NULL;
}

void primitive_unref(struct primitive *primitive)
{
    if (primitive)
        code_unref(&primitive->code);
}

/* A memory object holds a mutable pointer, so threads cannot share one. Making them for each run costs a
 * fraction of a microsecond, and leaves nothing to keep for each thread. */
struct bindings {
    dnnl_exec_arg_t items[PRIMITIVE_MAX_ARGUMENTS + 1];
    int count;
};

static void bindings_fini(struct bindings *bindings)
{
    for (int index = 0; index < bindings->count; index++)
        dnnl_memory_destroy(bindings->items[index].memory);
}

static status *bind(struct bindings *bindings, const struct primitive *primitive, dnnl_engine_t engine,
                    int role, const void *data)
{
    dnnl_exec_arg_t *item = &bindings->items[bindings->count];
    const_dnnl_memory_desc_t layout =
        dnnl_primitive_desc_query_md(primitive->description, dnnl_query_exec_arg_md, role);

    item->arg = role;
    TRY_DNNL(dnnl_memory_create(&item->memory, layout, engine, (void *)data));
    bindings->count++;
    return NULL;
}

status *primitive_run(const struct primitive *primitive, const struct primitive_argument *arguments,
                      size_t argument_count, void *scratchpad)
{
    SCOPED_FINI(bindings_fini) struct bindings bindings = { 0 };
    SCOPED(dnnl_stream_destroy) dnnl_stream_t stream = NULL;
    dnnl_engine_t engine = NULL;

    TRY(dnnl_shared_engine(&engine));
    TRY_DNNL(dnnl_stream_create(&stream, engine, dnnl_stream_in_order));
    for (size_t index = 0; index < argument_count; index++)
        if (arguments[index].data)
            TRY(bind(&bindings, primitive, engine, arguments[index].role, arguments[index].data));
    if (primitive->scratchpad_bytes)
        TRY(bind(&bindings, primitive, engine, DNNL_ARG_SCRATCHPAD, scratchpad));

    int usual_width = swap_width(primitive->width);
    dnnl_status_t outcome = dnnl_primitive_execute(primitive->handle, stream, bindings.count, bindings.items);
    swap_width(usual_width);
    TRY_DNNL(outcome);
    return NULL;
}
