#include "daemon/app/lifecycle.h"

#include "daemon/app/check.h"
#include "daemon/app/supervisor.h"
#include "daemon/loop/offload.h"
#include "daemon/net/connection.h"
#include "daemon/net/listeners.h"
#include "daemon/repository/repository.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>

#define DRAIN_CHECK_NS (2 * NS_PER_MS)

struct reload {
    struct work_item work;
    bool is_running;
    bool is_due_again;
    struct config *config;
    gid_t admin_group;
    int request_log_fd;
    status *failure;
};

struct lifecycle {
    struct server *server;
    int argc;
    char *const *argv;
    struct supervisor supervisor;
    int signal_fd;
    uv_poll_t signals;
    struct reload reload;
    struct timer next_stage;
    int64_t drain_end_ns;
    bool has_stopped;
};

static sigset_t handled_signals(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGHUP);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    return set;
}

void lifecycle_hold_signals(void)
{
    sigset_t set = handled_signals();

    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

/* Only apply_config() replaces the running config, so this thread may read it. */
static status *prepare_reload(struct lifecycle *lifecycle, struct reload *reload)
{
    const struct config *running = lifecycle->server->config;

    TRY(config_load(lifecycle->argc, lifecycle->argv, &reload->config));
    TRY(check_reload(running, reload->config));
    TRY(server_resolve_admin_group(reload->config, &reload->admin_group));
    TRY(config_keep_until_restart(running, reload->config));
    return request_log_open(reload->config, &reload->request_log_fd);
}

static void read_config(struct work_item *work)
{
    struct lifecycle *lifecycle = CONTAINER_OF(work, struct lifecycle, reload.work);

    lifecycle->reload.failure = prepare_reload(lifecycle, &lifecycle->reload);
}

static void begin_reload(struct lifecycle *lifecycle);

static void apply_config(struct work_item *work)
{
    struct lifecycle *lifecycle = CONTAINER_OF(work, struct lifecycle, reload.work);
    struct reload *reload = &lifecycle->reload;

    if (!reload->failure)
        reload->failure =
            request_log_configure(&lifecycle->server->calls.log, reload->config, reload->request_log_fd);
    if (reload->failure) {
        log_error("the old config stays in force: %s", status_message(reload->failure));
        status_free(TAKE(reload->failure));
        config_free(TAKE(reload->config));
    } else {
        server_configure_take(lifecycle->server, TAKE(reload->config), reload->admin_group);
        log_info("reloaded");
    }
    repository_rescan(lifecycle->server->repository);
    supervisor_end_reload(&lifecycle->supervisor);
    reload->is_running = false;
    if (reload->is_due_again)
        begin_reload(lifecycle);
}

static void begin_reload(struct lifecycle *lifecycle)
{
    struct reload *reload = &lifecycle->reload;

    reload->is_due_again = reload->is_running;
    if (reload->is_running || lifecycle->server->state != SERVER_RUNNING)
        return;
    reload->is_running = true;
    reload->work = (struct work_item){ .run = read_config, .done = apply_config };
    supervisor_begin_reload(&lifecycle->supervisor);
    offload_submit(lifecycle->server->offload, OFFLOAD_QUICK, &reload->work);
}

static void stop_running(uv_handle_t *handle)
{
    CONTAINER_OF(handle, struct lifecycle, signals)->has_stopped = true;
    uv_stop(handle->loop);
}

static void check_drain(struct timer *timer)
{
    struct lifecycle *lifecycle = CONTAINER_OF(timer, struct lifecycle, next_stage);
    struct server *server = lifecycle->server;
    size_t open = connections_stats(server->connections).open;

    if (lifecycle->reload.is_running || (open > 0 && clock_now_ns() < lifecycle->drain_end_ns)) {
        timer_start(server->loop, timer, clock_now_ns() + DRAIN_CHECK_NS);
        return;
    }
    if (open > 0)
        log_warning("cancelling the requests of %zu connection%s", open, open == 1 ? "" : "s");
    uv_close((uv_handle_t *)&lifecycle->signals, stop_running);
}

static void begin_drain(struct timer *timer)
{
    struct lifecycle *lifecycle = CONTAINER_OF(timer, struct lifecycle, next_stage);
    struct server *server = lifecycle->server;

    server->state = SERVER_DRAINING;
    listeners_accept_backlog(server->listeners);
    listeners_free(TAKE(server->listeners));
    connections_drain(server->connections);
    lifecycle->drain_end_ns = clock_now_ns() + server->config->drain_timeout_ns;
    timer->fire = check_drain;
    timer_start(server->loop, timer, clock_now_ns());
}

/* Each further signal skips a wait: first the delay, then the drain. */
static void stop(struct lifecycle *lifecycle)
{
    struct server *server = lifecycle->server;

    if (server->state == SERVER_RUNNING) {
        int64_t delay_ns = server->config->drain_delay_ns;

        server->state = SERVER_LEAVING;
        server->api.is_stopping = true;
        supervisor_begin_stop(&lifecycle->supervisor);
        if (delay_ns > 0) {
            log_info("stopping in %g s", (double)delay_ns / 1e9);
            lifecycle->next_stage.fire = begin_drain;
            timer_start(server->loop, &lifecycle->next_stage, clock_now_ns() + delay_ns);
            return;
        }
    }
    if (server->state == SERVER_LEAVING) {
        log_info("stopping");
        begin_drain(&lifecycle->next_stage);
    } else {
        lifecycle->drain_end_ns = 0;
    }
}

static void signalled(uv_poll_t *poll, int error, int events)
{
    struct lifecycle *lifecycle = CONTAINER_OF(poll, struct lifecycle, signals);
    struct signalfd_siginfo signal;

    while (read(lifecycle->signal_fd, &signal, sizeof signal) == sizeof signal) {
        if (signal.ssi_signo == SIGHUP)
            begin_reload(lifecycle);
        else
            stop(lifecycle);
    }
}

/* The signals stay blocked and are read from a descriptor. That works for PID 1 too, and a late one cannot
 * kill the daemon while it tidies up. */
status *lifecycle_run(struct server *server, int argc, char *const *argv)
{
    sigset_t set = handled_signals();
    SCOPED(close) int signal_fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    struct lifecycle lifecycle = { .server = server, .argc = argc, .argv = argv, .signal_fd = signal_fd };

    int error = signal_fd < 0 ? errno : -uv_poll_init(loop_uv(server->loop), &lifecycle.signals, signal_fd);
    if (error)
        return status_from_errno(error, "cannot watch for signals");
    uv_poll_start(&lifecycle.signals, UV_READABLE, signalled);
    offload_take_unmapping(server->offload);
    supervisor_init(&lifecycle.supervisor, server);
    server->registry.on_change = &lifecycle.supervisor.update;
    while (!lifecycle.has_stopped)
        uv_run(loop_uv(server->loop), UV_RUN_DEFAULT);
    server->registry.on_change = NULL;
    supervisor_fini(&lifecycle.supervisor);
    return NULL;
}
