#include "engine/core/team.h"
#include "tests/support/unit.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <time.h>

enum {
    MOST_UNITS = 500,
    MOST_THREADS = 9,
};

struct tally {
    struct team_job job;
    int64_t failing_unit;
    atomic_int visits[MOST_UNITS];
    int64_t last_ends[MOST_THREADS];
    atomic_bool misled;
};

static status *visit(const struct team_job *job, int thread, int64_t begin, int64_t end, bool resumes)
{
    struct tally *tally = CONTAINER_OF(job, struct tally, job);

    if (thread >= job->width || begin >= end || (resumes && tally->last_ends[thread] != begin))
        tally->misled = true;
    tally->last_ends[thread] = end;
    for (int64_t unit = begin; unit < end; unit++)
        tally->visits[unit]++;
    return tally->failing_unit >= begin && tally->failing_unit < end ? INVALID("a bad unit") : NULL;
}

struct series {
    int width;
    int wrong_jobs;
};

/* It counts, because an assertion may not jump out of a parallel region. */
static void run_jobs(void *context)
{
    struct series *series = context;

    for (int round = 0; round < 100; round++) {
        int64_t begin = random_between(0, MOST_UNITS - 1);
        struct tally tally = { { visit, begin, random_between(begin + 1, MOST_UNITS),
                                 (double)random_between(0, 50000), series->width },
                               round % 7 ? -1 : begin };
        bool right = status_consume(team_run(&tally.job)) == (tally.failing_unit < 0) && !tally.misled;

        for (int64_t unit = 0; unit < MOST_UNITS; unit++)
            right &= tally.visits[unit] == (unit >= begin && unit < tally.job.end);
        series->wrong_jobs += !right;
    }
}

static void each_unit_runs_once_and_a_failure_ends_only_its_job(void **state)
{
    for (int width = 1; width <= MOST_THREADS; width += width < 3 ? 1 : 6) {
        struct series series = { width };

        run_jobs(&series);
        team_gather(width, run_jobs, &series);
        assert_int_equal(series.wrong_jobs, 0);
    }
}

struct held_up {
    struct team_job job;
    sem_t last_unit_done;
};

static status *wait_for_last_unit(const struct team_job *job, int thread, int64_t begin, int64_t end,
                                  bool resumes)
{
    struct held_up *held_up = CONTAINER_OF(job, struct held_up, job);
    struct timespec limit = { time(NULL) + 60 };

    if (begin <= 49 && 49 < end)
        sem_post(&held_up->last_unit_done);
    REQUIRE(begin > 0 || sem_timedwait(&held_up->last_unit_done, &limit) == 0, "nobody helped");
    return NULL;
}

static void others_finish_the_share_of_a_thread_that_is_held_up(void **state)
{
    struct held_up held_up = { { wait_for_last_unit, 0, 100, 1e6, 2 } };

    sem_init(&held_up.last_unit_done, 0, 0);
    assert_ok(team_run(&held_up.job));
    sem_destroy(&held_up.last_unit_done);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_unit_runs_once_and_a_failure_ends_only_its_job),
        cmocka_unit_test(others_finish_the_share_of_a_thread_that_is_held_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
