/* Calls of many runs, on a real server whose loop the test turns itself. */
#include "daemon/app/server.h"
#include "tests/support/unit.h"

#include <stdio.h>
#include <string.h>

enum {
    RUNS = 500,
    NEVER = -1,
};

struct probe {
    struct call call;
    int fail_at; /* Indices of runs. */
    int pause_at;
    int cancel_at;
    size_t prepared;
    size_t collected;
    size_t most_live;
    bool was_collected[RUNS];
    int ends;
    enum status_code outcome;
};

static char folder[] = "/tmp/inferd-XXXXXX";
static struct server *server;
static struct peer peer;
static struct view picture;

static status *prepare(struct call *call, size_t index, struct run_options *out_options)
{
    struct probe *probe = CONTAINER_OF(call, struct probe, call);

    probe->prepared = index + 1;
    probe->most_live = MAX(probe->most_live, probe->prepared - probe->collected);
    REQUIRE((int)index != probe->fail_at, "a bad input");
    if ((int)index == probe->pause_at)
        call_pause(call);
    out_options->inputs = &picture;
    return NULL;
}

static status *collect(struct call *call, size_t index, const struct run *run)
{
    struct probe *probe = CONTAINER_OF(call, struct probe, call);

    assert_false(probe->was_collected[index]);
    assert_int_equal(shape_count(&run_output(run, 0)->shape), 10);
    probe->was_collected[index] = true;
    probe->collected++;
    if ((int)index == probe->cancel_at)
        call_cancel(call);
    return NULL;
}

static void done(struct call *call, status *failure)
{
    struct probe *probe = CONTAINER_OF(call, struct probe, call);

    probe->ends++;
    probe->outcome = status_code(failure);
    status_free(failure);
    call_fini(call);
}

static void probe_init(struct probe *probe)
{
    static const struct call_ops ops = { .prepare = prepare, .collect = collect, .done = done };

    *probe = (struct probe){ .fail_at = NEVER, .pause_at = NEVER, .cancel_at = NEVER };
    call_init(&probe->call, &server->calls, &peer, &ops);
    probe->call.run_count = RUNS;
}

static void start(struct probe *probe)
{
    call_start(&probe->call, &server->registry, "digits", MODEL_VERSION_LATEST);
}

/* Checks that the call ends once, and counts once. */
static void assert_ends_with(struct probe *probe, enum status_code outcome)
{
    const struct model_stats *stats = &registry_versions(&server->registry, NULL, "digits")->stats;
    uint64_t requests = model_stats_requests(stats);
    uint64_t alike = stats->outcomes[outcome];

    loop_run_until(server->loop, server_is_at_rest, server);
    assert_int_equal(probe->ends, 1);
    assert_int_equal(probe->outcome, outcome);
    assert_int_equal(model_stats_requests(stats), requests + 1);
    assert_int_equal(stats->outcomes[outcome], alike + 1);
    assert_int_equal(stats->in_flight, 0);
}

static void waits_for_its_model_and_feeds_runs_in_a_few_at_a_time(void **state)
{
    struct probe probe;

    probe_init(&probe);
    start(&probe);
    assert_ends_with(&probe, STATUS_OK);
    assert_int_equal(probe.collected, RUNS);
    assert_in_range(probe.most_live, 2, 16);
}

static void the_first_failure_ends_it(void **state)
{
    struct probe probe;

    probe_init(&probe);
    probe.fail_at = 40;
    start(&probe);
    assert_ends_with(&probe, STATUS_INVALID_ARGUMENT);
    assert_int_equal(probe.prepared, 41);
}

static void cancellation_covers_every_run(void **state)
{
    struct probe probe;

    probe_init(&probe);
    probe.cancel_at = 40;
    start(&probe);
    assert_ends_with(&probe, STATUS_CANCELLED);
    assert_true(probe.prepared < RUNS);
}

static bool all_prepared_are_collected(void *context)
{
    const struct probe *probe = context;

    return probe->collected == probe->prepared;
}

static void start_and_pause(struct probe *probe)
{
    probe_init(probe);
    probe->pause_at = 40;
    start(probe);
    loop_run_until(server->loop, all_prepared_are_collected, probe);
    assert_int_equal(probe->prepared, 41);
    assert_int_equal(probe->ends, 0);
}

static void a_paused_call_goes_on_where_it_was(void **state)
{
    struct probe probe;

    start_and_pause(&probe);
    call_resume_take(&probe.call, NULL);
    assert_ends_with(&probe, STATUS_OK);
    assert_int_equal(probe.collected, RUNS);
}

static void the_deadline_covers_later_runs(void **state)
{
    struct probe probe;

    start_and_pause(&probe);
    probe.call.deadline_ns = clock_now_ns();
    call_resume_take(&probe.call, NULL);
    assert_ends_with(&probe, STATUS_DEADLINE_EXCEEDED);
    assert_int_equal(probe.collected, 41);
}

static void its_own_runs_do_not_overload_a_short_queue(void **state)
{
    struct probe probe;

    scheduler_set_limits(server->scheduler, (struct scheduler_limits){ .max_jobs = 3, .max_bytes = GIB });
    probe_init(&probe);
    start(&probe);
    assert_ends_with(&probe, STATUS_OK);
    assert_int_equal(probe.collected, RUNS);
}

static int start_server(void **state)
{
    char path[sizeof folder + 8];
    char *arguments[] = { "inferd",   "--socket",         path,        "--threads", "2",
                          "--models", "demo/digits.onnx", "--no-watch" };
    struct config *config;

    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/socket", folder);
    log_set_level(LOG_LEVEL_ERROR);
    assert_ok(config_load(ARRAY_COUNT(arguments), arguments, &config));
    assert_ok(server_new_take(config, &server));
    assert_ok(peer_init_self(&peer, &server->access));
    assert_ok(view_init_pooled(&picture, DTYPE_F32, &SHAPE(1, 1, 28, 28)));
    memset(view_data(&picture), 0, view_bytes(&picture));
    return 0;
}

static int stop_server(void **state)
{
    view_fini(&picture);
    peer_fini(&peer);
    server_free(server);
    return rmdir(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(waits_for_its_model_and_feeds_runs_in_a_few_at_a_time),
        cmocka_unit_test(the_first_failure_ends_it),
        cmocka_unit_test(cancellation_covers_every_run),
        cmocka_unit_test(a_paused_call_goes_on_where_it_was),
        cmocka_unit_test(the_deadline_covers_later_runs),
        cmocka_unit_test(its_own_runs_do_not_overload_a_short_queue),
    };

    return cmocka_run_group_tests(tests, start_server, stop_server);
}
