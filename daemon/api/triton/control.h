/* Readiness, and the model repository extension, whatever the transport. */
#pragma once

#include "daemon/api/api.h"

status *triton_check_ready(const struct api *api);

/* The reason can show paths and other models' names, so only a trusted peer gets it. */
status *triton_check_model_ready(const struct api *api, const struct peer *peer, bool is_trusted,
                                 const char *model, int64_t version);

/* Whether a parameter of a load brings a config or a file of its own. */
bool triton_parameter_overrides_files(const char *key);

struct triton_control {
    bool loads; /* Else it unloads. */
    const char *model;
    int64_t version;
    bool overrides_files;
};

/* After a success, `wait->done` follows. */
status *triton_control_start(const struct api *api, const struct peer *peer,
                             const struct triton_control *control, struct repository_wait *wait);
