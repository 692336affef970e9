/* For operators whose whole step is one strided copy from their first input to their first output. */
#pragma once

#include "engine/ir/op.h"

/* `to` and `from` describe the two in whatever shape makes it a plain copy. */
status *op_lower_as_copy(struct op_call *call, const struct tensor *to, const struct tensor *from);
status *op_run_as_copy(const struct op_call *call, const struct op_work *work);
