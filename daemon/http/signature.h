/* A model as KServe clients see it: what the file declares, under what config.pbtxt says. Private to
 * daemon/http. */
#pragma once

#include "daemon/models/served_model.h"
#include "proto/triton_config.h"

/* Everything is borrowed from the model. */
struct signature {
    const struct model_info *info;
    const struct triton_config *config; /* Never NULL. */
    int64_t max_batch_size;             /* 0 unless the first dimension is the batch. */
};

struct signature signature_of(const struct served_model *served);

/* With the batch dimension. `configured` is the config's entry for the port, or NULL. */
struct shape signature_shape(const struct signature *signature, const struct port *port,
                             const struct triton_tensor *configured);

/* These apply the config's `reshape`, towards the model and back. */
status *signature_reshape_input(const struct signature *signature, const char *name, struct shape *shape);
status *signature_reshape_output(const struct signature *signature, const char *name, struct shape *shape);

const struct labels *signature_labels(const struct signature *signature, const char *output);
