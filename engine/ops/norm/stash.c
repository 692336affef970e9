#include "engine/ops/norm/stash.h"

#include "engine/ops/formula.h"

#include <inttypes.h>

status *expand_stash_type(struct node *node)
{
    int64_t stash_type = node_int(node, "stash_type", DTYPE_F32);

    if (stash_type == DTYPE_F32 || stash_type == DTYPE_F16 || stash_type == DTYPE_BF16)
        return NULL;
    if (stash_type != DTYPE_F64)
        return UNSUPPORTED("stash_type is %" PRId64 ", expected a type of float", stash_type);

    struct builder builder = builder_at(node);
    struct value *inputs[3] = { 0 };

    for (size_t index = 0; index < ARRAY_COUNT(inputs); index++) {
        if (node_input(node, index))
            inputs[index] = build_cast(&builder, node->inputs[index], DTYPE_F64);
    }

    struct value *wide = build_node(&builder, node->kind, inputs, node->input_count, node->output_count);
    struct value *mean = build_output(&builder, 1);
    struct value *inverse_deviation = build_output(&builder, 2);

    build_inherit_attributes(&builder);
    /* Inputs of float64 are computed in it anyway, and this ends the expansion. */
    build_set_int(&builder, "stash_type", DTYPE_F32);
    return BUILD_REPLACE(&builder, BUILD(&builder, "CastLike", wide, node->inputs[1]), mean,
                         inverse_deviation);
}
