/* Cast and Equal on strings, which no element-wise program can do. Each is the `stand_in` of that operator,
 * whose params it reads. */
#pragma once

#include "engine/ir/op.h"

const struct op *cast_for_strings(const struct op_call *call);
const struct op *equal_for_strings(const struct op_call *call);
