/* The keys and values of a decoder, which a run holds for its CachedAttention steps. Their memory is found at
 * the first of those steps, where the lengths are known. */
#pragma once

#include "engine/exec/model.h"
#include "engine/ops/attention/cached.h"

struct run_caches;

/* Lists the caches of a model whose graph is finished. */
status *caches_list(struct model *model);

/* For a model with caches. It takes them out of run->wanted, so that no plan delivers them. */
status *caches_new(struct run *run, const struct run_options *options);
void caches_free(struct run_caches *caches);

/* Whether the run is at a step that needs caches_open() first. */
bool caches_are_due(const struct run *run);

/* After a failure it may be called again. */
status *caches_open(struct run *run);

/* Completes the call of a CachedAttention step. */
status *caches_bind(struct run *run, struct op_call *call);
