#include "engine/exec/work.h"

#include "mem/pool.h"

#include <omp.h>
#include <stdio.h>

/* A fork and join of a spinning team takes about a microsecond, and moving the data to another core's
 * cache takes a few more. */
#define PARALLEL_FROM_NS 5e3

void op_scratch_fini(struct op_scratch *scratch)
{
    buffer_unref(TAKE(scratch->for_threads));
    buffer_unref(TAKE(scratch->reserved));
}

static status *reserve(struct buffer **buffer, size_t bytes)
{
    if (*buffer && (*buffer)->bytes >= bytes)
        return NULL;
    buffer_unref(TAKE(*buffer));
    return pool_acquire(MEMORY_WORKSPACE, bytes, buffer);
}

status *op_work_reserve(const struct op_work *work, size_t bytes, void **out_memory)
{
    TRY(reserve(&work->spare->reserved, bytes));
    *out_memory = work->spare->reserved->data;
    return NULL;
}

void op_name_kernel(const struct op_call *call, const char *name)
{
    if (call->traced_implementation)
        snprintf(call->traced_implementation, OP_IMPLEMENTATION_BYTES, "%s", name);
}

int work_width(int width, double cost_ns)
{
    return cost_ns >= PARALLEL_FROM_NS ? width : 1;
}

/* The whole team always takes part: libgomp ends the threads that a smaller one leaves out. */
static status *run_parallel(const struct op *op, const struct op_call *call, const struct op_work *work,
                            size_t scratch_bytes)
{
    status *_Atomic first_failure = NULL;

#pragma omp parallel num_threads(work->width)
    {
        int thread = omp_get_thread_num();
        int threads = omp_get_num_threads();
        struct op_work share = *work;

        share.width = 1;
        share.begin = work->begin + share_start(work->end - work->begin, threads, thread);
        share.end = work->begin + share_start(work->end - work->begin, threads, thread + 1);
        share.scratch = scratch_bytes ? (char *)work->scratch + scratch_bytes * (size_t)thread : NULL;

        status *failure = share.begin < share.end ? op->run(call, &share) : NULL;
        status *none = NULL;
        if (failure && !atomic_compare_exchange_strong(&first_failure, &none, failure))
            status_free(failure);
    }
    return first_failure;
}

status *work_run(const struct op *op, const struct op_call *call, const struct op_work *work)
{
    enum op_threading threading = call->phases[work->phase].threading;
    /* Whole pages apart, so that one thread's prefetches do not take lines from the next. */
    size_t scratch_bytes = align_up(call->scratch_bytes, 4 * KIB);
    struct op_work ready = *work;
    size_t total_bytes;

    if (work->begin >= work->end)
        return NULL;
    if (threading == OP_SERIAL || (threading == OP_PARALLEL && work->end - work->begin == 1))
        ready.width = 1;
    if (scratch_bytes) {
        if (!checked_mul(scratch_bytes, (size_t)ready.width, &total_bytes))
            return status_no_memory();
        TRY(reserve(&work->spare->for_threads, total_bytes));
        ready.scratch = work->spare->for_threads->data;
    }
    if (threading == OP_PARALLEL && ready.width > 1)
        return run_parallel(op, call, &ready, scratch_bytes);
    return op->run(call, &ready);
}
