#pragma once

#include "engine/ir/graph.h"

/* Whether a Softmax node works along the last axis alone of an input of this rank. */
bool softmax_is_along_last_axis(const struct node *node, int rank);
