/* A model as KServe clients see it, whatever their transport: its config.pbtxt, completed from the model and
 * checked against it as Triton's ONNX Runtime backend does, and its labels. Native clients see the model's
 * own ports. */
#pragma once

#include "engine/engine.h"
#include "proto/triton/config.h"

struct signature_tensor {
    size_t model_index;          /* Among the model's inputs, or its outputs. */
    struct triton_tensor config; /* With its type and dims, whether or not the file gave them. */
    bool states_dims;            /* The file gave them, so they bind requests. */
    /* Dims cannot be empty, so clients see dimensions of 1 after a scalar or a bare batch, which has
     * `unpadded_rank`. */
    bool is_padded;
    int unpadded_rank;

    /* Of an output. See signature_labels.h. */
    int64_t declared_classes; /* -1 if only a result can tell. */
    int64_t seen_classes;     /* In the latest result that was classified, or -1. The loop's. */
    bool has_warned;
};

/* In the order that clients see. */
struct signature_tensors {
    struct port *ports; /* Their shapes include the batch dimension. */
    struct signature_tensor *items;
    size_t count;
};

struct signature {
    /* The loader's to fill, before signature_complete(). Zeroes stand for no files. */
    struct triton_config config;
    struct label_file labels; /* For a config that lists no outputs. In the config's arena. */

    int64_t max_batch_size; /* 0 unless the first dimension is the batch. */
    struct signature_tensors inputs;
    struct signature_tensors outputs;
};

status *signature_new(struct signature **out_signature);
void signature_free(struct signature *signature);
DEFINE_SCOPED(struct signature *, signature_free)

/* Fails, with both values, where the config contradicts the model. It keeps nothing of `info`. */
status *signature_complete(struct signature *signature, const struct model_info *info);

/* Turn the shape of the tensor at `index` from the client's into the model's, and back. */
status *signature_reshape_input(const struct signature *signature, size_t index, struct shape *shape);
status *signature_reshape_output(const struct signature *signature, size_t index, struct shape *shape);
