#include "daemon/http/signature.h"

enum {
    /* Clients need some number to call a model batching. Nothing enforces it. */
    REPORTED_MAX_BATCH_SIZE = 1024
};

static bool all_begin_dynamic(const struct port *ports, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!ports[i].has_shape || ports[i].shape.rank == 0 || ports[i].shape.dims[0] >= 0)
            return false;
    return count > 0;
}

struct signature signature_of(const struct served_model *served)
{
    static const struct triton_config no_config;
    const struct model_info *info = model_info(served->model);
    const struct triton_config *config = served->attachment ?: &no_config;
    struct signature signature = { info, config, config->max_batch_size };

    if (!config->states_batching && all_begin_dynamic(info->inputs, info->input_count) &&
        all_begin_dynamic(info->outputs, info->output_count))
        signature.max_batch_size = REPORTED_MAX_BATCH_SIZE;
    return signature;
}

struct shape signature_shape(const struct signature *signature, const struct port *port,
                             const struct triton_tensor *configured)
{
    struct shape shape = { .rank = signature->max_batch_size > 0, .dims = { -1 } };

    if (!configured || configured->dims.rank == 0)
        return port->has_shape ? port->shape : SHAPE(-1);
    for (int axis = 0; axis < configured->dims.rank; axis++)
        shape.dims[shape.rank++] = configured->dims.dims[axis];
    return shape;
}

status *signature_reshape_input(const struct signature *signature, const char *name, struct shape *shape)
{
    const struct triton_tensor *tensor = triton_tensor_find(&signature->config->inputs, name);

    if (tensor && tensor->has_reshape)
        TRY_CONTEXT(triton_reshape(&tensor->dims, &tensor->reshape, signature->max_batch_size > 0, shape),
                    "input \"%s\"", name);
    return NULL;
}

status *signature_reshape_output(const struct signature *signature, const char *name, struct shape *shape)
{
    const struct triton_tensor *tensor = triton_tensor_find(&signature->config->outputs, name);

    if (tensor && tensor->has_reshape)
        TRY_CONTEXT(triton_reshape(&tensor->reshape, &tensor->dims, signature->max_batch_size > 0, shape),
                    "output \"%s\"", name);
    return NULL;
}

const struct labels *signature_labels(const struct signature *signature, const char *output)
{
    const struct triton_tensor *tensor = triton_tensor_find(&signature->config->outputs, output);

    return tensor && tensor->label_filename ? &tensor->labels : &signature->config->labels;
}
