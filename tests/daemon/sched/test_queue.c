#include "daemon/sched/queue.h"
#include "tests/support/unit.h"

enum {
    MAX_JOBS = 512,
    PRIORITY = 5,
};

static struct queue queue;
static struct job jobs[MAX_JOBS];
static size_t job_count;

static int start(void **state)
{
    queue_init(&queue);
    job_count = 0;
    return 0;
}

static int finish(void **state)
{
    for (struct job *job = jobs; job < jobs + job_count; job++) {
        queue_remove(&queue, job);
        queue_dismiss(&queue, job);
    }
    assert_int_equal(queue.everyone.jobs + queue.everyone.bytes + queue.waiting[PRIORITY], 0);
    queue_fini(&queue);
    return 0;
}

static status *add(uint64_t user, uint64_t process, size_t input_bytes)
{
    struct job *job = &jobs[job_count];

    *job = (struct job){ .priority = PRIORITY,
                         .user = user,
                         .process = process,
                         .input_bytes = input_bytes,
                         .user_max_jobs = SIZE_MAX,
                         .user_max_bytes = SIZE_MAX };
    TRY(queue_admit(&queue, job));
    queue_add_new(&queue, job, 0);
    job_count++;
    return NULL;
}

/* Each job costs its input's size, and its process sends it again at once. */
static void serve(int turns, int64_t *served_by_process)
{
    for (; turns > 0; turns--) {
        struct job *job = queue_first(&queue, PRIORITY);

        queue_take(&queue, job);
        queue_charge(job, (int64_t)job->input_bytes);
        served_by_process[job->process] += (int64_t)job->input_bytes;
        queue_add_last(&queue, job);
    }
}

static void time_is_shared_among_users_and_then_among_their_processes(void **state)
{
    int64_t served[4] = { 0 };

    for (int i = 0; i < 100; i++)
        assert_ok(add(1, 0, 1000));
    assert_ok(add(1, 1, 100));
    assert_ok(add(1, 2, 300));
    assert_ok(add(2, 3, 50));
    serve(20000, served);
    assert_in_range(served[3] - (served[0] + served[1] + served[2]) + 1100, 0, 2200);
    assert_in_range(served[0] - served[1] + 1100, 0, 2200);
    assert_in_range(served[0] - served[2] + 1100, 0, 2200);
}

static void a_newcomer_goes_next_but_has_saved_nothing_up(void **state)
{
    int64_t served[2] = { 0 };

    for (int i = 0; i < 10; i++)
        assert_ok(add(1, 0, 100));
    serve(1000, served);
    assert_ok(add(2, 1, 100));
    assert_int_equal(queue_first(&queue, PRIORITY)->process, 1);
    serve(100, served);
    assert_in_range(served[1], 4900, 5200);
}

static void a_walk_visits_every_job_once(void **state)
{
    size_t seen = 0;

    for (int i = 0; i < MAX_JOBS; i++)
        assert_ok(add((uint64_t)random_between(0, 5), (uint64_t)random_between(0, 20), 1));
    for (struct job *job = queue_first(&queue, PRIORITY); job; job = queue_next(job), seen++)
        assert_int_equal(job->batch_size++, 0);
    assert_int_equal(seen, MAX_JOBS);
}

static void a_flood_leaves_room_for_other_processes_and_users(void **state)
{
    queue.limits = (struct scheduler_limits){ 16, 4000 };
    for (uint64_t process = 0; process < 2; process++) {
        for (int i = 0; i < 4; i++)
            assert_ok(add(1, process, 1));
        assert_fails(add(1, process, 1), STATUS_OVERLOADED, "this process");
    }
    assert_ok(add(1, 2, 1));
    assert_fails(add(1, 2, 1), STATUS_OVERLOADED, "this user");
    assert_ok(add(2, 3, 600));
    assert_fails(add(2, 3, 600), STATUS_OVERLOADED, "queued inputs");
    assert_ok(add(2, 3, 400));
}

static void a_process_that_is_late_is_served_newest_first(void **state)
{
    for (int i = 0; i < 3; i++)
        assert_ok(add(1, 1, 1));
    jobs[0].deadline_ns = jobs[1].deadline_ns = jobs[2].deadline_ns = 1000;
    queue_note_late(&jobs[0], 0);
    queue_remove(&queue, &jobs[2]);
    queue_add_new(&queue, &jobs[2], 1);
    assert_ptr_equal(queue_first(&queue, PRIORITY), &jobs[2]);
    queue_remove(&queue, &jobs[1]);
    queue_add_new(&queue, &jobs[1], INT64_MAX);
    assert_ptr_equal(queue_first(&queue, PRIORITY), &jobs[2]);
}

static void a_lone_job_overtakes_a_backlog_but_cannot_starve_it(void **state)
{
    for (int i = 0; i < 4; i++)
        assert_ok(add(1, 0, 1));
    for (int i = 0; i < 3; i++)
        jobs[i].backlog = 3;
    queue_remove(&queue, &jobs[3]);
    queue_add_last(&queue, &jobs[3]);
    for (int i = 0; i < 5; i++)
        assert_ok(add(1, 0, 1));

    const struct job *job = queue_first(&queue, PRIORITY);

    for (size_t i = 0; i < job_count; i++, job = queue_next(job))
        assert_int_equal(job - jobs, ((int[]){ 4, 5, 6, 0, 1, 2, 3, 7, 8 })[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(time_is_shared_among_users_and_then_among_their_processes, start,
                                        finish),
        cmocka_unit_test_setup_teardown(a_newcomer_goes_next_but_has_saved_nothing_up, start, finish),
        cmocka_unit_test_setup_teardown(a_walk_visits_every_job_once, start, finish),
        cmocka_unit_test_setup_teardown(a_flood_leaves_room_for_other_processes_and_users, start, finish),
        cmocka_unit_test_setup_teardown(a_process_that_is_late_is_served_newest_first, start, finish),
        cmocka_unit_test_setup_teardown(a_lone_job_overtakes_a_backlog_but_cannot_starve_it, start, finish),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
