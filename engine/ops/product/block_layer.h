/* BlockDense and BlockGather: a Dense and a Gather whose weights stay in blocks of a few bits. Both have the
 * attributes `K`, `N`, `bits` and `block_size`, and the constants of enum dense_input, laid out as
 * MatMulNBits has them and already checked. An embedding and a product of the same constants share one packed
 * copy. */
#pragma once

#include "engine/ops/product/dense.h"

/* The `prepare` of both, for params that are a struct dense_layer. */
status *block_layer_prepare(struct node *node, const struct op_env *env);
