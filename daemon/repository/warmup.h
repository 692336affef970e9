/* Runs a model on zeroes before it is published, so that no caller waits for its plans and kernels. It uses
 * the config's shapes; without those, a replacement is warmed at the shapes of its predecessor's last
 * request. */
#pragma once

#include "daemon/request.h"

/* In the caller's storage. Start from zeroes. */
struct warmup {
    const char *name;
    struct served_model *served;
    struct request request;
    size_t runs;
    bool is_cancelled;
    void (*done)(struct warmup *warmup);
};

/* Borrows `name` and `served` until `done`, which it may call before it returns. A run that fails is only
 * logged, since zeroes are not valid input to every model. */
void warmup_start(struct warmup *warmup, const char *name, struct served_model *served,
                  void (*done)(struct warmup *warmup));

/* Harmless before the start. */
void warmup_cancel(struct warmup *warmup);
