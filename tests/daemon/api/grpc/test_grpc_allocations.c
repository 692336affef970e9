/* Fails, in turn, each allocation of a connection that makes each kind of call. */
/* LDFLAGS: -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup,--wrap=aligned_alloc,--wrap=mmap */
#include "proto/grpc/message.h"
#include "tests/support/inner_daemon.h"

#include <nghttp2/nghttp2.h>
#include <sys/socket.h>
#include <sys/un.h>

#define INFERENCE "/inference.GRPCInferenceService/"

enum {
    FRAME_HEAD_BYTES = 9,
    IMAGE_BYTES = 28 * 28 * 4,
};

static struct text frames;
static uint8_t call_count;

static void add_frame(uint8_t type, uint8_t flags, uint8_t stream, const void *data, size_t bytes)
{
    text_append(&frames,
                (uint8_t[]){ 0, (uint8_t)(bytes >> 8), (uint8_t)bytes, type, flags, 0, 0, 0, stream },
                FRAME_HEAD_BYTES);
    text_append(&frames, data, bytes);
}

/* As HPACK's plainest literal. */
static void add_header(struct text *block, const char *name, const char *value)
{
    text_printf(block, "%c%c%s%c%s", 0, (int)strlen(name), name, (int)strlen(value), value);
}

static void add_call_take(const char *path, struct message message)
{
    SCOPED_FINI(text_fini) struct text block = { 0 };
    uint8_t stream = (uint8_t)(1 + 2 * call_count++);
    uint8_t data[2 * IMAGE_BYTES];

    add_header(&block, ":method", "POST");
    add_header(&block, ":scheme", "http");
    add_header(&block, ":authority", "test");
    add_header(&block, ":path", path);
    add_header(&block, "content-type", "application/grpc");
    add_header(&block, "authorization", "Bearer unused");
    add_frame(NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS, stream, block.data, block.length);
    assert_ok(message_seal(&message));
    add_frame(NGHTTP2_DATA, NGHTTP2_FLAG_END_STREAM, stream, data, message_read(&message, data, sizeof data));
    message_fini(&message);
}

static struct message saying(uint32_t number, const char *string)
{
    struct message message = { 0 };

    message_add_string(&message, number, string);
    return message;
}

static struct message inference(void)
{
    static const char image[IMAGE_BYTES];
    struct message message = saying(1, "digits");
    struct message_mark input = message_open(&message, 5);

    message_add_string(&message, 1, "picture");
    message_add_string(&message, 2, "FP32");
    message_add_bytes(&message, 3, (uint8_t[]){ 1, 1, 28, 28 }, 4);
    message_close(&message, input);
    message_add_bytes(&message, 7, image, sizeof image);
    return message;
}

static int start_daemon(void **state)
{
    inner_daemon_start((char *[]){ "--models", "demo/digits.onnx", "--no-watch", NULL });
    text_append_string(&frames, NGHTTP2_CLIENT_MAGIC);
    add_frame(NGHTTP2_SETTINGS, 0, 0, "", 0);
    add_call_take(INFERENCE "ModelInfer", inference());
    add_call_take(INFERENCE "ModelStreamInfer", inference());
    add_call_take(INFERENCE "ModelConfig", saying(1, "digits"));
    add_call_take(INFERENCE "ModelStatistics", saying(1, ""));
    add_call_take("/grpc.health.v1.Health/Check", saying(1, "digits"));
    add_call_take("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
                  saying(4, "grpc.health.v1.Health"));
    /* The daemon then closes the connection once it has answered. */
    add_frame(NGHTTP2_GOAWAY, 0, 0, (uint8_t[8]){ 0 }, 8);
    return frames.failed;
}

static int stop_daemon(void **state)
{
    text_fini(&frames);
    return inner_daemon_stop(state);
}

/* Returns how many calls got a message. */
static size_t converse(void)
{
    SCOPED(close) int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    struct sockaddr_un address = { AF_UNIX };
    uint8_t head[FRAME_HEAD_BYTES];
    uint8_t content[16384];
    size_t replies = 0;

    memcpy(address.sun_path, socket_path, sizeof socket_path);
    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    send(fd, frames.data, frames.length, MSG_NOSIGNAL);
    while (recv(fd, head, sizeof head, MSG_WAITALL) == sizeof head) {
        size_t bytes = (size_t)head[1] << 8 | head[2];

        assert_in_range(bytes, 0, sizeof content);
        replies += bytes > 0 && recv(fd, content, bytes, MSG_WAITALL) > 0 && head[3] == NGHTTP2_DATA;
    }
    return replies;
}

static void each_allocation_can_fail(void **state)
{
    int64_t errors = 0;
    bool was_reached = true;

    /* Each thread sets some things up on first use. */
    for (int round = 0; round < 4; round++)
        converse();
    await_rest();

    struct leaks scope = leak_scope_begin();

    for (int64_t spared = 0; was_reached; spared++) {
        allocations_left = spared;
        errors += converse() < call_count;
        was_reached = atomic_exchange(&allocations_left, -1) < 0;
        assert_int_equal(converse(), call_count);
        assert_clean(&scope, "gRPC", spared);
    }
    print_message("%" PRId64 " failed allocations became errors\n", errors);
    assert_true(errors > call_count);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(each_allocation_can_fail) };

    return cmocka_run_group_tests(tests, start_daemon, stop_daemon);
}
