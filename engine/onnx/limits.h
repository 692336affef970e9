/* What a model file may ask for. docs/developing/models.md lists these. */
#pragma once

#include "base/arithmetic.h"

enum {
    ONNX_MAX_NODES = 1000000,  /* In the file, and again once its functions are inlined. */
    ONNX_MAX_EDGES = 16000000, /* Inputs, outputs and attributes of all nodes, with functions inlined. */
    ONNX_MAX_GRAPH_DEPTH = 32,
    ONNX_MAX_FUNCTION_DEPTH = 32,
    ONNX_MAX_ATTRIBUTES = 256, /* Of one node or function. */
    ONNX_MAX_OPSETS = 256,
    ONNX_MAX_PORTS = 65536, /* The inputs of one graph, and its outputs. */
    ONNX_MAX_NAME_BYTES = 4096,
    ONNX_MAX_EXTERNAL_FILES = 4096,
};

/* Everything but the tensors' data: in the file, and again once it is decoded. */
#define ONNX_MAX_STRUCTURE_BYTES GIB
