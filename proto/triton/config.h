/* What matters here of Triton's config.pbtxt. */
#pragma once

#include "base/shape.h"
#include "base/text.h"
#include "proto/triton/labels.h"

#define TRITON_ALL_VERSIONS INT32_MAX

/* Shapes leave out the batch dimension, and have -1 where any size goes. */
struct triton_tensor {
    const char *name;
    enum dtype dtype;  /* DTYPE_NONE when it is not given. */
    struct shape dims; /* As clients see it; of rank 0 when it is not given. */
    bool has_reshape;
    struct shape reshape; /* As the model sees it. */
    const char *format;
    bool is_optional;
    const char *label_filename; /* NULL for none. */
    struct label_file labels;   /* Left for the caller to fill. */
};

struct triton_tensors {
    struct triton_tensor *items;
    size_t count;
};

struct triton_parameter {
    const char *key;
    const char *value;
};

/* Zeroed storage stands for a model without a config. File names cannot lead out of the model's folder. */
struct triton_config {
    const char *name;
    const char *model_filename;
    int64_t max_batch_size;
    struct triton_tensors inputs;
    struct triton_tensors outputs;

    int64_t latest_versions;    /* How many to serve; 0 for the default, which is one. */
    int64_t *specific_versions; /* If not NULL, only these. */
    size_t specific_count;

    struct triton_parameter *parameters; /* Only reported. No key comes twice. */
    size_t parameter_count;

    struct text ignored; /* The settings that do not apply, as a list for a warning. */
    struct arena arena;
};

/* Fills zeroed storage, which needs triton_config_fini() whatever the outcome. A setting that would change
 * the model's meaning is STATUS_UNSUPPORTED. */
status *triton_config_parse(const char *text, struct triton_config *config);
void triton_config_fini(struct triton_config *config);

const struct triton_tensor *triton_tensor_find(const struct triton_tensors *tensors, const char *name);

/* Carries `shape`, which matches `from` after `batch_rank` leading dimensions, over to the form `to`. */
status *triton_reshape(const struct shape *from, const struct shape *to, int batch_rank, struct shape *shape);

/* Whether a parameter of a load brings a config or a file of its own. */
bool triton_parameter_overrides_files(const char *key);
