/* The direct method a row at a time, for the bottleneck, which keeps the rows in a ring of its own. */
#pragma once

#include "engine/ops/conv/conv.h"

/* Takes the place of the method's `lower`, for one group. It raises call->scratch_bytes to what it needs. */
status *direct_lower_rows(struct op_call *call, struct conv_plan *plan, enum element input);

/* Computes a row of outputs, counted through the whole batch. job->finish is at that row. */
void direct_run_row(const struct conv_job *job, int64_t row, void *scratch);
