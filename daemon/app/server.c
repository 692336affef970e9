#include "daemon/app/server.h"

#include "base/version.h"
#include "daemon/api/kserve/routes.h"
#include "daemon/api/native/native.h"
#include "daemon/api/text/routes.h"
#include "daemon/app/check.h"
#include "daemon/app/relief.h"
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

    log_info("inferd %s, oneDNN %s, %s; %d thread%s (from %s); memory limit %s (from %s)", release_version,
             engine_onednn_version(), engine_instruction_set(), threads.threads,
             threads.threads == 1 ? "" : "s", threads.source, bytes_text(memory.bytes).text, memory.source);
    server->stats.threads = threads.threads;
    server->stats.threads_source = threads.source;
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

static status *start_models(struct server *server)
{
    server->access.config = server->config;
    server->registry = (struct registry){
        .config = server->config, .loop = server->loop, .offload = server->offload, .engine = server->engine
    };
    registry_init(&server->registry);
    server->calls = (struct calls){ .loop = server->loop,
                                    .scheduler = server->scheduler,
                                    .threads = server->stats.threads };
    TRY(trimmer_new(server, &server->trimmer));
    TRY(users_new(server->config, &server->access.users));
    return relief_new(server, &server->relief);
}

static status *start_request_log(struct server *server)
{
    int fd;

    TRY(request_log_open(server->config, &fd));
    return request_log_configure(&server->calls.log, server->config, fd);
}

static status *start_apis(struct server *server)
{
    static const struct route_table *const route_tables[] = { &kserve_routes, &openai_routes, &cohere_routes,
                                                              &tei_routes, NULL };
    const struct protocol_handler handlers[PROTOCOL_COUNT] = {
        [PROTOCOL_NATIVE] = { native_accept, &server->api },
        [PROTOCOL_HTTP] = { http_accept, &server->http },
        [PROTOCOL_GRPC] = { grpc_accept, &server->grpc },
    };

    server->api = (struct api){
        .config = server->config,
        .loop = server->loop,
        .offload = server->offload,
        .registry = &server->registry,
        .calls = &server->calls,
        .stats = &server->stats,
    };
    server->http = (struct http_service){ .api = &server->api, .tables = route_tables };
    grpc_service_init(&server->grpc, &server->api);
    TRY(connections_new(server->config, &server->access, server->loop, handlers, &server->connections));
    server->stats.registry = &server->registry;
    server->stats.users = server->access.users;
    server->stats.calls = &server->calls;
    server->stats.connections = server->connections;
    server->stats.http_replies = server->http.replies;
    server->stats.grpc_calls = server->grpc.calls;
    return listeners_new(server->config, server->loop, server->connections, &server->listeners);
}

static status *start_repository(struct server *server)
{
    struct repository_env env = {
        .config = server->config,
        .access = &server->access,
        .loop = server->loop,
        .offload = server->offload,
        .registry = &server->registry,
        .calls = &server->calls,
    };

    TRY(repository_new(&env, &server->repository));
    server->api.repository = server->repository;
    return NULL;
}

DEFINE_SCOPED(struct server *, server_free)

status *server_new_take(struct config *config, struct server **out_server)
{
    SCOPED(config_free) struct config *owned_config = config;
    SCOPED(server_free) struct server *server = calloc(1, sizeof *server);

    TRY_ALLOC(server);
    server->config = TAKE(owned_config);
    server->stats.started_ns = clock_now_ns();
    TRY(server_resolve_admin_group(config, &server->access.admin_group));
    TRY(loop_new(&server->loop));
    TRY(start_engine(server));
    limit_queues(server);
    TRY(start_models(server));
    TRY(start_request_log(server));
    TRY(start_apis(server));
    TRY(start_repository(server));
    *out_server = TAKE(server);
    return NULL;
}

void server_configure_take(struct server *server, struct config *config, gid_t admin_group)
{
    SCOPED(config_free) struct config *discarded = config;
    struct config previous = *server->config;

    if (config->options.precision != previous.options.precision)
        warn_of_default_precision(config);
    /* In place, so that the parts' pointers to it stay good. */
    *server->config = *config;
    *discarded = previous;
    server->access.admin_group = admin_group;
    log_set_level(server->config->log_level);
    users_configure(server->access.users, server->config);
    connections_review_rights(server->connections);
    limit_queues(server);
}

bool server_is_at_rest(void *context)
{
    struct server *server = context;
    struct scheduler_stats jobs = scheduler_stats(server->scheduler);

    return connections_stats(server->connections).open == 0 && offload_is_idle(server->offload) &&
           server->calls.active == 0 &&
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
    registry_clear(&server->registry);
    loop_run_until(server->loop, server_is_at_rest, server);
    relief_free(TAKE(server->relief));
    connections_free(server->connections);
}

void server_free(struct server *server)
{
    if (server->connections)
        end_all_work(server);
    relief_free(server->relief);
    trimmer_free(server->trimmer);
    request_log_fini(&server->calls.log);
    registry_fini(&server->registry);
    if (server->access.users)
        users_free(server->access.users);
    /* The threads before the loop, which one of them may still be waking. */
    if (server->offload)
        offload_free(server->offload);
    if (server->scheduler)
        scheduler_free(server->scheduler);
    if (server->loop)
        loop_free(server->loop);
    engine_free(server->engine);
    config_free(server->config);
    free(server);
}
