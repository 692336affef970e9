/* Readiness, and the model repository extension, whatever the transport. */
#pragma once

#include "daemon/api/api.h"

status *triton_check_ready(const struct api *api);

/* The reason can show paths and other models' names, so only a trusted peer gets it. */
status *triton_check_model_ready(const struct api *api, const struct peer *peer, bool is_trusted,
                                 const char *model, int64_t version);

struct triton_control {
    bool loads; /* Else it unloads. */
    const char *model;
    int64_t version;
    bool overrides_files;
    /* Called once after a start that succeeds, and never from within it. It owns `failure`. */
    void (*done)(void *context, status *failure);
    void *context;
};

/* A load or an unload in progress. It lasts until `done`. */
struct triton_change;

status *triton_change_start(const struct api *api, const struct peer *peer,
                            const struct triton_control *control, struct triton_change **out_change);

/* The client is gone. This calls `done`, and the load goes on. */
void triton_change_abandon(struct triton_change *change);

/* The extensions that are not served. */
status *triton_refuse_shared_memory(void);
status *triton_refuse_trace(void);
status *triton_refuse_logging(void);
