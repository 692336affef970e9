/* What the passes that make Dense nodes have in common. */
#pragma once

#include "engine/ops/product/dense.h"

enum {
    DENSE_MAX_MATCHED = 12
};

struct dense_match {
    struct value *inputs[DENSE_INPUT_COUNT];
    struct node *nodes[DENSE_MAX_MATCHED]; /* The product first; the last makes the result. */
    size_t node_count;
};

/* Whether it is a constant matrix that is worth packing, of f32 or else of bytes. */
bool dense_takes_weights(const struct value *weights, bool quantized);

/* Whether it is a constant of this type with one element, or with one for each column of `weights` along
 * its last axis. */
bool dense_takes_vector(const struct value *vector, enum dtype dtype, const struct value *weights);

static inline struct value *dense_match_result(const struct dense_match *match)
{
    return match->nodes[match->node_count - 1]->outputs[0];
}

/* Extends a match that gives f32 over a bias and an activation, and puts a Dense node in its place. The
 * matched nodes are left without readers. */
status *dense_match_replace(struct dense_match *match);
