/* The direct method a row at a time, for the bottleneck, which keeps the rows in a ring of its own. */
#pragma once

#include "engine/methods/conv.h"

/* Takes the place of the method's `plan`, for one group. It sets only the detail and the scratch. */
status *direct_plan_rows(struct method_plan *plan, struct arena *arena);

/* Computes a row of outputs, counted through the whole batch. job->finish is at that row. */
void direct_run_row(const struct method_job *job, int64_t row, void *scratch);
