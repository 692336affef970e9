#include "daemon/repository/repository.h"

#include "base/clock.h"
#include "base/hash.h"
#include "daemon/repository/repo_model.h"
#include "daemon/repository/scan.h"
#include "daemon/repository/unknown_names.h"

#include <string.h>

/* Changes come in bursts, which one scan should see whole. */
#define SCAN_DELAY_NS (50 * NS_PER_MS)
#define MISSING_GRACE_NS NS_PER_S

struct repository {
    struct repository_env env;
    struct listing listing;
    struct list repo_models;
    struct table repo_models_by_name;
    struct watcher *watcher; /* NULL where inotify cannot be had. */
    bool is_settled;
    bool is_stopped;

    struct scan scan;
    struct work_item work;
    status *scan_failure;
    bool is_scanning;
    bool scan_is_due;    /* Once the one in progress has ended. */
    bool reload_is_due;  /* The next scan answers SIGHUP... */
    bool scan_is_reload; /* ...or this one does. */
    struct timer scan_timer;
    struct list waits_for_next_scan;
    struct list waits_for_this_scan;
};

static void deliver(struct task *task)
{
    struct repository_wait *wait = CONTAINER_OF(task, struct repository_wait, task);

    wait->done(wait, TAKE(wait->failure));
}

static void end_wait(struct repository *repository, struct repository_wait *wait, status *failure)
{
    list_remove(&wait->link);
    wait->failure = status_context(failure, "model \"%s\"", wait->name);
    loop_defer(repository->env.loop, &wait->task);
}

static void end_waits(struct repository *repository, struct list *waits, const status *failure)
{
    LIST_FOR_EACH_SAFE(struct repository_wait, wait, waits, link)
        end_wait(repository, wait, failure ? status_clone(failure) : NULL);
}

static bool has_name(const void *repo_model, const void *name)
{
    return strcmp(((const struct repo_model *)repo_model)->name, name) == 0;
}

static struct repo_model *find_repo_model(const struct repository *repository, const char *name)
{
    return table_find(&repository->repo_models_by_name, hash_string(name), has_name, name);
}

static status *not_listed(const struct repository *repository, const char *name)
{
    return status_new(STATUS_NOT_FOUND, "there is no such model under --models%s",
                      nearest_listed_name(&repository->listing, name).text);
}

static void schedule_scan(struct repository *repository, int64_t delay_ns)
{
    int64_t due_ns = clock_now_ns() + delay_ns;

    if (!repository->is_stopped &&
        (!timer_is_active(&repository->scan_timer) || due_ns < repository->scan_timer.due_ns))
        timer_start(repository->env.loop, &repository->scan_timer, due_ns);
}

static void files_changed(void *context)
{
    struct repository *repository = context;

    if (repository->env.config->watch)
        schedule_scan(repository, SCAN_DELAY_NS);
}

/* May free the model. */
static void arrange(struct repository *repository, struct repo_model *repo_model, int64_t grace_ns)
{
    if (repo_model_arrange(repo_model, grace_ns))
        schedule_scan(repository, grace_ns / 2);
    if (repo_model_is_loading(repo_model))
        return;
    repo_model_end_request(repo_model);
    if (repo_model->listed) {
        end_waits(repository, &repo_model->waits, repo_model_failure(repo_model));
        return;
    }
    LIST_FOR_EACH_SAFE(struct repository_wait, wait, &repo_model->waits, link)
        end_wait(repository, wait, not_listed(repository, wait->name));
    if (list_is_empty(&repo_model->slots)) {
        table_remove(&repository->repo_models_by_name, hash_string(repo_model->name), repo_model);
        repo_model_free(repo_model);
    }
}

static void update_settled(struct repository *repository)
{
    if (repository->is_settled)
        return;
    LIST_FOR_EACH(struct repo_model, repo_model, &repository->repo_models, link)
        if (repo_model_is_loading(repo_model))
            return;
    repository->is_settled = true;
}

static void repo_model_changed(struct repo_model *repo_model)
{
    struct repository *repository = repo_model->context;

    arrange(repository, repo_model, MISSING_GRACE_NS);
    update_settled(repository);
    /* Only now is it known which files to watch, and they may have changed during the load. */
    files_changed(repository);
}

static status *add_new_repo_models(struct repository *repository)
{
    for (const struct listed_model *model = repository->listing.models; model; model = model->next) {
        struct repo_model *repo_model;

        if (find_repo_model(repository, model->name))
            continue;
        TRY(repo_model_new(&repository->env, model->name, repo_model_changed, &repo_model));
        repo_model->context = repository;
        status *failure =
            table_insert(&repository->repo_models_by_name, hash_string(repo_model->name), repo_model);

        if (failure) {
            repo_model_free(repo_model);
            return failure;
        }
        list_append(&repository->repo_models, &repo_model->link);
    }
    return NULL;
}

static void request_awaited_loads(struct repository *repository)
{
    LIST_FOR_EACH_SAFE(struct repository_wait, wait, &repository->waits_for_this_scan, link) {
        struct repo_model *repo_model = find_repo_model(repository, wait->name);

        if (!repo_model) {
            end_wait(repository, wait, not_listed(repository, wait->name));
            continue;
        }
        list_remove(&wait->link);
        list_append(&repo_model->waits, &wait->link);
        repo_model_request(repo_model);
    }
}

static status *adopt_scan(struct repository *repository)
{
    struct listing previous = repository->listing;

    listing_log_news(&repository->scan.listing, &previous);
    repository->listing = repository->scan.listing;
    repository->scan.listing = previous;
    scan_fini(&repository->scan);
    if (repository->scan_is_reload)
        warn_of_unknown_names(repository->env.config, &repository->listing);

    status *failure = add_new_repo_models(repository);

    request_awaited_loads(repository);
    LIST_FOR_EACH_SAFE(struct repo_model, repo_model, &repository->repo_models, link) {
        repo_model->listed = listing_find(&repository->listing, repo_model->name);
        if (repository->scan_is_reload)
            repo_model_retry(repo_model);
        arrange(repository, repo_model, repository->scan_is_reload ? 0 : MISSING_GRACE_NS);
    }
    update_settled(repository);
    return failure;
}

static status *prepare_scan(struct repository *repository)
{
    const struct config *config = repository->env.config;

    repository->scan.watches.fd = config->watch ? watcher_fd(repository->watcher) : -1;
    watcher_begin_scan(repository->watcher);
    TRY(scan_set_paths(&repository->scan, config));
    LIST_FOR_EACH(struct repo_model, repo_model, &repository->repo_models, link)
        LIST_FOR_EACH(struct slot, slot, &repo_model->slots, link)
            if (slot->files)
                TRY(scan_add_files(&repository->scan, slot->files));
    return NULL;
}

static void run_scan(struct work_item *work)
{
    struct repository *repository = CONTAINER_OF(work, struct repository, work);

    if (!repository->scan_failure)
        repository->scan_failure = scan_run(&repository->scan, false);
}

static void open_watcher(struct repository *repository)
{
    const struct config *config = repository->env.config;

    if (repository->watcher || !config->watch || config->models.count == 0)
        return;

    SCOPED(status_free)
    status *failure = watcher_new(repository->env.loop, files_changed, repository, &repository->watcher);

    if (failure)
        log_warning("changes to the models will be noticed only on SIGHUP: %s", status_message(failure));
}

static void start_scan(struct timer *timer)
{
    struct repository *repository = CONTAINER_OF(timer, struct repository, scan_timer);

    repository->scan_is_due = repository->is_scanning;
    if (repository->is_scanning)
        return;
    LIST_FOR_EACH_SAFE(struct repository_wait, wait, &repository->waits_for_next_scan, link) {
        list_remove(&wait->link);
        list_append(&repository->waits_for_this_scan, &wait->link);
    }
    repository->is_scanning = true;
    repository->scan_is_reload = repository->reload_is_due;
    repository->reload_is_due = false;
    if (repository->scan_is_reload)
        open_watcher(repository);
    repository->scan_failure = prepare_scan(repository);
    offload_submit(repository->env.offload, OFFLOAD_QUICK, &repository->work);
}

static void scan_ended(struct work_item *work)
{
    struct repository *repository = CONTAINER_OF(work, struct repository, work);
    SCOPED(status_free) status *failure = TAKE(repository->scan_failure);

    repository->is_scanning = false;
    if (repository->is_stopped) {
        scan_fini(&repository->scan);
        watcher_free(TAKE(repository->watcher));
        return;
    }
    watcher_end_scan(repository->watcher, &repository->scan.watches);
    if (failure)
        scan_fini(&repository->scan);
    else
        failure = adopt_scan(repository);
    if (failure) {
        log_warning("cannot scan the models: %s", status_message(failure));
        end_waits(repository, &repository->waits_for_this_scan, failure);
        repository->reload_is_due |= repository->scan_is_reload;
        schedule_scan(repository, 5 * NS_PER_S);
    }
    if (repository->scan_is_due)
        schedule_scan(repository, 0);
}

static status *scan_first(struct repository *repository)
{
    open_watcher(repository);
    TRY(prepare_scan(repository));
    TRY(scan_run(&repository->scan, true));
    watcher_end_scan(repository->watcher, &repository->scan.watches);
    if (repository->scan.paths.count > 0 && !repository->scan.listing.models)
        log_warning(
            "found no model under --models; looked for NAME.onnx, NAME/model.onnx, NAME/onnx/model.onnx "
            "and NAME/VERSION/model.onnx");
    warn_of_unknown_names(repository->env.config, &repository->scan.listing);
    return adopt_scan(repository);
}

status *repository_new(const struct repository_env *env, struct repository **out_repository)
{
    struct repository *repository;

    TRY_ALLOC(repository = calloc(1, sizeof *repository));
    repository->env = *env;
    repository->work = (struct work_item){ .run = run_scan, .done = scan_ended };
    repository->scan_timer.fire = start_scan;
    list_init(&repository->repo_models);
    list_init(&repository->waits_for_next_scan);
    list_init(&repository->waits_for_this_scan);

    status *failure = scan_first(repository);

    if (failure) {
        repository_stop(repository);
        repository_free(repository);
        return failure;
    }
    *out_repository = repository;
    return NULL;
}

void repository_rescan(struct repository *repository)
{
    repository->reload_is_due = true;
    schedule_scan(repository, 0);
}

bool repository_is_settled(const struct repository *repository)
{
    return repository->is_settled;
}

static bool is_out_of_service(const struct repository *repository, const struct repo_model *repo_model)
{
    for (const struct model_entry *entry =
             registry_versions(repository->env.registry, NULL, repo_model->name);
         entry; entry = entry->next_version)
        if (model_entry_is_available(entry))
            return false;
    return repo_model_failure(repo_model);
}

status *repository_check_ready(const struct repository *repository)
{
    if (!repository->is_settled)
        return status_new(STATUS_UNAVAILABLE, "the daemon is still loading its models");
    if (repository->env.config->strict_readiness)
        LIST_FOR_EACH(struct repo_model, repo_model, &repository->repo_models, link)
            if (is_out_of_service(repository, repo_model))
                return status_new(STATUS_UNAVAILABLE,
                                  "a model has failed to load, and no version of it serves "
                                  "(strict_readiness); inferctl list says why");
    return NULL;
}

static status *stopping(void)
{
    return status_new(STATUS_UNAVAILABLE, "the daemon is stopping");
}

void repository_stop(struct repository *repository)
{
    SCOPED(status_free) status *failure = stopping();

    repository->is_stopped = true;
    timer_stop(&repository->scan_timer);
    if (!repository->is_scanning)
        watcher_free(TAKE(repository->watcher));
    end_waits(repository, &repository->waits_for_next_scan, failure);
    end_waits(repository, &repository->waits_for_this_scan, failure);
    LIST_FOR_EACH_SAFE(struct repo_model, repo_model, &repository->repo_models, link) {
        end_waits(repository, &repo_model->waits, failure);
        repo_model_free(repo_model);
    }
    table_fini(&repository->repo_models_by_name);
}

void repository_free(struct repository *repository)
{
    if (!repository)
        return;
    scan_fini(&repository->scan);
    listing_fini(&repository->listing);
    free(repository);
}

/* False if the wait has ended already. */
static bool begin_wait(struct repository *repository, const char *name, struct repository_wait *wait)
{
    snprintf(wait->name, sizeof wait->name, "%s", name);
    wait->task = (struct task){ .run = deliver };
    list_init(&wait->link);
    if (repository->is_stopped)
        end_wait(repository, wait, stopping());
    else if (strlen(name) >= sizeof wait->name)
        end_wait(repository, wait, not_listed(repository, name));
    else
        return true;
    return false;
}

void repository_load(struct repository *repository, const char *name, struct repository_wait *wait)
{
    if (!begin_wait(repository, name, wait))
        return;
    list_append(&repository->waits_for_next_scan, &wait->link);
    schedule_scan(repository, 0);
}

void repository_unload(struct repository *repository, const char *name, struct repository_wait *wait)
{
    if (!begin_wait(repository, name, wait))
        return;

    SCOPED(status_free)
    status *overtaken = status_new(STATUS_UNAVAILABLE, "it was unloaded while it was loading");
    struct repo_model *repo_model = find_repo_model(repository, name);

    if (!repo_model) {
        end_wait(repository, wait, not_listed(repository, name));
        return;
    }
    end_waits(repository, &repo_model->waits, overtaken);
    repo_model_unload(repo_model, &wait->task);
    arrange(repository, repo_model, MISSING_GRACE_NS);
    update_settled(repository);
}
