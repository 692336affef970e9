/* The attribute stash_type, which names the type that a normalisation computes in. */
#pragma once

#include "engine/ir/op.h"

/* An operator's `expand`. For float64 it casts around the node. Any narrower float leaves the node as it is,
 * since nothing computes in less than float32. */
status *expand_stash_type(struct node *node);
