#include "engine/core/team.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/parallel.h"

#include <linux/futex.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_SHARES = 256,
    /* Only the leader looks at every share, or a large team would spend its time looking. */
    NEIGHBOURS = 4,
};

/* A range costs its operator some setting up, so none is cut shorter than this. */
#define LEAST_RANGE_NS 40e3
/* After this long a waiting thread offers its core, in case the awaited one is queued behind it. */
#define YIELD_AFTER_NS 15000
#define SLEEP_AFTER_NS 1000000

/* The next unit in the low half and the end in the high half, counted from the team's `first`. */
struct share {
    _Alignas(64) _Atomic uint64_t range;
};

/* A number that threads wait on. */
struct signal {
    _Alignas(64) atomic_uint value;
    atomic_uint sleepers;
};

struct team {
    int width;
    bool spins;
    struct signal round; /* Advances with each job, and once more to dismiss the team. */
    atomic_bool dismissed;
    _Atomic int64_t least_units;
    /* Read only by a thread that holds unfinished units, so they cannot change under it. */
    const struct team_job *job;
    int64_t first;
    status *_Atomic failure;
    struct signal unfinished; /* Units; after the dismissal, threads. */
    struct share shares[MAX_SHARES];
};

static _Thread_local struct team *gathered;

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* Returns the new value. */
static unsigned await_change(const struct team *team, struct signal *signal, unsigned seen)
{
    int64_t start_ns = 0;

    for (unsigned spins = 1;; spins++) {
        unsigned value = atomic_load(&signal->value);

        if (value != seen)
            return value;
        relax();
        if (spins % 64 != 0)
            continue;
        start_ns = start_ns ?: clock_now_ns();
        int64_t waited_ns = clock_now_ns() - start_ns;
        if (waited_ns > SLEEP_AFTER_NS || !team->spins) {
            atomic_fetch_add(&signal->sleepers, 1);
            syscall(SYS_futex, &signal->value, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
            atomic_fetch_sub(&signal->sleepers, 1);
        } else if (waited_ns > YIELD_AFTER_NS) {
            sched_yield();
        }
    }
}

static void wake(struct signal *signal)
{
    if (atomic_load(&signal->sleepers))
        syscall(SYS_futex, &signal->value, FUTEX_WAKE_PRIVATE, INT32_MAX, NULL, NULL, 0);
}

static void count_down(struct team *team, unsigned count)
{
    if (atomic_fetch_sub(&team->unfinished.value, count) == count)
        wake(&team->unfinished);
}

static void await_zero(struct team *team)
{
    for (unsigned left = atomic_load(&team->unfinished.value); left > 0;)
        left = await_change(team, &team->unfinished, left);
}

/* Takes half of what is left: the owner from the front, anyone else from the back. */
static bool claim(struct team *team, struct share *share, bool owns, int64_t *out_begin, int64_t *out_end)
{
    uint64_t range = atomic_load(&share->range);

    for (;;) {
        int64_t begin = (uint32_t)range;
        int64_t end = (int64_t)(range >> 32);
        int64_t least = atomic_load_explicit(&team->least_units, memory_order_relaxed);
        int64_t taken = end - begin < 2 * least ? end - begin : (end - begin + owns) / 2;

        if (begin == end)
            return false;
        *out_begin = owns ? begin : end - taken;
        *out_end = *out_begin + taken;
        if (atomic_compare_exchange_weak(&share->range, &range,
                                         owns ? range + (uint64_t)taken : range - ((uint64_t)taken << 32)))
            return true;
    }
}

/* Units are counted down only at the end, so the job cannot change between two ranges. */
static void help(struct team *team, int thread)
{
    int visits = thread == 0 ? team->width : MIN(team->width, NEIGHBOURS);
    int64_t done = 0;
    int64_t last_end = -1;
    int64_t begin;
    int64_t end;

    for (int visit = 0; visit < visits; visit++) {
        while (claim(team, &team->shares[(thread + visit) % team->width], visit == 0, &begin, &end)) {
            status *failure =
                team->job->run(team->job, thread, team->first + begin, team->first + end, begin == last_end);
            status *none = NULL;

            if (failure && !atomic_compare_exchange_strong(&team->failure, &none, failure))
                status_free(failure);
            done += end - begin;
            last_end = end;
        }
    }
    if (done > 0)
        count_down(team, (unsigned)done);
}

static void stand_by(struct team *team, int thread)
{
    for (unsigned round = 0;;) {
        round = await_change(team, &team->round, round);
        if (atomic_load(&team->dismissed))
            break;
        if (thread < team->width)
            help(team, thread);
    }
    count_down(team, 1);
}

static void start_round(struct team *team)
{
    atomic_fetch_add(&team->round.value, 1);
    wake(&team->round);
}

static bool may_spin(void)
{
    const char *policy = getenv("OMP_WAIT_POLICY");

    return !policy || (*policy | ' ') != 'p';
}

struct gathering {
    struct team *team;
    void (*lead)(void *context);
    void *context;
};

static void take_part(void *context)
{
    const struct gathering *gathering = context;
    struct team *team = gathering->team;

    if (omp_get_thread_num() > 0) {
        stand_by(team, omp_get_thread_num());
        return;
    }
    gathered = team;
    gathering->lead(gathering->context);
    gathered = NULL;
    /* libgomp's own barrier would spin without offering its core. */
    atomic_store(&team->unfinished.value, (unsigned)omp_get_num_threads() - 1);
    atomic_store(&team->dismissed, true);
    start_round(team);
    await_zero(team);
}

void team_gather(int width, void (*lead)(void *context), void *context)
{
    struct team team;

    memset(&team, 0, offsetof(struct team, shares) + (size_t)MIN(width, MAX_SHARES) * sizeof(struct share));
    team.width = MIN(width, MAX_SHARES);
    team.spins = may_spin();
    /* The whole team always takes part: libgomp ends the threads that a smaller one leaves out. */
    parallel_run(width, take_part, &(struct gathering){ &team, lead, context });
}

bool team_is_gathered(void)
{
    return gathered != NULL;
}

static status *run_gathered(struct team *team, const struct team_job *job)
{
    team->job = job;
    team->least_units = (int64_t)MIN(LEAST_RANGE_NS / MAX(job->unit_ns, 1e-3), 1e9) + 1;
    for (int64_t first = job->begin; first < job->end && !team->failure; first += INT32_MAX) {
        int64_t count = MIN(job->end - first, INT32_MAX);

        team->first = first;
        atomic_store(&team->unfinished.value, (unsigned)count);
        for (int share = 0; share < team->width; share++) {
            uint64_t begin = (uint64_t)share_start(count, team->width, share);

            atomic_store_explicit(&team->shares[share].range,
                                  begin | (uint64_t)share_start(count, team->width, share + 1) << 32,
                                  memory_order_release);
        }
        start_round(team);
        help(team, 0);
        await_zero(team);
    }
    return team->failure ? atomic_exchange(&team->failure, NULL) : NULL;
}

struct single_job {
    const struct team_job *job;
    status *outcome;
};

static void lead_single_job(void *context)
{
    struct single_job *single = context;

    single->outcome = run_gathered(gathered, single->job);
}

status *team_run(const struct team_job *job)
{
    struct single_job single = { job };

    if (job->width == 1)
        return job->run(job, 0, job->begin, job->end, false);
    if (gathered)
        return run_gathered(gathered, job);
    team_gather(job->width, lead_single_job, &single);
    return single.outcome;
}
