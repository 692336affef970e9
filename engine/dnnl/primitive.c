#include "base/parallel.h"
#include "engine/dnnl/describe.h"
#include "engine/dnnl/library.h"

#include <pthread.h>
#include <string.h>
#include <sys/resource.h>

DEFINE_SCOPED(dnnl_primitive_attr_t, dnnl_primitive_attr_destroy)

struct cache_key {
    primitive_describe *describe;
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
    status_free(primitive->refusal);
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

const char *description_name(const_dnnl_primitive_desc_t description)
{
    const char *name = "";

    dnnl_primitive_desc_query(description, dnnl_query_impl_info_str, 0, (void *)&name);
    return name;
}

status *description_require_tuned(const_dnnl_primitive_desc_t description)
{
    const char *name = description_name(description);
    bool is_reference = strstr(name, "ref") != NULL;

#if !defined(__x86_64__)
    /* Whatever its name says, that GEMM is generated code only on x86. */
    is_reference |= strstr(name, "gemm:jit") != NULL;
#endif
    return is_reference ? UNSUPPORTED("oneDNN has only %s for this layer", name) : NULL;
}

static size_t operand_bytes(const_dnnl_primitive_desc_t description, dnnl_query_t operand)
{
    return dnnl_memory_desc_get_size(dnnl_primitive_desc_query_md(description, operand, 0));
}

status *primitive_new(primitive_describe *describe, const void *key, struct primitive **out_primitive)
{
    SCOPED(free) struct primitive *primitive = calloc(1, sizeof *primitive);
    const_dnnl_primitive_desc_t description = NULL;

    TRY_ALLOC(primitive);
    int usual_width = swap_width(1);
    status *failure = create_handle(describe, key, &primitive->handle);
    swap_width(usual_width);
    TRY(failure);

    primitive->code = (struct code){ .references = 1, .destroy = destroy };
    dnnl_primitive_get_primitive_desc(primitive->handle, &description);
    primitive->name = description_name(description);
    primitive->destination_bytes = operand_bytes(description, dnnl_query_dst_md);
    primitive->scratchpad_bytes = operand_bytes(description, dnnl_query_scratchpad_md);
    *out_primitive = TAKE(primitive);
    return NULL;
}

static bool is_refusal(const status *outcome)
{
    return status_code(outcome) == STATUS_UNSUPPORTED || status_code(outcome) == STATUS_INVALID_ARGUMENT;
}

static status *compile(const void *cache_key, struct code **out_code)
{
    const struct cache_key *key = cache_key;
    struct primitive *primitive = NULL;
    size_t bytes_before = touched_bytes();
    SCOPED(status_free) status *failure = primitive_new(key->describe, key->own, &primitive);

    if (is_refusal(failure)) {
        TRY_ALLOC(primitive = calloc(1, sizeof *primitive));
        primitive->code = (struct code){ .references = 1, .destroy = destroy };
        primitive->refusal = TAKE(failure);
    }
    TRY(TAKE(failure));
    primitive->code.bytes = sizeof *primitive + (touched_bytes() - bytes_before);
    *out_code = &primitive->code;
    return NULL;
}

status *primitive_acquire(struct code_cache *cache, primitive_describe *describe, const void *key,
                          size_t key_bytes, struct primitive **out_primitive)
{
    struct cache_key whole;
    struct code *code = NULL;

    if (key_bytes > sizeof whole.own)
        return status_new(STATUS_INTERNAL, "a primitive's key of %zu bytes is too long", key_bytes);
    whole.describe = describe;
    memcpy(whole.own, key, key_bytes);
    TRY(code_cache_acquire(cache, &whole, offsetof(struct cache_key, own) + key_bytes, compile, &code));

    SCOPED(primitive_unref) struct primitive *primitive = CONTAINER_OF(code, struct primitive, code);
    if (primitive->refusal)
        return status_clone(primitive->refusal);
    *out_primitive = TAKE(primitive);
    return NULL;
}

void primitive_unref(struct primitive *primitive)
{
    if (primitive)
        code_unref(&primitive->code);
}

bool primitive_is_lacking(status *outcome)
{
    bool is_lacking = is_refusal(outcome);

    status_free(outcome);
    return is_lacking;
}

static void release_held(void *primitive)
{
    primitive_unref(primitive);
}

status *primitive_hold_take(struct arena *arena, struct primitive *primitive)
{
    return arena_defer(arena, release_held, primitive) ? NULL : status_no_memory();
}

static const int roles[] = { DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST,
                             DNNL_ARG_SCRATCHPAD };

/* A memory object holds a mutable pointer, so each thread has its own. One set serves every primitive: one
 * without run-time dimensions takes its layouts from its own description, and only addresses from these. */
struct bindings {
    dnnl_stream_t stream;
    dnnl_exec_arg_t arguments[ARRAY_COUNT(roles)];
};

static _Thread_local struct bindings *own_bindings;
static pthread_once_t bindings_once = PTHREAD_ONCE_INIT;
static pthread_key_t bindings_key;
static bool has_bindings_key;

static void bindings_free(void *pointer)
{
    struct bindings *bindings = pointer;

    for (size_t index = 0; bindings && index < ARRAY_COUNT(roles); index++)
        dnnl_memory_destroy(bindings->arguments[index].memory);
    if (bindings)
        dnnl_stream_destroy(bindings->stream);
    free(bindings);
}

DEFINE_SCOPED(struct bindings *, bindings_free)

static void create_bindings_key(void)
{
    has_bindings_key = pthread_key_create(&bindings_key, bindings_free) == 0;
}

/* They last until the thread ends. */
static status *create_bindings(struct bindings **out_bindings)
{
    SCOPED(bindings_free) struct bindings *bindings = calloc(1, sizeof *bindings);
    SCOPED(dnnl_memory_desc_destroy) dnnl_memory_desc_t byte = NULL;
    dnnl_engine_t engine = NULL;

    TRY_ALLOC(bindings);
    TRY(dnnl_shared_engine(&engine));
    TRY_DNNL(dnnl_stream_create(&bindings->stream, engine, dnnl_stream_in_order));
    TRY_DNNL(dnnl_memory_desc_create_with_tag(&byte, 1, (dnnl_dims_t){ 1 }, dnnl_u8, dnnl_a));
    for (size_t index = 0; index < ARRAY_COUNT(roles); index++) {
        bindings->arguments[index].arg = roles[index];
        TRY_DNNL(dnnl_memory_create(&bindings->arguments[index].memory, byte, engine, DNNL_MEMORY_NONE));
    }
    pthread_once(&bindings_once, create_bindings_key);
    if (!has_bindings_key || pthread_setspecific(bindings_key, bindings) != 0)
        return status_no_memory();
    *out_bindings = TAKE(bindings);
    return NULL;
}

status *dnnl_thread_init(void)
{
    return own_bindings ? NULL : create_bindings(&own_bindings);
}

status *primitive_run(const struct primitive *primitive, const struct primitive_operands *operands)
{
    const void *addresses[] = { operands->source, operands->weights, operands->bias, operands->destination,
                                operands->scratchpad };

    TRY(dnnl_thread_init());

    struct bindings *bindings = own_bindings;
    for (size_t index = 0; index < ARRAY_COUNT(roles); index++)
        TRY_DNNL(dnnl_memory_set_data_handle(bindings->arguments[index].memory, (void *)addresses[index]));

    int usual_width = swap_width(1);
    dnnl_status_t outcome =
        dnnl_primitive_execute(primitive->handle, bindings->stream, ARRAY_COUNT(roles), bindings->arguments);
    swap_width(usual_width);
    TRY_DNNL(outcome);
    return NULL;
}

status *primitive_pack(const struct primitive *reorder, const void *weights, void *packed)
{
    SCOPED(buffer_unref) struct buffer *scratchpad = NULL;
    struct primitive_operands operands = { .source = weights, .destination = packed };

    if (reorder->scratchpad_bytes) {
        TRY(buffer_new(MEMORY_WORKSPACE, reorder->scratchpad_bytes, &scratchpad));
        operands.scratchpad = scratchpad->data;
    }
    memset(packed, 0, reorder->destination_bytes);
    return primitive_run(reorder, &operands);
}
