#include "base/parallel.h"
#include "engine/cache/code_cache.h"
#include "engine/cache/weights_cache.h"
#include "engine/core/cpu.h"
#include "engine/dnnl/library.h"
#include "engine/exec/model.h"
#include "engine/plan/plan_cache.h"
#include "mem/pages.h"
#include "mem/pool.h"

#include <malloc.h>

/* Several hundred plans of a BERT or a ResNet. */
#define DEFAULT_PLAN_CACHE_BYTES (32 * MIB)

status *engine_new(const struct engine_options *options, struct engine **out_engine)
{
    SCOPED(engine_free) struct engine *engine = calloc(1, sizeof *engine);

    TRY_ALLOC(engine);
    TRY(dnnl_startup_check());
    /* The order in which they give way when memory is short: plans are the cheapest to make again. */
    TRY(plan_cache_new(options->plan_cache_bytes ?: DEFAULT_PLAN_CACHE_BYTES, &engine->plan_cache));
    TRY(code_cache_new(options->code_cache_entries, &engine->code_cache));
    TRY(weights_cache_new(&engine->weights_cache));
    *out_engine = TAKE(engine);
    return NULL;
}

void engine_free(struct engine *engine)
{
    if (!engine)
        return;
    plan_cache_free(engine->plan_cache);
    if (engine->code_cache)
        code_cache_free(engine->code_cache);
    if (engine->weights_cache)
        weights_cache_free(engine->weights_cache);
    engine_trim(engine);
    free(engine);
}

void engine_trim(struct engine *engine)
{
    pool_trim();
    pages_trim();
    malloc_trim(0);
}

struct engine_stats engine_stats(struct engine *engine)
{
    return (struct engine_stats){ code_cache_stats(engine->code_cache),
                                  weights_cache_stats(engine->weights_cache),
                                  plan_cache_stats(engine->plan_cache) };
}

const char *engine_onednn_version(void)
{
    return dnnl_library_version();
}

const char *engine_instruction_set(void)
{
    return cpu_instruction_set();
}

/* Left to a thread's first primitive, this would fall on whichever request happened to reach the thread. */
static void prepare_thread(void *context)
{
    status_free(dnnl_thread_init());
}

/* The region also starts the team's threads. */
void engine_thread_init(int team_width)
{
    omp_set_dynamic(0);
    omp_set_num_threads(1);
    if (team_width > 1)
        parallel_run(team_width, prepare_thread, NULL);
    else
        prepare_thread(NULL);
}
