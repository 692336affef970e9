/* Runs a range of an operator's units, on as many threads as it is worth. */
#pragma once

#include "engine/ir/op.h"

/* Grows on demand, from the pool. Zeroed storage is empty. */
struct op_scratch {
    struct buffer *for_threads;
};

void op_scratch_fini(struct op_scratch *scratch);

/* The width for work that takes `cost_ns` on one core, when `width` threads are on offer. */
int work_width(int width, double cost_ns);

/* `work` has everything but its scratch. */
status *work_run(const struct op *op, const struct op_call *call, const struct op_work *work);
