/* The limits of an ElementwiseChain: a node whose parts are element-wise, and run as one program. Its inputs
 * are all that they read from outside, constants included. */
#pragma once

#include "engine/ops/elementwise/elementwise.h"

/* Half the steps, since a part may need conversions too. */
enum {
    CHAIN_MAX_PARTS = MAP_PROGRAM_MAX_STEPS / 2,
    CHAIN_MAX_INPUTS = MAP_PROGRAM_MAX_INPUTS,
};

static inline bool node_can_chain(const struct node *node)
{
    return node_is_elementwise(node) && !node->op->shape_inputs &&
           !((const struct element_params *)node->params)->has_axis;
}

/* An element-wise node or a chain, whose inputs all broadcast as NumPy's do. */
static inline bool node_maps_elements(const struct node *node)
{
    return node_can_chain(node) || node_is(node, "ElementwiseChain");
}
