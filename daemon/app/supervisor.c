#include "daemon/app/supervisor.h"

#include "base/clock.h"
#include "daemon/models/registry.h"
#include "daemon/repository/repository.h"
#include "daemon/sched/scheduler.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <systemd/sd-daemon.h>

/* It runs on the loop, so a stuck loop misses its beats. A stuck worker has to be looked for. */
static void beat(struct timer *timer)
{
    struct supervisor *supervisor = CONTAINER_OF(timer, struct supervisor, heartbeat);
    int64_t step_ns = scheduler_stats(supervisor->server->scheduler).longest_step_ns;

    if (step_ns < supervisor->watchdog_ns)
        sd_notify(0, "WATCHDOG=1");
    else
        log_error("a worker has been inside one step for %.1f s; the watchdog is no longer fed",
                  (double)step_ns / 1e9);
    timer_start(supervisor->server->loop, timer, clock_now_ns() + supervisor->watchdog_ns / 4);
}

/* Anyone can read the status, so it counts only the public models. */
static void describe(const struct server *server, char *out, size_t capacity)
{
    size_t counts[MODEL_FAILED + 1] = { 0 };

    for (const struct model_entry *entry = NULL; (entry = registry_next(&server->registry, NULL, entry));)
        counts[model_entry_state(entry)]++;

    int bytes = snprintf(out, capacity, "%s %zu model%s",
                         server->state == SERVER_RUNNING ? "Serving" : "Stopping, with", counts[MODEL_READY],
                         counts[MODEL_READY] == 1 ? "" : "s");
    if (counts[MODEL_LOADING])
        bytes += snprintf(out + bytes, capacity - (size_t)bytes, ", %zu loading", counts[MODEL_LOADING]);
    if (counts[MODEL_FAILED])
        snprintf(out + bytes, capacity - (size_t)bytes, ", %zu failed", counts[MODEL_FAILED]);
}

static void update(struct task *task)
{
    struct supervisor *supervisor = CONTAINER_OF(task, struct supervisor, update);
    const struct server *server = supervisor->server;
    char line[sizeof supervisor->status];

    describe(server, line, sizeof line);
    if (strcmp(line, supervisor->status) != 0) {
        memcpy(supervisor->status, line, sizeof line);
        sd_notifyf(0, "STATUS=%s", line);
    }
    if (!supervisor->is_ready && server->state == SERVER_RUNNING &&
        repository_is_settled(server->repository)) {
        supervisor->is_ready = true;
        log_info("ready after %.2f s. %s", (double)(clock_now_ns() - server->stats.started_ns) / 1e9, line);
        sd_notify(0, "READY=1");
    }
}

void supervisor_init(struct supervisor *supervisor, struct server *server)
{
    uint64_t watchdog_us;

    *supervisor = (struct supervisor){ .server = server, .heartbeat.fire = beat, .update.run = update };
    if (sd_watchdog_enabled(0, &watchdog_us) > 0) {
        supervisor->watchdog_ns = (int64_t)MIN(watchdog_us, INT64_MAX / 2 / NS_PER_US) * NS_PER_US;
        beat(&supervisor->heartbeat);
    }
    loop_defer(supervisor->server->loop, &supervisor->update);
}

void supervisor_fini(struct supervisor *supervisor)
{
    timer_stop(&supervisor->heartbeat);
    task_cancel(&supervisor->update);
}

void supervisor_begin_reload(const struct supervisor *supervisor)
{
    if (supervisor->is_ready)
        sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRId64, clock_now_ns() / NS_PER_US);
}

void supervisor_end_reload(const struct supervisor *supervisor)
{
    if (supervisor->is_ready)
        sd_notify(0, "READY=1");
}

void supervisor_begin_stop(struct supervisor *supervisor)
{
    supervisor->is_ready = false;
    sd_notify(0, "STOPPING=1");
    loop_defer(supervisor->server->loop, &supervisor->update);
}
