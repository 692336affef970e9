/* libinferd drives a daemon in this process. Arguments name other models. */
/* LDFLAGS: -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup,--wrap=aligned_alloc,--wrap=mmap */
#include "tests/support/inner_daemon.h"

#include <inferd.h>

enum {
    MAX_INPUTS = 8,
    OPEN_DIMENSION = 2,
    LARGE_BYTES = 64 * 1024, /* Travels in shared memory. */
};

struct subject {
    const char *path;
    struct model_source *source; /* Owns the inputs' names. */
    struct inferd_value inputs[MAX_INPUTS];
    struct shape shapes[MAX_INPUTS];
    size_t input_count;
};

static const char *const *model_paths;
static size_t model_count;

static void subject_init(struct subject *subject, const char *path)
{
    static const char zeros[MIB];

    *subject = (struct subject){ .path = path };
    assert_ok(model_source_open_path(path, &subject->source));

    const struct model_info *info = model_source_info(subject->source);
    assert_in_range(info->input_count, 0, MAX_INPUTS);
    for (size_t i = 0; i < info->input_count; i++) {
        struct shape *shape = &subject->shapes[i];

        *shape = info->inputs[i].shape;
        for (int axis = 0; axis < shape->rank; axis++)
            shape->dims[axis] = shape->dims[axis] < 0 ? OPEN_DIMENSION : shape->dims[axis];
        assert_in_range(shape_bytes(shape, info->inputs[i].dtype), 0, sizeof zeros);
        subject->inputs[subject->input_count++] =
            (struct inferd_value){ info->inputs[i].name, (enum inferd_dtype)info->inputs[i].dtype,
                                   shape->dims, (size_t)shape->rank, zeros };
    }
}

static inferd_error *infer(inferd_client *client, const struct subject *subject, uint32_t flags)
{
    struct inferd_request request = { .size = sizeof request,
                                      .model = "m",
                                      .inputs = subject->inputs,
                                      .input_count = subject->input_count,
                                      .flags = flags };
    inferd_result *result = NULL;
    inferd_error *error = inferd_infer(client, &request, &result);

    inferd_result_free(result);
    return error;
}

static inferd_error *load_and_use(inferd_client *client, const struct subject *subject,
                                  const struct inferd_load_options *options)
{
    inferd_tensor *tensor = NULL;
    char *texts[3] = { NULL };
    inferd_error *error = inferd_load(client, "m", subject->path, options);

    error = error ?: infer(client, subject, 0);
    error = error ?: infer(client, subject, INFERD_KEEP | INFERD_TRACE);
    error = error ?: inferd_tensor_new(client, INFERD_UINT8, (int64_t[]){ LARGE_BYTES }, 1, &tensor);
    error = error ?: inferd_list(client, &texts[0]);
    error = error ?: inferd_stats(client, &texts[1]);
    error = error ?: inferd_dump(client, "m", 0, &texts[2]);
    inferd_tensor_free(tensor);
    for (size_t i = 0; i < ARRAY_COUNT(texts); i++)
        free(texts[i]);
    return error;
}

static inferd_client *connect_client(void)
{
    inferd_client *client = NULL;

    assert_null(inferd_connect(socket_path, &client));
    return client;
}

static void unload_if_loaded(void)
{
    inferd_client *client = connect_client();
    inferd_error *error = inferd_unload(client, "m");

    if (error)
        assert_int_equal(inferd_error_code(error), INFERD_NOT_FOUND);
    inferd_error_free(error);
    inferd_close(client);
}

/* Load, run and unload on a connection of its own. */
static inferd_error *cycle(const struct subject *subject, const struct inferd_load_options *options)
{
    inferd_client *client = NULL;
    inferd_error *error = inferd_connect(socket_path, &client);

    error = error ?: load_and_use(client, subject, options);
    error = error ?: inferd_unload(client, "m");
    inferd_close(client);
    return error;
}

static void assert_cycle_works(const struct subject *subject, const struct inferd_load_options *options)
{
    inferd_error *error = cycle(subject, options);

    if (error)
        fail_msg("%s: %s", subject->path, inferd_error_message(error));
}

/* Each thread sets some things up on first use, and the loaders take turns. */
static struct leaks warm_up(const struct subject *subject, const struct inferd_load_options *options)
{
    for (int round = 0; round < 4; round++)
        assert_cycle_works(subject, options);
    await_rest();
    return leak_scope_begin();
}

static void for_each_model(void (*check)(const struct subject *subject,
                                         const struct inferd_load_options *options),
                           const char *precision, const char *optimize)
{
    struct inferd_load_options options = { sizeof options, precision, optimize };

    for (size_t i = 0; i < model_count; i++) {
        struct subject subject;

        subject_init(&subject, model_paths[i]);
        check(&subject, &options);
        model_source_free(subject.source);
    }
}

static void scopes_nest_and_see_each_kind_of_resource(void **state)
{
    struct leaks outer = leak_scope_begin();
    void *volatile earlier = malloc(1);
    struct leaks inner = leak_scope_begin();
    void *volatile block = malloc(1000);
    void *mapping = mmap(NULL, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int fd = dup(STDERR_FILENO);
    struct leaks seen = leaks_since(&inner);

    assert_in_range(seen.bytes, 1000, 1016);
    assert_int_equal(seen.objects, 1);
    assert_int_equal(seen.mapped_bytes, MIB);
    assert_int_equal(seen.descriptors, 1);
    assert_int_equal(leaks_since(&outer).objects, 2);
    free(block);
    munmap(mapping, MIB);
    close(fd);
    assert_true(leak_scope_is_clean(&inner));
    free(earlier);
    assert_true(leak_scope_is_clean(&outer));
}

static void check_cycles(const struct subject *subject, const struct inferd_load_options *options)
{
    struct leaks scope = warm_up(subject, options);

    for (int round = 0; round < 3; round++) {
        assert_cycle_works(subject, options);
        assert_clean(&scope, subject->path, round);
    }
}

static void load_run_and_unload_leave_nothing(void **state)
{
    for_each_model(check_cycles, "f32", "all");
    for_each_model(check_cycles, "f32", "none");
    for_each_model(check_cycles, "bf16", "all");
}

static void check_each_failure(const struct subject *subject, const struct inferd_load_options *options)
{
    struct leaks scope = warm_up(subject, options);
    int64_t errors = 0;
    bool was_reached = true;

    for (int64_t spared = 0; was_reached; spared++) {
        allocations_left = spared;

        inferd_error *error = cycle(subject, options);
        was_reached = atomic_exchange(&allocations_left, -1) < 0;
        if (error && inferd_error_code(error) != INFERD_OVERLOADED &&
            inferd_error_code(error) != INFERD_UNAVAILABLE)
            fail_msg("%s, allocation %" PRId64 ": %s", subject->path, spared, inferd_error_message(error));
        errors += error != NULL;
        inferd_error_free(error);
        unload_if_loaded();
        assert_clean(&scope, subject->path, spared);
    }
    print_message("%s: %" PRId64 " failed allocations became errors\n", subject->path, errors);
    assert_true(errors > 0);
    assert_cycle_works(subject, options);
}

static void each_allocation_can_fail(void **state)
{
    for_each_model(check_each_failure, "f32", "all");
}

static void check_request_failures(const struct subject *subject, const struct inferd_load_options *options)
{
    inferd_client *client = connect_client();
    bool was_reached = true;

    for (int64_t spared = 0; was_reached; spared++) {
        assert_null(inferd_load(client, "m", subject->path, options));
        allocations_left = spared;
        inferd_error_free(infer(client, subject, 0));
        was_reached = atomic_exchange(&allocations_left, -1) < 0;

        inferd_error *error = infer(client, subject, 0);
        if (error)
            fail_msg("%s, after allocation %" PRId64 ": %s", subject->path, spared,
                     inferd_error_message(error));
        assert_null(inferd_unload(client, "m"));
    }
    inferd_close(client);
}

static void the_request_after_a_failed_allocation_works(void **state)
{
    for_each_model(check_request_failures, "f32", "all");
}

static int start_daemon(void **state)
{
    inner_daemon_start((char *[]){ NULL });
    return 0;
}

int main(int argc, const char *const *argv)
{
    static const char *const bundled[] = { "demo/digits.onnx" };
    const struct CMUnitTest checker[] = { cmocka_unit_test(scopes_nest_and_see_each_kind_of_resource) };
    const struct CMUnitTest daemon[] = {
        cmocka_unit_test(load_run_and_unload_leave_nothing),
        cmocka_unit_test(each_allocation_can_fail),
        cmocka_unit_test(the_request_after_a_failed_allocation_works),
    };

    model_paths = argc > 1 ? argv + 1 : bundled;
    model_count = argc > 1 ? (size_t)argc - 1 : 1;
    return cmocka_run_group_tests(checker, NULL, NULL) +
           cmocka_run_group_tests(daemon, start_daemon, inner_daemon_stop);
}
