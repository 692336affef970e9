/* The machinery under the Reduce operators, ArgMax and ArgMin. The input is read as [outer, size, inner] in
 * its own order in memory, a tile at a time. An axis too long for one tile leaves a partial result for each
 * piece, and a further phase folds those. So the result does not depend on the number of threads. */
#pragma once

#include "engine/kernels/reduce/fold.h"
#include "engine/ops/arguments.h"

/* What happens to each finished fold. */
enum reduce_ending {
    REDUCE_AS_IS,
    REDUCE_MEAN,
    REDUCE_ROOT,
    REDUCE_LOG,
    REDUCE_FIRST_INDEX, /* These two take one axis. */
    REDUCE_LAST_INDEX,
};

struct reduce_request {
    enum fold_function fold;
    enum reduce_ending ending;
    uint32_t axes; /* A bit for each. */
    bool keeps_axes;
};

struct shape reduced_shape(const struct shape *shape, const struct reduce_request *request);

/* From the first input, which may be strided and bf16, to the first output. */
status *reduction_lower(struct op_call *call, const struct reduce_request *request);
status *reduction_run(const struct op_call *call, const struct op_work *work);
