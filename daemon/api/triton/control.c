#include "daemon/api/triton/control.h"

struct triton_change {
    struct repository_wait wait;
    void (*done)(void *context, status *failure); /* NULL once it is abandoned. */
    void *context;
};

static status *check_staying(const struct api *api)
{
    return api->is_stopping ? status_new(STATUS_UNAVAILABLE, "the daemon is draining") : NULL;
}

status *triton_check_ready(const struct api *api)
{
    TRY(check_staying(api));
    return repository_check_ready(api->repository);
}

status *triton_check_model_ready(const struct api *api, const struct peer *peer, bool is_trusted,
                                 const char *model, int64_t version)
{
    struct model_entry *entry = NULL;
    status *failure = check_staying(api) ?: registry_find(api->registry, peer, model, version, &entry);

    if (!failure)
        failure = model_entry_check_ready(entry);
    if (!failure || is_trusted)
        return failure;
    status_free(failure);
    return status_new(STATUS_UNAVAILABLE, "the model is not ready");
}

static void changed(struct repository_wait *wait, status *failure)
{
    SCOPED(free) struct triton_change *change = CONTAINER_OF(wait, struct triton_change, wait);

    if (change->done)
        change->done(change->context, failure);
    else
        status_free(failure);
}

status *triton_change_start(const struct api *api, const struct peer *peer,
                            const struct triton_control *control, struct triton_change **out_change)
{
    struct triton_change *change;

    TRY(peer_require_admin(peer, control->loads ? "load models" : "unload models"));
    REQUIRE(control->version == MODEL_VERSION_LATEST,
            "a model is loaded and unloaded whole; version_policy selects its versions");
    if (control->overrides_files)
        return UNSUPPORTED("a config or files in the request are not supported; only what lies under "
                           "--models can be loaded");
    TRY_ALLOC(change = malloc(sizeof *change));
    *change = (struct triton_change){ { changed }, control->done, control->context };
    *out_change = change;
    if (control->loads)
        repository_load(api->repository, control->model, &change->wait);
    else
        repository_unload(api->repository, control->model, &change->wait);
    return NULL;
}

void triton_change_abandon(struct triton_change *change)
{
    TAKE(change->done)(change->context, status_new(STATUS_CANCELLED, "the client is gone"));
}

status *triton_refuse_shared_memory(void)
{
    return UNSUPPORTED(
        "the shared-memory extensions are not supported; the native client shares memory by itself");
}

status *triton_refuse_trace(void)
{
    return UNSUPPORTED("the trace extension is not supported; see inferctl explain --profile");
}

status *triton_refuse_logging(void)
{
    return UNSUPPORTED("the logging extension is not supported; set log_level and send SIGHUP");
}
