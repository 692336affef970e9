#include "daemon/api/triton/control.h"

#include <string.h>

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

bool triton_parameter_overrides_files(const char *key)
{
    return strcmp(key, "config") == 0 || strncmp(key, "file:", 5) == 0;
}

status *triton_control_start(const struct api *api, const struct peer *peer,
                             const struct triton_control *control, struct repository_wait *wait)
{
    TRY(peer_require_admin(peer, control->loads ? "load models" : "unload models"));
    REQUIRE(control->version == MODEL_VERSION_LATEST,
            "a model is loaded and unloaded whole; version_policy selects its versions");
    if (control->overrides_files)
        return UNSUPPORTED("a config or files in the request are not supported; only what lies under "
                           "--models can be loaded");
    if (control->loads)
        repository_load(api->repository, control->model, wait);
    else
        repository_unload(api->repository, control->model, wait);
    return NULL;
}
