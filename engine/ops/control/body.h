/* The subgraphs of an operator, as its `parse` sees them. */
#pragma once

#include "engine/ir/op.h"

struct body {
    size_t subgraph;    /* An index into node->subgraphs. */
    size_t input_count; /* Without the captures. */
    size_t output_count;
};

/* Finds the subgraph in the attribute `name`, which must take `input_count` inputs. */
status *body_find(const struct node *node, const char *name, size_t input_count, struct body *out_body);

/* The body has `extra` outputs that are not the node's. The node may leave its last ones out. */
status *body_require_outputs(const struct node *node, const struct body *body, size_t extra);
