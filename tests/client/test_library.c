/* libinferd against the real daemon. */
/* LDFLAGS: -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc */
#include "tests/client/running_daemon.h"

#include <fcntl.h>
#include <sys/time.h>

enum {
    SMALL = 6,
    LARGE = 100000,
    IN_FLIGHT = 600,
};

static float ramp[LARGE + IN_FLIGHT];
static long allocations_until_failure;

static bool allocation_fails(void)
{
    return allocations_until_failure > 0 && --allocations_until_failure == 0;
}

void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t bytes);
void *__real_realloc(void *old, size_t bytes);

void *__wrap_malloc(size_t bytes)
{
    return allocation_fails() ? NULL : __real_malloc(bytes);
}

void *__wrap_calloc(size_t count, size_t bytes)
{
    return allocation_fails() ? NULL : __real_calloc(count, bytes);
}

void *__wrap_realloc(void *old, size_t bytes)
{
    return allocation_fails() ? NULL : __real_realloc(old, bytes);
}

/* The input is `count` elements of the ramp, from `first`. It lasts until the next call. */
static struct inferd_request request_for(const char *model, int64_t first, int64_t count)
{
    static struct inferd_value input;
    static int64_t shape;

    shape = count;
    input = (struct inferd_value){ "x", INFERD_FLOAT32, &shape, 1, ramp + first };
    return (struct inferd_request){ .size = sizeof(struct inferd_request),
                                    .model = model,
                                    .inputs = &input,
                                    .input_count = 1,
                                    .context = ramp + first };
}

static void assert_negated(const float *values, const float *expected, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        if (values[i] != -expected[i])
            fail_msg("element %lld is %g, not %g", (long long)i, values[i], -expected[i]);
}

static void check_and_free(inferd_result *result)
{
    assert_null(inferd_result_error(result));

    const struct inferd_value *y = inferd_result_find(result, "y");

    assert_int_equal(y->dtype, INFERD_FLOAT32);
    assert_int_equal(y->rank, 1);
    assert_negated(y->data, inferd_result_context(result), y->shape[0]);
    inferd_result_free(result);
}

static void negate(int64_t count)
{
    struct inferd_request request = request_for("negate", 1, count);
    inferd_result *result;

    assert_done(inferd_infer(client, &request, &result));
    assert_int_equal(inferd_result_output(result, 0)->shape[0], count);
    check_and_free(result);
}

static uint64_t submit(const char *model, int64_t first, int64_t count)
{
    struct inferd_request request = request_for(model, first, count);
    uint64_t id;

    assert_done(inferd_submit(client, &request, &id));
    return id;
}

static void collect_failure(uint64_t id, enum inferd_code code)
{
    inferd_result *result;

    assert_done(inferd_collect(client, PATIENCE_MS, &result));
    assert_int_equal(inferd_error_code(inferd_result_error(result)), code);
    assert_true(id == 0 || inferd_result_id(result) == id);
    inferd_result_free(result);
}

static long live_buffers(void)
{
    char *json;

    assert_done(inferd_stats(client, &json));

    long live = strtol(strstr(json, "\"live\":") + strlen("\"live\":"), NULL, 10);

    free(json);
    return live;
}

static void inputs_of_any_size_arrive(void **state)
{
    for (int64_t count = 0; count <= LARGE; count = 3 * count + 1)
        negate(count);
}

static void a_mistake_is_named_and_the_connection_lives_on(void **state)
{
    struct inferd_request request = request_for("absent", 0, SMALL);
    struct {
        struct inferd_request known;
        uint64_t future_option;
    } newer = { request_for("negate", 0, SMALL), 1 };
    inferd_result *result;
    inferd_client *other;

    assert_error(inferd_infer(client, &request, &result), INFERD_NOT_FOUND, "absent");
    request.size = 0;
    assert_error(inferd_infer(client, &request, &result), INFERD_INVALID_ARGUMENT, "sizeof");
    newer.known.size = sizeof newer;
    assert_error(inferd_infer(client, &newer.known, &result), INFERD_UNSUPPORTED, "does not know");
    newer.future_option = 0;
    assert_done(inferd_infer(client, &newer.known, &result));
    check_and_free(result);
    request = request_for("negate", 0, -1);
    assert_error(inferd_infer(client, &request, &result), INFERD_INVALID_ARGUMENT, "input \"x\"");
    assert_error(inferd_load(client, "m", "/dev/null", NULL), INFERD_INVALID_ARGUMENT, "model \"m\"");
    assert_error(inferd_connect(model_path, &other), INFERD_UNAVAILABLE, "Start it with");
    negate(SMALL);
}

static void tensors_chain_and_their_bytes_go_with_the_last_view(void **state)
{
    long before = live_buffers();
    struct inferd_value input = { .name = "x" };
    struct inferd_request request = { sizeof request, "negate", .inputs = &input, .input_count = 1,
                                      .flags = INFERD_KEEP };
    inferd_tensor *flat, *matrix, *wrong;
    inferd_result *result;

    assert_done(inferd_tensor_new(client, INFERD_FLOAT32, (int64_t[]){ SMALL }, 1, &flat));
    memcpy(inferd_tensor_data(flat), ramp, inferd_tensor_bytes(flat));
    assert_error(inferd_tensor_reshape(flat, (int64_t[]){ 5 }, 1, &wrong), INFERD_INVALID_ARGUMENT, "6");
    assert_done(inferd_tensor_reshape(flat, (int64_t[]){ -1, 3 }, 2, &matrix));
    assert_ptr_equal(inferd_tensor_data(matrix), inferd_tensor_data(flat));
    inferd_tensor_free(flat);

    input.tensor = matrix;
    assert_done(inferd_infer(client, &request, &result));

    inferd_tensor *kept = inferd_result_take_tensor(result, 0);

    inferd_result_free(result);
    assert_int_equal(inferd_tensor_shape(kept)[0], 2);
    assert_negated(inferd_tensor_data(kept), ramp, SMALL);

    memset(inferd_tensor_data(matrix), 0, inferd_tensor_bytes(matrix));
    input.tensor = kept;
    request.outputs = &(struct inferd_output){ "y", matrix };
    request.output_count = 1;
    assert_done(inferd_submit(client, &request, NULL));
    inferd_tensor_free(kept);
    assert_done(inferd_collect(client, -1, &result));
    assert_null(inferd_result_error(result));
    inferd_result_free(result);
    assert_memory_equal(inferd_tensor_data(matrix), ramp, SMALL * sizeof(float));
    assert_int_equal(live_buffers(), before + 1);
    inferd_tensor_free(matrix);
    assert_int_equal(live_buffers(), before);
}

static void tensors_and_results_outlive_their_client(void **state)
{
    struct inferd_request request = request_for("negate", 0, LARGE);
    inferd_tensor *tensor, *view;
    inferd_client *other;
    inferd_result *result;

    assert_done(inferd_connect(socket_path, &other));
    assert_done(inferd_infer(other, &request, &result));
    assert_done(inferd_tensor_new(other, INFERD_FLOAT32, NULL, 0, &tensor));
    assert_done(inferd_submit(other, &request, NULL));
    request.inputs = &(struct inferd_value){ "x", .tensor = tensor };
    assert_error(inferd_submit(client, &request, NULL), INFERD_INVALID_ARGUMENT, "another connection");
    inferd_close(other);
    assert_error(inferd_tensor_reshape(tensor, NULL, 0, &view), INFERD_UNAVAILABLE, "closed");
    negate(LARGE);
    check_and_free(result);
    inferd_tensor_free(tensor);
}

/* More than the sockets hold is sent before anything is collected, so sending must read meanwhile. */
static void each_submitted_request_is_collected_through_the_descriptor(void **state)
{
    struct pollfd watch = { .events = POLLIN };
    inferd_result *result;

    assert_done(inferd_poll_fd(client, &watch.fd));
    for (int i = 0; i < IN_FLIGHT; i++)
        submit("negate", i, i % 50 ? 8000 : LARGE);
    negate(SMALL);
    for (int left = IN_FLIGHT; left > 0; left -= result != NULL) {
        assert_int_equal(poll(&watch, 1, PATIENCE_MS), 1);
        assert_done(inferd_collect(client, 0, &result));
        if (result)
            check_and_free(result);
    }
    assert_done(inferd_collect(client, -1, &result));
    assert_null(result);
}

static void a_request_ends_by_cancel_or_timeout(void **state)
{
    struct inferd_request hasty = request_for("endless", 0, SMALL);
    uint64_t id = submit("endless", 0, SMALL);
    inferd_result *result;

    hasty.timeout_ns = 1000000;
    assert_error(inferd_infer(client, &hasty, &result), INFERD_DEADLINE_EXCEEDED, "endless");
    assert_done(inferd_collect(client, 1, &result));
    assert_null(result);
    assert_done(inferd_cancel(client, id));
    collect_failure(id, INFERD_CANCELLED);
}

static void the_daemons_death_fails_each_request_and_raises_no_signal(void **state)
{
    struct inferd_request request = request_for("negate", 0, SMALL);
    inferd_result *result;

    signal(SIGPIPE, SIG_DFL);
    submit("endless", 0, SMALL);
    submit("endless", 0, LARGE);
    kill_daemon();
    assert_error(inferd_infer(client, &request, &result), INFERD_UNAVAILABLE, "lost");
    collect_failure(0, INFERD_UNAVAILABLE);
    collect_failure(0, INFERD_UNAVAILABLE);
    assert_error(inferd_collect(client, -1, &result), INFERD_UNAVAILABLE, "lost");
}

static void ignore(int number)
{
}

static void signals_interrupt_no_call(void **state)
{
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore }, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 200 }, { 0, 200 } }, NULL);
    for (int i = 0; i < 200; i++)
        negate(i % 2 ? LARGE : SMALL);
    setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
}

static void a_child_may_free_what_it_inherited(void **state)
{
    inferd_tensor *tensor, *view;
    int status;

    assert_done(inferd_tensor_new(client, INFERD_INT64, NULL, 0, &tensor));

    pid_t child = fork();

    if (child == 0) {
        enum inferd_code code = inferd_error_code(inferd_ready(client, NULL, -1));

        inferd_tensor_free(tensor);
        inferd_close(client);
        _exit(code);
    }
    waitpid(child, &status, 0);
    assert_int_equal(WEXITSTATUS(status), INFERD_INVALID_ARGUMENT);
    assert_done(inferd_tensor_reshape(tensor, NULL, 0, &view));
    inferd_tensor_free(view);
    inferd_tensor_free(tensor);
}

static int count_descriptors(int flags)
{
    int count = 0;

    for (int fd = 0; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) == flags;
    return count;
}

/* Connects, loads, and sends large requests both ways. */
static inferd_error *use_everything(inferd_client **out_client)
{
    struct inferd_request request = request_for("negate", 0, LARGE);
    inferd_result *blocking = NULL;
    inferd_result *collected = NULL;
    int fd;
    inferd_error *error = inferd_connect(socket_path, out_client)
                              ?: inferd_load(*out_client, "copy", model_path, NULL)
                              ?: inferd_poll_fd(*out_client, &fd)
                              ?: inferd_submit(*out_client, &request, NULL)
                              ?: inferd_infer(*out_client, &request, &blocking)
                              ?: inferd_collect(*out_client, -1, &collected);

    if (blocking)
        check_and_free(blocking);
    inferd_result_free(collected);
    return error;
}

static void its_descriptors_close_on_exec(void **state)
{
    int inheritable = count_descriptors(0);
    inferd_client *other;

    assert_done(use_everything(&other));
    assert_int_equal(count_descriptors(0), inheritable);
    inferd_close(other);
}

/* The sanitized build also finds what a failure leaks. */
static void each_allocation_may_fail(void **state)
{
    int descriptors = count_descriptors(FD_CLOEXEC);
    long failing = 0;

    do {
        inferd_client *other = NULL;

        allocations_until_failure = ++failing;

        inferd_error *error = use_everything(&other);

        inferd_close(other);
        if (error)
            assert_error(error, INFERD_OVERLOADED, "out of memory");
        assert_int_equal(count_descriptors(FD_CLOEXEC), descriptors);
    } while (allocations_until_failure == 0);
    allocations_until_failure = 0;
    assert_true(failing > 20);
}

static void assert_null_is_named(inferd_error *error)
{
    assert_error(error, INFERD_INVALID_ARGUMENT, "is NULL");
}

static void a_null_handle_is_an_error(void **state)
{
    struct inferd_request request = request_for("m", 0, SMALL);
    inferd_result *result;
    inferd_tensor *tensor;
    char *text;
    int fd;

    assert_null_is_named(inferd_load(NULL, "m", NULL, NULL));
    assert_null_is_named(inferd_unload(NULL, "m"));
    assert_null_is_named(inferd_ready(NULL, NULL, 0));
    assert_null_is_named(inferd_list(NULL, &text));
    assert_null_is_named(inferd_stats(NULL, &text));
    assert_null_is_named(inferd_info(NULL, "m", 0, &text));
    assert_null_is_named(inferd_dump(NULL, "m", 0, &text));
    assert_null_is_named(inferd_tensor_new(NULL, INFERD_FLOAT32, NULL, 0, &tensor));
    assert_null_is_named(inferd_tensor_reshape(NULL, NULL, 0, &tensor));
    assert_null_is_named(inferd_infer(NULL, &request, &result));
    assert_null_is_named(inferd_submit(NULL, &request, NULL));
    assert_null_is_named(inferd_collect(NULL, 0, &result));
    assert_null_is_named(inferd_poll_fd(NULL, &fd));
    assert_null_is_named(inferd_cancel(NULL, 1));
    assert_int_equal(inferd_error_code(inferd_result_error(NULL)), INFERD_INVALID_ARGUMENT);
    assert_false(inferd_tensor_data(NULL) || inferd_tensor_bytes(NULL) || inferd_tensor_dtype(NULL) ||
                 inferd_tensor_rank(NULL) || inferd_tensor_shape(NULL) || inferd_load_warning(NULL));
    assert_false(inferd_result_id(NULL) || inferd_result_context(NULL) || inferd_result_queue_ns(NULL) ||
                 inferd_result_compute_ns(NULL) || inferd_result_trace(NULL) || inferd_result_count(NULL) ||
                 inferd_result_output(NULL, 0) || inferd_result_find(NULL, "y") ||
                 inferd_result_take_tensor(NULL, 0));
}

static void a_null_argument_is_an_error(void **state)
{
    struct inferd_request request = request_for("m", 0, SMALL);
    inferd_result *result;

    assert_null_is_named(inferd_connect(NULL, NULL));
    assert_null_is_named(inferd_list(client, NULL));
    assert_null_is_named(inferd_tensor_new(client, INFERD_FLOAT32, NULL, 0, NULL));
    assert_null_is_named(inferd_infer(client, NULL, &result));
    assert_null_is_named(inferd_infer(client, &request, NULL));
    assert_null_is_named(inferd_collect(client, 0, NULL));
    assert_null_is_named(inferd_poll_fd(client, NULL));
    request.output_count = 1;
    assert_null_is_named(inferd_submit(client, &request, NULL));
    request.output_count = 0;
    request.inputs = NULL;
    assert_null_is_named(inferd_submit(client, &request, NULL));
    assert_null(inferd_ready(client, NULL, -1));
}

/* Returns what a model that passes a value of this ONNX type on gives for `input`. */
static inferd_result *echo(const char *type, struct inferd_value input)
{
    const char *graph =
        FIELD(7, node("Identity", FIELD(1, "x"), "y", ""), FIELD(11, FIELD(1, "x"), FIELD(2, type)),
              FIELD(12, FIELD(1, "y"), FIELD(2, type)));
    struct inferd_request request = { sizeof request, "echo", .inputs = &input, .input_count = 1 };
    FILE *file = fopen(model_path, "w");
    inferd_result *result;

    fprintf(file, "\x08\x0a%s%s", graph, FIELD(8, "\x10\x15"));
    fclose(file);
    assert_done(inferd_load(client, "echo", model_path, NULL));
    assert_done(inferd_infer(client, &request, &result));
    return result;
}

static void assert_same_value(const struct inferd_value *actual, const struct inferd_value *expected)
{
    const struct inferd_string *strings[] = { actual->data, expected->data };
    const struct inferd_value *parts[] = { actual->data, expected->data };

    assert_int_equal(actual->dtype, expected->dtype);
    assert_int_equal(actual->rank, expected->rank);
    assert_null(actual->tensor);
    if (expected->dtype == INFERD_NONE)
        return;
    assert_int_equal(actual->shape[0], expected->shape[0]);
    for (int64_t i = 0; i < expected->shape[0]; i++) {
        if (expected->dtype == INFERD_STRING) {
            assert_int_equal(strings[0][i].length, strings[1][i].length);
            assert_memory_equal(strings[0][i].data, strings[1][i].data, strings[1][i].length + 1);
        } else if (expected->dtype == INFERD_FLOAT32) {
            assert_true(((const float *)actual->data)[i] == ((const float *)expected->data)[i]);
        } else {
            assert_same_value(&parts[0][i], &parts[1][i]);
        }
    }
}

static void strings_sequences_maps_and_empty_optionals_come_back(void **state)
{
    static const struct inferd_string words[] = { { "a\0b", 3 }, { "", 0 } };
    const int64_t two = 2;
    const int64_t large = LARGE;
    const struct inferd_value keyed[] = { { "x", INFERD_STRING, &two, 1, words },
                                          { NULL, INFERD_FLOAT32, &two, 1, ramp } };
    const struct inferd_value items[] = { keyed[1], { NULL, INFERD_FLOAT32, &large, 1, ramp } };
    const struct inferd_value values[] = { keyed[0],
                                           { "x", INFERD_SEQUENCE, &two, 1, items },
                                           { "x", INFERD_MAP, &two, 1, keyed },
                                           { "x", INFERD_NONE } };
    const char *floats = FIELD(1, "\x08\x01");
    const char *types[] = { FIELD(1, "\x08\x08"), FIELD(4, FIELD(1, floats)),
                            FIELD(5, "\x08\x08", FIELD(2, floats)), FIELD(9, FIELD(1, floats)) };

    for (size_t i = 0; i < ARRAY_COUNT(values); i++) {
        inferd_result *result = echo(types[i], values[i]);

        assert_same_value(inferd_result_find(result, "y"), &values[i]);
        inferd_result_free(result);
    }
}

#define WITH_DAEMON(test) cmocka_unit_test_setup_teardown(test, start_daemon, stop_daemon)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_DAEMON(inputs_of_any_size_arrive),
        WITH_DAEMON(strings_sequences_maps_and_empty_optionals_come_back),
        WITH_DAEMON(a_mistake_is_named_and_the_connection_lives_on),
        WITH_DAEMON(tensors_chain_and_their_bytes_go_with_the_last_view),
        WITH_DAEMON(tensors_and_results_outlive_their_client),
        WITH_DAEMON(each_submitted_request_is_collected_through_the_descriptor),
        WITH_DAEMON(a_request_ends_by_cancel_or_timeout),
        WITH_DAEMON(the_daemons_death_fails_each_request_and_raises_no_signal),
        WITH_DAEMON(signals_interrupt_no_call),
        WITH_DAEMON(a_child_may_free_what_it_inherited),
        WITH_DAEMON(its_descriptors_close_on_exec),
        WITH_DAEMON(each_allocation_may_fail),
        cmocka_unit_test(a_null_handle_is_an_error),
        WITH_DAEMON(a_null_argument_is_an_error),
    };

    for (size_t i = 0; i < ARRAY_COUNT(ramp); i++)
        ramp[i] = (float)i;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
