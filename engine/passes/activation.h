#pragma once

#include "engine/core/activation.h"
#include "engine/ir/graph.h"

/* Whether `node`, which may be NULL, applies an activation with constant parameters to its first input. */
bool activation_of_node(const struct node *node, struct activation *out_activation);
