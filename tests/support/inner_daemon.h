/* The whole daemon on threads of the test's own process, so that the test can see its leaks and fail its
 * allocations. One file of a program includes this, and wraps each function that FAILING() names below in its
 * LDFLAGS. */
#pragma once

#include "base/clock.h"
#include "daemon/app/lifecycle.h"
#include "daemon/host/closer.h"
#include "daemon/host/thread.h"
#include "tests/support/leak_check.h"
#include "tests/support/unit.h"

#include <inttypes.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>

#define PATIENCE_NS (30 * NS_PER_S)

static char folder[] = "/tmp/inferd-XXXXXX";
static char socket_path[sizeof folder + 8];
static char *arguments[16] = { "inferd", "--socket", socket_path, "--threads", "2" };
static int argument_count = 5;
static struct server *server;
static pthread_t loop_thread;

/* ---- Failing one allocation of our own code. The linker leaves other libraries' alone. ---- */

static _Thread_local bool is_client_thread;
static _Atomic int64_t allocations_left = -1; /* The one that takes it from 0 fails. */

static bool should_fail(void)
{
    if (is_client_thread || allocations_left < 0 || allocations_left-- != 0)
        return false;
    errno = ENOMEM;
    return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses) */
#define FAILING(function, failure, parameters, ...)                      \
    void *__real_##function parameters;                                  \
    void *__wrap_##function parameters                                   \
    {                                                                    \
        return should_fail() ? failure : __real_##function(__VA_ARGS__); \
    }
/* NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses) */

FAILING(malloc, NULL, (size_t bytes), bytes)
FAILING(calloc, NULL, (size_t count, size_t bytes), count, bytes)
FAILING(realloc, NULL, (void *block, size_t bytes), block, bytes)
FAILING(strdup, NULL, (const char *text), text)
FAILING(aligned_alloc, NULL, (size_t alignment, size_t bytes), alignment, bytes)
FAILING(mmap, MAP_FAILED, (void *at, size_t bytes, int protection, int flags, int fd, off_t offset), at,
        bytes, protection, flags, fd, offset)

/* ---- Starting and stopping ---- */

static void *serve(void *unused)
{
    return lifecycle_run(server, argument_count, arguments);
}

static void *end_at_once(void *argument)
{
    return NULL;
}

/* The C library keeps an ended thread's stack and TLS table for the next. The threads that close descriptors
 * come and go, so a new peak of them would look like a leak. */
static void cache_thread_stacks(void)
{
    pthread_t threads[4];

    for (size_t i = 0; i < ARRAY_COUNT(threads); i++)
        assert_ok(thread_start("spare", end_at_once, NULL, &threads[i]));
    for (size_t i = 0; i < ARRAY_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

/* `flags` ends with NULL, and its strings last. The calling thread's own allocations never fail. */
static void inner_daemon_start(char *const *flags)
{
    struct config *config;

    is_client_thread = true;
    assert_non_null(mkdtemp(folder));
    snprintf(socket_path, sizeof socket_path, "%s/socket", folder);
    while (*flags)
        arguments[argument_count++] = *flags++;
    log_set_level(LOG_LEVEL_ERROR);
    lifecycle_hold_signals();
    assert_ok(config_load(argument_count, arguments, &config));
    assert_ok(server_new_take(config, &server));
    assert_ok(thread_start("loop", serve, NULL, &loop_thread));
    cache_thread_stacks();
}

/* A cmocka tear-down. */
static int inner_daemon_stop(void **state)
{
    void *failure;

    kill(getpid(), SIGTERM);
    pthread_join(loop_thread, &failure);
    assert_ok(failure);
    server_free(server);
    return rmdir(folder);
}

/* ---- Leaks ---- */

struct probe {
    struct task task;
    bool is_at_rest;
    sem_t answered;
};

static void look(struct task *task)
{
    struct probe *probe = CONTAINER_OF(task, struct probe, task);

    probe->is_at_rest = server_is_at_rest(server) && closer_is_idle();
    sem_post(&probe->answered);
}

/* The daemon lets go of a connection a moment after its client does. Idle pooled memory is no leak. */
static void await_rest(void)
{
    int64_t end_ns = clock_now_ns() + PATIENCE_NS;
    struct probe probe = { .task.run = look };

    sem_init(&probe.answered, 0, 0);
    while (!probe.is_at_rest) {
        assert_true(clock_now_ns() < end_ns);
        loop_post(server->loop, &probe.task);
        sem_wait(&probe.answered);
    }
    engine_trim(server->engine);
}

static void assert_clean(const struct leaks *scope, const char *subject, int64_t round)
{
    await_rest();

    struct leaks leaks = leaks_since(scope);
    if (!leak_scope_is_clean(scope))
        fail_msg("%s, round %" PRId64 ": %" PRId64 " bytes in %" PRId64 " objects, %" PRId64
                 " mapped bytes and %" PRId64 " descriptors",
                 subject, round, leaks.bytes, leaks.objects, leaks.mapped_bytes, leaks.descriptors);
}
