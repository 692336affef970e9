/* A depthwise layer does too little arithmetic to repay staging, so oneDNN's convolution reads and writes it
 * in place, a band of whole rows at a time. Those primitives depend on the width of the image, but take only
 * a tenth of a millisecond each to compile. A unit is a band. */
#pragma once

#include "engine/dnnl/convolution.h"
#include "engine/methods/conv.h"

/* `tile` is the one that the weights are packed for, with all the groups. Leaves plan->detail NULL where the
 * layer or oneDNN does not allow bands. */
status *bands_plan(struct method_plan *plan, const struct convolution *tile, const struct op_env *env,
                   struct arena *arena);

status *bands_run(const struct method_job *job, struct unit_range range);
