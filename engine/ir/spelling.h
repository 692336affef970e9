#pragma once

#include "base/text.h"
#include "engine/ir/graph.h"

/* Replaces the text with bytes that spell all that a pure node's results depend on: its operator, its
 * attributes, the content of constant inputs and the identity of others. False for a node that would take
 * long to spell. */
bool node_spell(const struct node *node, struct text *text);
