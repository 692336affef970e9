/* The scheduler with stand-ins for runs: each takes a number of steps, and records how it was advanced. */
#include "base/clock.h"
#include "daemon/host/openmp.h"
#include "daemon/sched/scheduler.h"
#include "tests/support/unit.h"

#include <pthread.h>

#define ENDLESS INT64_MAX
#define PATIENCE_NS (60 * NS_PER_S)

enum {
    STEP_US = 100,
    MAX_RUNS = 600,
};

struct run {
    int64_t steps;
    _Atomic int64_t steps_done;
    bool merges;
    bool is_serial;
    bool fails;
    bool depends_on_data;
    bool needs_memory; /* There is room for one such run at a time. */
    bool has_memory;
    atomic_bool is_held; /* Stuck inside a step. */
    enum run_state state;
    atomic_int width;
    atomic_bool is_advancing;
    struct job job;
    atomic_bool has_finished;
    bool is_retired;
};

static struct scheduler *scheduler;
static struct cost_table costs[2];
static struct run pool[MAX_RUNS];
static size_t run_count;
static atomic_int finished_count;
static atomic_int busy_threads;
static atomic_int peak_threads;
static atomic_int teams;
static atomic_bool was_advanced_twice;
static atomic_bool memory_is_taken;

void openmp_thread_init(int team_width)
{
    teams += team_width > 1;
}

enum run_state run_state(const struct run *run)
{
    return run->state;
}

const status *run_error(const struct run *run)
{
    return status_no_memory();
}

double run_parallelism(const struct run *run)
{
    return run->is_serial ? 1 : 1000;
}

bool run_follows_shapes(const struct run *run)
{
    return !run->depends_on_data;
}

bool run_should_join(struct run *const *batch, size_t count, const struct run *candidate)
{
    return batch[0]->merges && candidate->merges;
}

static bool take_step(struct run *run)
{
    while (run->is_held)
        usleep(STEP_US);
    if (run->needs_memory && !run->has_memory)
        run->has_memory = !atomic_exchange(&memory_is_taken, true);
    if (run->needs_memory && !run->has_memory)
        run->state = RUN_NEEDS_MEMORY;
    else if (++run->steps_done < run->steps)
        run->state = RUN_READY;
    else
        run->state = run->fails ? RUN_FAILED : RUN_DONE;
    return run->state == RUN_READY;
}

/* One runs beside any worker that a busy machine keeps in one step for long. */
static bool is_stand_in(void)
{
    char name[16];

    return pthread_getname_np(pthread_self(), name, sizeof name) == 0 && strcmp(name, "inferd-standin") == 0;
}

void run_advance(struct run *const *runs, size_t count, const struct run_turn *turn)
{
    int budgeted = is_stand_in() ? 0 : turn->width;
    int busy = atomic_fetch_add(&busy_threads, budgeted) + budgeted;
    bool goes_on = true;

    for (int peak = peak_threads; peak < busy && !atomic_compare_exchange_weak(&peak_threads, &peak, busy);)
        continue;
    for (size_t i = 0; i < count; i++) {
        runs[i]->width = turn->width;
        if (atomic_exchange(&runs[i]->is_advancing, true))
            was_advanced_twice = true;
    }
    do {
        usleep(STEP_US);
        for (size_t i = 0; i < count; i++)
            goes_on &= take_step(runs[i]);
    } while (goes_on && !turn->should_yield(turn->context));
    for (size_t i = 0; i < count; i++)
        runs[i]->is_advancing = false;
    busy_threads -= budgeted;
}

#define WAIT_UNTIL(condition)                                                      \
    for (int64_t end_ns = clock_now_ns() + PATIENCE_NS; !(condition); usleep(100)) \
    assert_true(clock_now_ns() < end_ns)

static void note_finish(struct job *job)
{
    finished_count++;
    CONTAINER_OF(job, struct run, job)->has_finished = true;
}

static void start(int budget)
{
    memset(pool, 0, sizeof pool);
    memset(costs, 0, sizeof costs);
    run_count = 0;
    finished_count = 0;
    peak_threads = 0;
    teams = 0;
    assert_ok(scheduler_new(budget, budget, &scheduler));
    assert_int_equal(teams, budget > 1);
}

static struct run *prepare(int64_t steps, int priority, uint64_t user, uint64_t process)
{
    struct run *run = &pool[run_count++];

    run->steps = steps;
    run->job = (struct job){ run, costs, priority, 0, user, process, 100, SIZE_MAX, SIZE_MAX, note_finish };
    return run;
}

static struct run *submit(struct run *run)
{
    assert_ok(scheduler_submit(scheduler, &run->job));
    return run;
}

/* Keeps a lone worker from all else until `is_held` is cleared. */
static struct run *hold(void)
{
    struct run *run = prepare(1, PRIORITY_HIGHEST, 99, 99);

    run->is_held = true;
    submit(run);
    WAIT_UNTIL(run->width);
    return run;
}

static enum status_code retire(struct run *run)
{
    WAIT_UNTIL(run->has_finished);

    enum status_code code = status_code(run->job.failure);
    status_free(TAKE(run->job.failure));
    if (run->has_memory)
        memory_is_taken = false;
    scheduler_retire(scheduler, &run->job);
    run->is_retired = true;
    return code;
}

static int finish(void **state)
{
    for (struct run *run = pool; run < pool + run_count; run++)
        scheduler_stop(scheduler, &run->job, STATUS_CANCELLED);
    for (struct run *run = pool; run < pool + run_count; run++)
        if (!run->is_retired)
            retire(run);
    assert_int_equal(scheduler_stats(scheduler).input_bytes, 0);
    assert_false(was_advanced_twice);
    scheduler_free(scheduler);
    return 0;
}

static void a_lone_job_gets_the_team_and_a_crowd_gets_a_core_each(void **state)
{
    start(3);
    struct run *first = submit(prepare(ENDLESS, 5, 1, 1));
    WAIT_UNTIL(first->width == 3);

    struct run *others[] = { submit(prepare(ENDLESS, 5, 1, 1)), submit(prepare(ENDLESS, 5, 1, 1)) };
    WAIT_UNTIL(first->width == 1 && others[0]->width == 1 && others[1]->width == 1 && busy_threads == 3);
    for (size_t i = 0; i < ARRAY_COUNT(others); i++) {
        scheduler_stop(scheduler, &others[i]->job, STATUS_CANCELLED);
        assert_int_equal(retire(others[i]), STATUS_CANCELLED);
    }
    WAIT_UNTIL(first->width == 3);
    assert_int_equal(peak_threads, 3);
}

static void jobs_that_a_team_cannot_speed_up_run_side_by_side(void **state)
{
    start(16);
    struct run *first = prepare(1, 5, 1, 1);
    first->is_serial = true;
    retire(submit(first));
    submit(prepare(ENDLESS, 5, 1, 1));
    submit(prepare(ENDLESS, 5, 1, 1));
    WAIT_UNTIL(pool[1].width == 1 && pool[2].width == 1 && busy_threads == 2);
}

static void jobs_that_share_a_reading_of_the_weights_stay_on_the_team(void **state)
{
    struct run *runs[8];

    start(2);
    struct run *held = hold();
    for (size_t i = 0; i < ARRAY_COUNT(runs); i++) {
        runs[i] = prepare(3, 5, 1, i);
        runs[i]->job.sharers = 16;
        submit(runs[i]);
    }
    held->is_held = false;
    assert_int_equal(retire(held), STATUS_OK);
    for (size_t i = 0; i < ARRAY_COUNT(runs); i++)
        assert_int_equal(retire(runs[i]), STATUS_OK);
    assert_int_equal(scheduler_stats(scheduler).single_turns, 0);
}

static void an_urgent_job_takes_every_core_from_the_others(void **state)
{
    start(2);
    for (int i = 0; i < 4; i++)
        submit(prepare(ENDLESS, 5, 1, 1));
    WAIT_UNTIL(pool[0].width == 1 && busy_threads == 2);

    struct run *urgent = submit(prepare(3, 1, 2, 2));
    assert_int_equal(retire(urgent), STATUS_OK);
    assert_int_equal(urgent->width, 2);
    assert_true(scheduler_stats(scheduler).preemptions >= 2);
}

static void a_low_priority_is_slowed_but_not_starved(void **state)
{
    start(1);
    submit(prepare(ENDLESS, 1, 1, 1));
    assert_int_equal(retire(submit(prepare(3, 9, 1, 1))), STATUS_OK);
}

static void waiting_jobs_of_one_model_merge_and_fail_alone(void **state)
{
    start(1);
    struct run *holder = hold();
    for (int i = 0; i < 9; i++) {
        struct run *run = prepare(4, 5, 1, (uint64_t)i);

        run->merges = true;
        run->fails = i == 3;
        run->job.costs = &costs[i % 3 != 0];
        submit(run);
    }
    holder->is_held = false;
    for (int i = 0; i < 9; i++) {
        assert_int_equal(retire(&pool[1 + i]) != STATUS_OK, i == 3);
        assert_int_equal(pool[1 + i].job.batch_size, i % 3 ? 6 : 3);
    }
}

static void a_stop_or_a_deadline_ends_a_job_wherever_it_is(void **state)
{
    start(1);
    struct run *holder = hold();
    struct run *queued = submit(prepare(ENDLESS, 5, 1, 1));
    scheduler_stop(scheduler, &queued->job, STATUS_CANCELLED);
    assert_int_equal(retire(queued), STATUS_CANCELLED);
    assert_int_equal(queued->steps_done, 0);
    holder->is_held = false;

    struct run *timed = prepare(ENDLESS, 5, 1, 1);
    timed->job.deadline_ns = clock_now_ns() + 20 * NS_PER_MS;
    assert_int_equal(retire(submit(timed)), STATUS_DEADLINE_EXCEEDED);
}

static void a_stuck_worker_shows(void **state)
{
    start(1);
    struct run *holder = hold();
    WAIT_UNTIL(scheduler_stats(scheduler).longest_step_ns > 20 * NS_PER_MS);
    holder->is_held = false;
    retire(holder);
    assert_int_equal(scheduler_stats(scheduler).longest_step_ns, 0);
}

static void a_job_that_cannot_be_in_time_gives_way_to_those_that_can(void **state)
{
    start(1);
    for (int i = 0; i < 2; i++)
        cost_record_like(&costs[1], 7, 1000 * NS_PER_S);

    struct run *holder = hold();
    struct run *hopeless = prepare(1, 5, 1, 1);
    hopeless->job.costs = &costs[1];
    hopeless->job.likeness = 7;
    hopeless->job.deadline_ns = clock_now_ns() + 100 * NS_PER_S;
    submit(hopeless);
    struct run *unlike = prepare(1, 5, 1, 1);
    unlike->job.costs = &costs[1];
    unlike->job.likeness = 7 + COST_LIKENESSES;
    unlike->job.deadline_ns = hopeless->job.deadline_ns;
    submit(unlike);
    struct run *patient = submit(prepare(1, 5, 1, 1));
    holder->is_held = false;
    assert_int_equal(retire(hopeless), STATUS_DEADLINE_EXCEEDED);
    assert_int_equal(hopeless->steps_done, 0);
    assert_int_equal(retire(unlike), STATUS_OK);
    assert_int_equal(retire(patient), STATUS_OK);
}

static void a_run_that_depends_on_its_data_says_nothing_of_the_next(void **state)
{
    start(1);
    for (int i = 0; i < 4; i++) {
        struct run *run = prepare(1, 5, 1, 1);

        run->depends_on_data = i % 2;
        run->job.likeness = 1 + run->depends_on_data;
        retire(submit(run));
    }
    assert_true(cost_at_least(costs, 1) > 0);
    assert_int_equal(cost_at_least(costs, 2), 0);
}

static void only_a_more_urgent_job_runs_beside_a_step_that_does_not_end(void **state)
{
    start(1);
    struct run *stuck = prepare(1, 5, 1, 1);
    stuck->is_held = true;
    submit(stuck);
    WAIT_UNTIL(stuck->width);

    struct run *later = submit(prepare(1, 6, 2, 2));
    assert_int_equal(retire(submit(prepare(3, 1, 3, 3))), STATUS_OK);
    assert_int_equal(later->steps_done, 0);
    stuck->is_held = false;
    assert_int_equal(retire(later), STATUS_OK);
}

static struct run *submit_needing_memory(int64_t steps)
{
    struct run *run = prepare(steps, 5, 1, 1);

    run->needs_memory = true;
    return submit(run);
}

static void a_job_waits_for_memory_only_while_that_can_help(void **state)
{
    start(2);
    struct run *owner = submit_needing_memory(ENDLESS);
    WAIT_UNTIL(owner->steps_done);

    struct run *waiter = submit_needing_memory(1);
    WAIT_UNTIL(scheduler_stats(scheduler).waiting_for_memory == 1);
    scheduler_stop(scheduler, &owner->job, STATUS_CANCELLED);
    retire(owner);
    assert_int_equal(retire(waiter), STATUS_OK);

    memory_is_taken = true;
    assert_int_equal(retire(submit_needing_memory(1)), STATUS_OVERLOADED);

    /* Nothing tells the scheduler of this. */
    scheduler_set_patience(scheduler, PATIENCE_NS);
    waiter = submit_needing_memory(1);
    WAIT_UNTIL(scheduler_stats(scheduler).waiting_for_memory == 1);
    memory_is_taken = false;
    assert_int_equal(retire(waiter), STATUS_OK);
}

static void memory_that_comes_free_goes_to_the_most_urgent_waiter(void **state)
{
    start(1);
    struct run *owner = submit_needing_memory(ENDLESS);
    WAIT_UNTIL(owner->steps_done);

    struct run *earlier = submit_needing_memory(1);
    WAIT_UNTIL(scheduler_stats(scheduler).waiting_for_memory == 1);
    struct run *urgent = prepare(1, 1, 2, 2);
    urgent->needs_memory = true;
    submit(urgent);
    WAIT_UNTIL(scheduler_stats(scheduler).waiting_for_memory == 2);
    scheduler_stop(scheduler, &owner->job, STATUS_CANCELLED);
    retire(owner);
    WAIT_UNTIL(urgent->has_finished);
    assert_int_equal(earlier->steps_done, 0);
    assert_int_equal(retire(urgent), STATUS_OK);
    assert_int_equal(retire(earlier), STATUS_OK);
}

static void a_load_takes_a_core_but_never_the_last(void **state)
{
    start(2);
    struct run *run = submit(prepare(ENDLESS, 5, 1, 1));
    WAIT_UNTIL(run->width == 2);
    scheduler_borrow_core(scheduler);
    assert_in_range(busy_threads, 0, 1);
    scheduler_borrow_core(scheduler);

    int64_t steps = run->steps_done;
    WAIT_UNTIL(run->steps_done > steps);
    scheduler_return_core(scheduler);
    scheduler_return_core(scheduler);
    WAIT_UNTIL(run->width == 2);
}

static void a_load_does_not_narrow_a_large_team(void **state)
{
    start(16);
    scheduler_borrow_core(scheduler);

    struct run *run = submit(prepare(3, 5, 1, 1));
    assert_int_equal(retire(run), STATUS_OK);
    assert_int_equal(run->width, 16);
    scheduler_return_core(scheduler);
}

static void *borrow_repeatedly(void *unused)
{
    while (finished_count < MAX_RUNS) {
        scheduler_borrow_core(scheduler);
        usleep(2000);
        scheduler_return_core(scheduler);
        usleep(5000);
    }
    return NULL;
}

static void submit_at_random(void)
{
    struct run *run = prepare(random_between(1, 6), (int)random_between(4, 6), (uint64_t)random_between(1, 3),
                              (uint64_t)random_between(1, 5));

    run->merges = random_between(0, 1);
    run->job.costs = &costs[run->merges];
    run->fails = random_between(0, 30) == 0;
    run->needs_memory = random_between(0, 30) == 0;
    run->job.deadline_ns = random_between(0, 5) ? 0 : clock_now_ns() + random_between(0, 20 * NS_PER_MS);
    submit(run);
    if (random_between(0, 9) == 0)
        scheduler_stop(scheduler, &pool[random_between(0, (int64_t)run_count - 1)].job, STATUS_CANCELLED);
}

static size_t retire_finished(void)
{
    size_t count = 0;

    for (struct run *run = pool; run < pool + run_count; run++) {
        if (!run->has_finished || run->is_retired)
            continue;
        if (retire(run) == STATUS_OK)
            assert_int_equal(run->steps_done, run->steps);
        count++;
    }
    return count;
}

static void random_traffic_keeps_within_every_budget(void **state)
{
    static const int budgets[] = { 1, 3, 16, 64 };

    for (size_t i = 0; i < ARRAY_COUNT(budgets); i++) {
        pthread_t loader;
        size_t retired = 0;

        if (i > 0)
            finish(state);
        start(budgets[i]);
        assert_int_equal(pthread_create(&loader, NULL, borrow_repeatedly, NULL), 0);
        for (int64_t end_ns = clock_now_ns() + PATIENCE_NS; retired < MAX_RUNS; usleep(300)) {
            int64_t burst = run_count - retired < 3 ? random_between(1, 90) : 0;

            assert_true(clock_now_ns() < end_ns);
            for (; burst > 0 && run_count < MAX_RUNS; burst--)
                submit_at_random();
            retired += retire_finished();
        }
        pthread_join(loader, NULL);
        assert_int_equal(finished_count, MAX_RUNS);
        assert_in_range(peak_threads, 1, budgets[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_lone_job_gets_the_team_and_a_crowd_gets_a_core_each, finish),
        cmocka_unit_test_teardown(jobs_that_a_team_cannot_speed_up_run_side_by_side, finish),
        cmocka_unit_test_teardown(jobs_that_share_a_reading_of_the_weights_stay_on_the_team, finish),
        cmocka_unit_test_teardown(an_urgent_job_takes_every_core_from_the_others, finish),
        cmocka_unit_test_teardown(a_low_priority_is_slowed_but_not_starved, finish),
        cmocka_unit_test_teardown(waiting_jobs_of_one_model_merge_and_fail_alone, finish),
        cmocka_unit_test_teardown(a_stop_or_a_deadline_ends_a_job_wherever_it_is, finish),
        cmocka_unit_test_teardown(a_stuck_worker_shows, finish),
        cmocka_unit_test_teardown(a_job_that_cannot_be_in_time_gives_way_to_those_that_can, finish),
        cmocka_unit_test_teardown(a_run_that_depends_on_its_data_says_nothing_of_the_next, finish),
        cmocka_unit_test_teardown(only_a_more_urgent_job_runs_beside_a_step_that_does_not_end, finish),
        cmocka_unit_test_teardown(a_job_waits_for_memory_only_while_that_can_help, finish),
        cmocka_unit_test_teardown(memory_that_comes_free_goes_to_the_most_urgent_waiter, finish),
        cmocka_unit_test_teardown(a_load_takes_a_core_but_never_the_last, finish),
        cmocka_unit_test_teardown(a_load_does_not_narrow_a_large_team, finish),
        cmocka_unit_test_teardown(random_traffic_keeps_within_every_budget, finish),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
