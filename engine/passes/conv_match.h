/* What the passes about convolutions share. */
#pragma once

#include "engine/ir/builder.h"
#include "engine/ops/conv/layer.h"

/* The node that makes this input of `node`, if nothing else reads it. Both may be NULL. */
static inline struct node *sole_producer(const struct node *node, size_t input)
{
    const struct value *value = node_input(node, input);

    return value && value_sole_consumer(value) == node ? value->producer : NULL;
}

/* Whether all its inputs but the first are constant or omitted. */
bool conv_is_constant(const struct node *node);

/* A Conv or ConvTranspose with constant f32 weights that are not empty, and no bias or a constant one. */
bool conv_is_plain(const struct node *node);

status *conv_set_constant(struct node *conv, enum conv_input index, struct constant *constant);

/* Removes `node`, whose work its input's producer now does. */
status *conv_absorb(struct node *conv, struct node *node);
