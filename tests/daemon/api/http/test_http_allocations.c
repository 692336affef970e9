/* Fails, in turn, each allocation of a conversation that loads a model from the repository and uses each
 * route. */
/* LDFLAGS: -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup,--wrap=aligned_alloc,--wrap=mmap */
#include "tests/support/inner_daemon.h"

#include <sys/socket.h>
#include <sys/un.h>

enum {
    PIXELS = 28 * 28,
    REQUEST_COUNT = 9,
};

static struct text requests;

static void add_post(const char *path, const char *headers, const char *body, size_t bytes)
{
    text_printf(&requests, "POST /v2/%s HTTP/1.1\r\n%sContent-Length: %zu\r\n\r\n", path, headers, bytes);
    text_append(&requests, body, bytes);
}

static void add_inferences(void)
{
    static const char raw[PIXELS * sizeof(float)];
    SCOPED_FINI(text_fini) struct text json = { 0 };

    text_append_string(
        &json, "{\"outputs\":[{\"name\":\"probabilities\",\"parameters\":{\"classification\":2,\"binary_"
               "data\":true}}],"
               "\"inputs\":[{\"name\":\"picture\",\"datatype\":\"FP32\",\"shape\":[1,1,28,28],\"data\":[0");
    for (int pixel = 1; pixel < PIXELS; pixel++)
        text_append_string(&json, ",0.0625");
    text_append_string(&json, "]}]}");
    add_post("models/digits/infer", "", json.data, json.length);
    add_post("models/digits/infer", "Inference-Header-Content-Length: 0\r\n", raw, sizeof raw);
}

static int start_daemon(void **state)
{
    inner_daemon_start((char *[]){ "--models", "demo/digits.onnx", "--no-watch", NULL });
    add_post("repository/models/digits/load", "", "{}", 2);
    add_inferences();
    add_post("repository/index", "", "{\"ready\":true}", 14);
    text_append_string(&requests,
                       "GET /v2/models/digits HTTP/1.1\r\n\r\nGET /v2/models/digits/config HTTP/1.1\r\n\r\n"
                       "GET /v2/models/stats HTTP/1.1\r\n\r\nGET /metrics HTTP/1.1\r\n\r\n");
    add_post("repository/models/digits/unload", "", "", 0);
    return requests.failed;
}

static int stop_daemon(void **state)
{
    text_fini(&requests);
    return inner_daemon_stop(state);
}

static size_t count_of(const struct text *text, const char *wanted)
{
    const char *end = text_string(text) + text->length;
    size_t count = 0;

    for (const char *at = text_string(text); (at = memmem(at, end - at, wanted, strlen(wanted))); at++)
        count++;
    return count;
}

/* Returns how many requests succeeded. The others must have been told to try again, or dropped. */
static size_t converse(void)
{
    SCOPED_FINI(text_fini) struct text replies = { 0 };
    SCOPED(close) int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    struct sockaddr_un address = { AF_UNIX };
    char piece[4096];

    memcpy(address.sun_path, socket_path, sizeof socket_path);
    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    send(fd, requests.data, requests.length, MSG_NOSIGNAL);
    shutdown(fd, SHUT_WR);
    for (ssize_t received; (received = recv(fd, piece, sizeof piece, 0)) > 0;)
        text_append(&replies, piece, (size_t)received);

    size_t successes = count_of(&replies, "HTTP/1.1 200");
    /* If the load is what failed, the model is not there for the rest. */
    bool load_failed = strncmp(text_string(&replies), "HTTP/1.1 503", 12) == 0;
    size_t absences = load_failed ? count_of(&replies, "HTTP/1.1 404") : 0;

    if (successes + absences + count_of(&replies, "HTTP/1.1 503") != count_of(&replies, "HTTP/1.1 "))
        fail_msg("%.3000s", replies.data);
    return successes;
}

static void each_allocation_can_fail(void **state)
{
    int64_t errors = 0;
    bool was_reached = true;

    /* Each thread sets some things up on first use. */
    for (int round = 0; round < 4; round++)
        assert_int_equal(converse(), REQUEST_COUNT);
    await_rest();

    struct leaks scope = leak_scope_begin();

    for (int64_t spared = 0; was_reached; spared++) {
        allocations_left = spared;
        errors += converse() < REQUEST_COUNT;
        was_reached = atomic_exchange(&allocations_left, -1) < 0;
        assert_int_equal(converse(), REQUEST_COUNT);
        await_rest();

        /* Not the bytes: each scan replaces the repository's records, and the allocator may round them
         * differently. */
        struct leaks leaks = leaks_since(&scope);

        if (leaks.objects || leaks.mapped_bytes || leaks.descriptors)
            assert_clean(&scope, "HTTP", spared);
    }
    print_message("%" PRId64 " failed allocations became errors\n", errors);
    assert_true(errors > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(each_allocation_can_fail) };

    return cmocka_run_group_tests(tests, start_daemon, stop_daemon);
}
