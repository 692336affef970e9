#include "daemon/app/server.h"

#include "daemon/api/http/service.h"
#include "daemon/api/native/native.h"
#include "daemon/app/check.h"
#include "daemon/app/supervisor.h"
#include "daemon/app/trimmer.h"
#include "daemon/host/openmp.h"
#include "daemon/host/resources.h"
#include "daemon/models/registry.h"
#include "daemon/net/listeners.h"
#include "daemon/repository/repository.h"
#include "daemon/sched/scheduler.h"
#include "mem/pool.h"

#define MAX_POOLED_BYTES GIB

/* One line for all that is wrong with the thread settings, since they tend to come as a set. */
static void warn_about_threads(const struct thread_budget *budget)
{
    const char *complaints[] = { budget->complaint, openmp_spin_complaint(), openmp_binding_complaint() };
    SCOPED_FINI(text_fini) struct text line = { 0 };

    for (size_t i = 0; i < ARRAY_COUNT(complaints); i++)
        if (complaints[i] && *complaints[i])
            text_printf(&line, "%s%s", line.length ? "; " : "", complaints[i]);
    if (line.length)
        log_warning("%s", text_string(&line));
}

static status *start_engine(struct server *server)
{
    const struct config *config = server->config;
    struct host host = host_survey("", openmp_process_cpus());
    struct thread_budget threads = host_thread_budget(&host, config->threads);
    struct memory_budget memory = host_memory_budget(&host, config->memory_limit_bytes);

    log_info("inferd %s, oneDNN %s, %s; %d thread%s (from %s); memory limit %s (from %s)", INFERD_VERSION,
             engine_onednn_version(), engine_instruction_set(), threads.threads,
             threads.threads == 1 ? "" : "s", threads.source, bytes_text(memory.bytes).text, memory.source);
    server->threads = threads.threads;
    server->threads_source = threads.source;
    budget_set_limit(memory.bytes);
    pool_set_limit(MIN(memory.bytes / 8, MAX_POOLED_BYTES));

    /* The loop runs the briefest models itself. */
    openmp_thread_init(1);
    TRY(engine_new(&(struct engine_options){ .code_cache_entries = config->code_cache_entries },
                   &server->engine));
    TRY(scheduler_new(threads.threads, threads.threads, &server->scheduler));
    warn_about_threads(&threads);
    warn_of_default_precision(config);
    return offload_new(server->loop, server->scheduler, threads.threads, &server->offload);
}

static void limit_queues(struct server *server)
{
    const struct config *config = server->config;
    size_t max_bytes = config->max_queue_bytes ? config->max_queue_bytes : budget_stats().limit_bytes / 2;

    scheduler_set_limits(server->scheduler,
                         (struct scheduler_limits){ config->max_queue_requests, max_bytes });
}

status *server_resolve_admin_group(const struct config *config, gid_t *out_gid)
{
    *out_gid = NO_GROUP;
    if (config->admin_group)
        TRY_CONTEXT(group_resolve(config->admin_group, out_gid), "admin_group");
    return NULL;
}

DEFINE_SCOPED(struct server *, server_free)

status *server_new_take(struct config *config, struct server **out_server)
{
    SCOPED(config_free) struct config *owned_config = config;
    SCOPED(server_free) struct server *server = calloc(1, sizeof *server);

    TRY_ALLOC(server);
    server->config = TAKE(owned_config);
    server->started_ns = clock_now_ns();
    TRY(server_resolve_admin_group(config, &server->admin_group));
    TRY(loop_new(&server->loop));
    TRY(start_engine(server));
    limit_queues(server);
    TRY(trimmer_new(server, &server->trimmer));
    TRY(users_new(config, &server->users));
    TRY(registry_new(server, &server->registry));
    TRY(http_service_new(server, &server->http));
    TRY(connections_new(server, native_accept, http_accept, &server->connections));
    TRY(listeners_new(server, &server->listeners));
    TRY(repository_new(server, &server->repository));
    *out_server = TAKE(server);
    return NULL;
}

void server_configure_take(struct server *server, struct config *config, gid_t admin_group)
{
    SCOPED(config_free) struct config *previous = (struct config *)server->config;

    if (config->options.precision != previous->options.precision)
        warn_of_default_precision(config);
    server->config = config;
    server->admin_group = admin_group;
    log_set_level(config->log_level);
    users_configure(server->users, config);
    connections_review_rights(server->connections);
    limit_queues(server);
}

void server_update_status(struct server *server)
{
    if (server->supervisor)
        supervisor_update(server->supervisor);
}

bool server_is_at_rest(void *context)
{
    struct server *server = context;
    struct scheduler_stats jobs = scheduler_stats(server->scheduler);

    return connections_stats(server->connections).open == 0 && offload_is_idle(server->offload) &&
           jobs.queued + jobs.running + jobs.waiting_for_memory + jobs.unretired == 0;
}

static void end_all_work(struct server *server)
{
    listeners_free(TAKE(server->listeners));
    connections_abort(server->connections);
    if (server->repository)
        repository_stop(server->repository);
    loop_run_until(server->loop, server_is_at_rest, server);
    repository_free(TAKE(server->repository));
    registry_clear(server->registry);
    loop_run_until(server->loop, server_is_at_rest, server);
    connections_free(server->connections);
}

void server_free(struct server *server)
{
    if (server->connections)
        end_all_work(server);
    trimmer_free(server->trimmer);
    http_service_free(server->http);
    if (server->registry)
        registry_free(server->registry);
    if (server->users)
        users_free(server->users);
    /* The threads before the loop, whose doorbell one of them may still be ringing. */
    if (server->offload)
        offload_free(server->offload);
    if (server->scheduler)
        scheduler_free(server->scheduler);
    if (server->loop)
        loop_free(server->loop);
    engine_free(server->engine);
    config_free((struct config *)server->config);
    free(server);
}
