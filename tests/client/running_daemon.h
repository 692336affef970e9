/* Starts the real daemon for a cmocka test, and gives it a client and two models of x and y:
 * "negate", and "endless", which runs until it is cancelled. */
#pragma once

#include "client/lib/error.h"
#include "tests/support/unit.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define assert_done(call) assert_ok(as_status(call))
#define assert_error(call, code, words) assert_fails(as_status(call), (enum status_code)(code), words)

enum {
    PATIENCE_MS = 60000
};

static char folder[32];
static char socket_path[64];
static char model_path[64];
static pid_t daemon_pid;
static inferd_client *client;

/* A protobuf field that holds the given parts, none of which has a zero byte. It lasts for 63 more calls. */
#define FIELD(number, ...) field(number, (const char *[]){ __VA_ARGS__, NULL })

static const char *field(int number, const char **parts)
{
    static char ring[64][512];
    static size_t next;
    char *start = ring[next++ % ARRAY_COUNT(ring)] + 3;
    char *end = start;

    while (*parts)
        end = stpcpy(end, *parts++);

    size_t length = (size_t)(end - start);

    if (length >= 0x80)
        *--start = (char)(length >> 7);
    *--start = (char)(length >= 0x80 ? length | 0x80 : length);
    *--start = (char)(number << 3 | 2);
    return start;
}

static const char *port(int number, const char *name, enum inferd_dtype dtype)
{
    return FIELD(number, FIELD(1, name), FIELD(2, FIELD(1, (char[]){ 0x08, (char)dtype, 0 })));
}

static const char *node(const char *kind, const char *inputs, const char *output, const char *attribute)
{
    return FIELD(1, inputs, FIELD(2, output), FIELD(4, kind), attribute);
}

static void load_graph(const char *name, const char *first_nodes, const char *last_node)
{
    const char *graph =
        FIELD(7, first_nodes, last_node, port(11, "x", INFERD_FLOAT32), port(12, "y", INFERD_FLOAT32));
    FILE *file = fopen(model_path, "w");

    fprintf(file, "\x08\x0a%s%s", graph, FIELD(8, "\x10\x15")); /* IR version 10, opset 21. */
    fclose(file);
    assert_done(inferd_load(client, name, model_path, NULL));
}

static void load_models(void)
{
    char nodes[256];
    char inputs[32];

    load_graph("negate", "", node("Neg", FIELD(1, "x"), "y", ""));

    const char *body = FIELD(6, port(11, "trip", INFERD_INT64), port(11, "go", INFERD_BOOL),
                             port(11, "v", INFERD_FLOAT32), node("Neg", FIELD(1, "v"), "w", ""),
                             port(12, "go", INFERD_BOOL), port(12, "w", INFERD_FLOAT32));
    const char *huge = FIELD(5, FIELD(1, "value_int"), "\x18\xff\xff\xff\xff\xff\xff\xff\x7f\xa0\x01\x02");
    const char *to_bool = FIELD(5, FIELD(1, "to"), "\x18\x09\xa0\x01\x02");

    snprintf(nodes, sizeof nodes, "%s%s", node("Constant", "", "trips", huge),
             node("Cast", FIELD(1, "trips"), "yes", to_bool));
    snprintf(inputs, sizeof inputs, "%s%s%s", FIELD(1, "trips"), FIELD(1, "yes"), FIELD(1, "x"));
    load_graph("endless", nodes, node("Loop", inputs, "y", FIELD(5, FIELD(1, "body"), body, "\xa0\x01\x05")));
}

static int start_daemon(void **state)
{
    assert_non_null(mkdtemp(strcpy(folder, "/tmp/inferd-XXXXXX")));
    snprintf(socket_path, sizeof socket_path, "%s/socket", folder);
    snprintf(model_path, sizeof model_path, "%s/model.onnx", folder);
    if ((daemon_pid = fork()) == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execl("build/inferd", "inferd", "--socket", socket_path, "--log-level", "error", NULL);
        _exit(127);
    }
    for (inferd_error *error; (error = inferd_connect(socket_path, &client)); poll(NULL, 0, 2)) {
        inferd_error_free(error);
        assert_int_equal(waitpid(daemon_pid, NULL, WNOHANG), 0);
    }
    load_models();
    return 0;
}

/* Fails if it had died already. */
static void kill_daemon(void)
{
    int status;

    kill(daemon_pid, SIGKILL);
    waitpid(daemon_pid, &status, 0);
    daemon_pid = 0;
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

static int stop_daemon(void **state)
{
    char lock_path[80];

    inferd_close(client);
    if (daemon_pid)
        kill_daemon();
    snprintf(lock_path, sizeof lock_path, "%s.lock", socket_path);
    unlink(lock_path);
    unlink(socket_path);
    unlink(model_path);
    return rmdir(folder);
}
