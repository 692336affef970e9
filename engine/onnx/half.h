/* The engine computes in f32 where a model says f16 or bf16. Its tensors are widened as they are lowered;
 * these functions see to the nodes that name such a type. */
#pragma once

#include "engine/onnx/file.h"

/* Whether most of the weights are 16-bit floats. In such a model a Cast to one is the converter's plumbing,
 * and not a wish for its rounding. */
bool half_is_most_of(const struct onnx_file *file);

/* Sets `was_half`, so that a pass can recognise a formula whose constants have lost digits. */
status *half_mark_scalars(const struct onnx_file *file);

/* Appends a Cast. */
status *half_add_cast(struct graph *graph, struct value *value, enum dtype dtype, struct value **out_value);

/* Appends the Cast that widens a model's input of type `dtype`. */
status *half_widen_input(struct graph *graph, enum dtype dtype, struct value **value);

/* Makes the node, which has just been appended with all its attributes, give f32 in place of those types. */
status *half_widen_node(struct node *node, bool keep_rounding);

/* Has each BitCast read what is behind a widening Cast of ours, since it needs the original 16 bits. */
status *half_expose_bits(struct graph *graph);
