/* Parallel regions, as calls into libgomp.
 *
 * oneDNN's regions run in libgomp, and ours must share its threads. Clang would turn `#pragma omp parallel`
 * into calls to a second runtime, so inferd calls what GCC would, and keeps pragmas for `omp simd`. These
 * declarations are libgomp's ABI; Clang has no header of libgomp's to take them from. */
#pragma once

void GOMP_parallel(void (*body)(void *context), void *context, unsigned threads, unsigned flags);
int omp_get_max_threads(void);
int omp_get_num_places(void);
int omp_get_num_threads(void);
int omp_get_thread_num(void);
void omp_set_dynamic(int is_dynamic);
void omp_set_num_threads(int threads);

/* `#pragma omp parallel num_threads(threads)`. This thread is number 0. */
static inline void parallel_run(int threads, void (*body)(void *context), void *context)
{
    GOMP_parallel(body, context, (unsigned)threads, 0);
}
