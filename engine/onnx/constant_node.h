#pragma once

#include "engine/onnx/scope.h"

/* The value of a Constant node, with a reference for the caller. */
status *onnx_constant_of_node(const struct scope *scope, const struct onnx_node *node,
                              struct constant **out_constant);
