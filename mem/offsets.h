/* Lays blocks with known lifetimes out in one workspace, so that blocks alive at the same time never
 * overlap. It goes through time in order and gives each block the tightest hole, which keeps a network's
 * activations circling in the same few cache-warm places. */
#pragma once

#include "base/status.h"

struct lifetime {
    size_t bytes;
    size_t first_step; /* Alive from this step to `last_step`, both included. */
    size_t last_step;
    size_t offset_bytes; /* The result: a multiple of BUFFER_ALIGNMENT. */
};

/* `blocks` are in order of their first step, and all steps are below `step_count`. */
status *offsets_plan(struct lifetime *blocks, size_t count, size_t step_count, size_t *out_total_bytes);
