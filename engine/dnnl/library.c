#include "engine/dnnl/library.h"

#include "engine/dnnl/describe.h"

#include <pthread.h>
#include <stdio.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static dnnl_engine_t shared_engine;
static dnnl_status_t engine_outcome;
static char version_text[40];

static void start_library(void)
{
    const dnnl_version_t *version = dnnl_version();

    snprintf(version_text, sizeof version_text, "%d.%d.%d", version->major, version->minor, version->patch);
    /* The code cache owns every primitive, so that evicting one returns its memory. */
    dnnl_set_primitive_cache_capacity(0);
    engine_outcome = dnnl_engine_create(&shared_engine, dnnl_cpu, 0);
}

status *dnnl_shared_engine(dnnl_engine_t *out_engine)
{
    pthread_once(&once, start_library);
    TRY_DNNL(engine_outcome);
    *out_engine = shared_engine;
    return NULL;
}

status *dnnl_failure(dnnl_status_t outcome)
{
    switch (outcome) {
    case dnnl_out_of_memory:
        return status_no_memory();
    case dnnl_unimplemented:
        return UNSUPPORTED("oneDNN has no kernel for these types and shapes on this CPU");
    case dnnl_invalid_arguments:
        return INVALID("oneDNN refuses these types and shapes");
    default:
        return status_new(STATUS_INTERNAL, "oneDNN failed with status %d", (int)outcome);
    }
}

const char *dnnl_library_version(void)
{
    pthread_once(&once, start_library);
    return version_text;
}

static status *describe_probe(const void *key, dnnl_engine_t engine, dnnl_primitive_attr_t attributes,
                              dnnl_primitive_desc_t *out_description)
{
    SCOPED(dnnl_memory_desc_destroy) dnnl_memory_desc_t row = NULL;

    TRY_DNNL(dnnl_memory_desc_create_with_tag(&row, 1, (dnnl_dims_t){ 64 }, dnnl_f32, dnnl_a));
    TRY_DNNL(dnnl_eltwise_forward_primitive_desc_create(out_description, engine, dnnl_forward_inference,
                                                        dnnl_eltwise_relu, row, row, 0, 0, attributes));
    return NULL;
}

status *dnnl_startup_check(void)
{
    struct primitive *probe = NULL;
    status *failure = primitive_new(describe_probe, NULL, &probe);

    primitive_unref(probe);
    return status_context(failure, "cannot generate machine code; a sandbox must allow memory that is both "
                                   "writable and executable (in systemd, MemoryDenyWriteExecute=no)");
}
