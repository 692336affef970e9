#include "engine/ir/work.h"

#include "engine/core/subnormals.h"
#include "engine/core/team.h"
#include "mem/pool.h"

/* Handing out a job takes under a microsecond, and moving the data to another core's
 * cache takes a few more. */
#define PARALLEL_FROM_NS 5e3
#define GRAINS_PER_THREAD 8

void op_scratch_fini(struct op_scratch *scratch)
{
    buffer_unref(TAKE(scratch->for_threads));
}

static status *reserve(struct buffer **buffer, size_t bytes)
{
    if (*buffer && (*buffer)->bytes >= bytes)
        return NULL;
    buffer_unref(TAKE(*buffer));
    return pool_acquire(MEMORY_WORKSPACE, bytes, buffer);
}

int work_width(int width, double cost_ns)
{
    return cost_ns >= PARALLEL_FROM_NS ? width : 1;
}

struct spread {
    struct team_job job;
    const struct op_spread *what;
    char *scratch;
    size_t scratch_bytes;
    int64_t grain; /* The units in one of the job's. */
};

/* Only products and convolutions count flops. */
static status *run_share(const struct op_spread *what, const struct op_work *share)
{
    if (what->call->flops == 0)
        return what->run(what->call, share);
    bool flushed = subnormals_set_flushing(true);
    status *outcome = what->run(what->call, share);

    subnormals_set_flushing(flushed);
    return outcome;
}

static status *run_range(const struct team_job *job, int thread, int64_t begin, int64_t end, bool resumes)
{
    const struct spread *spread = CONTAINER_OF(job, const struct spread, job);
    struct op_work share = spread->what->work;

    share.width = 1;
    share.begin = MAX(begin * spread->grain, share.begin);
    share.end = MIN(end * spread->grain, share.end);
    share.scratch = spread->scratch ? spread->scratch + spread->scratch_bytes * (size_t)thread : NULL;
    share.resumes = resumes;
    return run_share(spread->what, &share);
}

/* Whole pages apart, so that one thread's prefetches do not take lines from the next. */
static status *reserve_for_threads(const struct op_work *work, size_t *scratch_bytes, void **out_scratch)
{
    size_t total_bytes;

    *out_scratch = NULL;
    if (*scratch_bytes == 0)
        return NULL;
    *scratch_bytes = align_up(*scratch_bytes, 4 * KIB);
    if (!checked_mul(*scratch_bytes, (size_t)work->width, &total_bytes))
        return status_no_memory();
    TRY(reserve(&work->spare->for_threads, total_bytes));
    *out_scratch = work->spare->for_threads->data;
    return NULL;
}

/* Units stay in their grains if those come out even, or are too many for the last to matter. */
static int64_t grain_for(const struct op_spread *what)
{
    const struct op_work *work = &what->work;
    int64_t grain = MAX(what->grain, 1);
    int64_t grains = divide_up(work->end, grain) - work->begin / grain;

    return grains % work->width == 0 || grains >= GRAINS_PER_THREAD * (int64_t)work->width ? grain : 1;
}

status *op_spread(const struct op_spread *what)
{
    const struct op_work *work = &what->work;
    int64_t grain = grain_for(what);
    struct spread spread = {
        .job = { .run = run_range,
                 .begin = work->begin / grain,
                 .end = divide_up(work->end, grain),
                 .unit_ns = what->unit_ns * (double)grain,
                 .width = work->width },
        .what = what,
        .scratch_bytes = what->scratch_bytes,
        .grain = grain,
    };

    TRY(reserve_for_threads(work, &spread.scratch_bytes, (void **)&spread.scratch));
    return team_run(&spread.job);
}

status *work_run(const struct op *op, const struct op_call *call, const struct op_work *work)
{
    const struct op_phase *phase = &call->phases[work->phase];
    struct op_spread spread = { op->run, call, *work, phase->unit_ns, call->scratch_bytes, phase->grain };

    if (work->begin >= work->end)
        return NULL;
    if (phase->threading == OP_OWN_THREADS) {
        TRY(reserve_for_threads(work, &spread.scratch_bytes, &spread.work.scratch));
        return run_share(&spread, &spread.work);
    }
    if (phase->threading == OP_SERIAL || work->end - work->begin == 1)
        spread.work.width = 1;
    return op_spread(&spread);
}
