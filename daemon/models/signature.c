#include "daemon/models/signature.h"

#include "daemon/models/signature_labels.h"
#include "proto/triton/datatypes.h"

#include <inttypes.h>
#include <string.h>

enum {
    /* Clients need some number to call a model batching. Nothing enforces it. */
    REPORTED_MAX_BATCH_SIZE = 1024
};

/* The inputs or the outputs, as the config lists them and as the model declares them. */
struct side {
    bool is_input;
    const struct triton_tensors *listed;
    const struct port *ports;
    size_t port_count;
};

status *signature_new(struct signature **out_signature)
{
    TRY_ALLOC(*out_signature = calloc(1, sizeof **out_signature));
    return NULL;
}

void signature_free(struct signature *signature)
{
    if (!signature)
        return;
    triton_config_fini(&signature->config);
    free(signature);
}

static const char *role_of(const struct side *side)
{
    return side->is_input ? "input" : "output";
}

static bool states_dims(const struct triton_tensor *tensor)
{
    return tensor->dims.rank > 0 || tensor->has_reshape;
}

static const struct shape *dims_for_model(const struct triton_tensor *tensor)
{
    return tensor->has_reshape ? &tensor->reshape : &tensor->dims;
}

static bool is_all_ones(const struct shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] != 1)
            return false;
    return true;
}

static bool begins_dynamic(const struct port *port)
{
    return port->has_shape && port->shape.rank > 0 && port->shape.dims[0] < 0;
}

/* Dims that spell out the model's first dimension leave no room for a batch. */
static bool allows_batching(const struct side *side)
{
    for (const struct port *port = side->ports; port < side->ports + side->port_count; port++) {
        const struct triton_tensor *listed = triton_tensor_find(side->listed, port->name);
        const struct shape *dims = listed ? dims_for_model(listed) : NULL;

        if (!begins_dynamic(port))
            return false;
        if (dims && dims->rank == port->shape.rank && !shape_equal(dims, &SHAPE(1)))
            return false;
    }
    return side->port_count > 0;
}

/* As in Triton, a max_batch_size of 0 is the same as none, unless both inputs and outputs are listed. */
static int64_t choose_max_batch_size(const struct triton_config *config, const struct side *inputs,
                                     const struct side *outputs)
{
    if (config->max_batch_size > 0 || (config->inputs.count > 0 && config->outputs.count > 0))
        return config->max_batch_size;
    return allows_batching(inputs) && allows_batching(outputs) ? REPORTED_MAX_BATCH_SIZE : 0;
}

static struct shape with_batch(const struct signature *signature, const struct shape *dims)
{
    struct shape shape = { .rank = signature->max_batch_size > 0, .dims = { -1 } };

    for (int axis = 0; axis < dims->rank; axis++)
        shape.dims[shape.rank++] = dims->dims[axis];
    return shape;
}

static struct shape dims_from_model(const struct signature *signature, const struct port *port)
{
    struct shape dims = { 0 };

    if (!port->has_shape)
        return SHAPE(-1);
    for (int axis = signature->max_batch_size > 0; axis < port->shape.rank; axis++)
        dims.dims[dims.rank++] = port->shape.dims[axis];
    return dims.rank ? dims : SHAPE(1);
}

/* A config may fix what the model leaves open. It may leave open what the model fixes only in an output,
 * where that promises nothing false. */
static bool shapes_agree(const struct shape *configured, const struct shape *declared, bool is_input)
{
    if (configured->rank != declared->rank)
        return false;
    for (int axis = 0; axis < declared->rank; axis++) {
        bool is_open = declared->dims[axis] < 0 || (!is_input && configured->dims[axis] < 0);

        if (!is_open && configured->dims[axis] != declared->dims[axis])
            return false;
    }
    return true;
}

static status *check_shape(const struct signature *signature, const struct signature_tensor *tensor,
                           const struct port *port, bool is_input)
{
    struct shape configured = with_batch(signature, dims_for_model(&tensor->config));
    bool is_batching = signature->max_batch_size > 0;

    /* Triton lets a batching model have a scalar, if the config describes it. */
    if (!port->has_shape || (tensor->is_padded && tensor->states_dims && port->shape.rank == 0))
        return NULL;
    REQUIRE(!is_batching || begins_dynamic(port),
            "max_batch_size is %" PRId64 ", but its shape in the model, %s, has no dynamic first dimension",
            signature->max_batch_size, shape_text(&port->shape).text);
    REQUIRE(tensor->is_padded || shapes_agree(&configured, &port->shape, is_input),
            "its shape is %s%s, but %s in the model", shape_text(&configured).text,
            is_batching ? " with the batch dimension" : "", shape_text(&port->shape).text);
    return NULL;
}

static status *complete_tensor(const struct signature *signature, const struct port *port, bool is_input,
                               struct signature_tensor *tensor)
{
    struct triton_tensor *config = &tensor->config;
    int batch_rank = signature->max_batch_size > 0;

    REQUIRE(config->dtype == DTYPE_NONE || config->dtype == port->dtype,
            "it is TYPE_%s, but TYPE_%s in the model", kserve_type_name(config->dtype),
            kserve_type_name(port->dtype));
    config->dtype = port->dtype;
    tensor->states_dims = states_dims(config);
    if (!tensor->states_dims)
        config->dims = dims_from_model(signature, port);
    if (port->has_shape && port->shape.rank <= batch_rank && is_all_ones(&config->dims)) {
        tensor->is_padded = true;
        tensor->unpadded_rank = port->shape.rank;
        config->has_reshape |= port->shape.rank > 0;
    }
    return check_shape(signature, tensor, port, is_input);
}

static status *add_tensor(struct signature *signature, const struct side *side, size_t model_index,
                          const struct triton_tensor *listed, struct signature_tensors *tensors)
{
    const struct port *port = &side->ports[model_index];
    struct signature_tensor *tensor = &tensors->items[tensors->count];

    *tensor = (struct signature_tensor){ .model_index = model_index, .config = *listed };
    TRY_ALLOC(tensor->config.name = arena_string(&signature->config.arena, port->name, strlen(port->name)));
    TRY_CONTEXT(complete_tensor(signature, port, side->is_input, tensor), "%s \"%s\"", role_of(side),
                port->name);
    tensors->ports[tensors->count++] = (struct port){
        .name = tensor->config.name,
        .dtype = port->dtype,
        .kind = port->kind,
        .key_dtype = port->key_dtype,
        .is_optional = port_may_be_omitted(port),
        .has_shape = port->has_shape || tensor->states_dims,
        .shape = with_batch(signature, &tensor->config.dims),
    };
    return NULL;
}

static status *complete_side(struct signature *signature, const struct side *side,
                             struct signature_tensors *tensors)
{
    size_t capacity = side->listed->count ?: side->port_count;

    TRY_ALLOC(tensors->ports = ARENA_NEW(&signature->config.arena, struct port, capacity));
    TRY_ALLOC(tensors->items = ARENA_NEW(&signature->config.arena, struct signature_tensor, capacity));
    for (size_t i = 0; side->listed->count == 0 && i < side->port_count; i++)
        TRY(add_tensor(signature, side, i, &(struct triton_tensor){ 0 }, tensors));
    for (size_t i = 0; i < side->listed->count; i++) {
        const struct triton_tensor *listed = &side->listed->items[i];
        size_t index;
        status *absence = port_find(side->ports, side->port_count, role_of(side), listed->name, &index);

        /* An optional input names an initializer, which is a constant here: a request that sets it fails. */
        if (absence && !(side->is_input && listed->is_optional))
            return absence;
        if (status_consume(absence))
            TRY(add_tensor(signature, side, index, listed, tensors));
    }
    return NULL;
}

static status *check_all_listed(const struct side *inputs, size_t matched_count)
{
    for (size_t i = 0; inputs->listed->count > 0 && i < inputs->port_count; i++)
        REQUIRE(triton_tensor_find(inputs->listed, inputs->ports[i].name) ||
                    port_may_be_omitted(&inputs->ports[i]),
                "it lists %zu of the model's %zu inputs; add \"%s\"", matched_count, inputs->port_count,
                inputs->ports[i].name);
    return NULL;
}

status *signature_complete(struct signature *signature, const struct model_info *info)
{
    struct side inputs = { true, &signature->config.inputs, info->inputs, info->input_count };
    struct side outputs = { false, &signature->config.outputs, info->outputs, info->output_count };

    signature->max_batch_size = choose_max_batch_size(&signature->config, &inputs, &outputs);
    TRY(complete_side(signature, &inputs, &signature->inputs));
    TRY(check_all_listed(&inputs, signature->inputs.count));
    TRY(complete_side(signature, &outputs, &signature->outputs));
    signature_assign_labels(signature, info);
    return NULL;
}

status *signature_reshape_input(const struct signature *signature, size_t index, struct shape *shape)
{
    const struct signature_tensor *tensor = &signature->inputs.items[index];
    const struct triton_tensor *config = &tensor->config;

    /* The engine checks what the config adds nothing to. */
    if (tensor->is_padded ? shape->rank == tensor->unpadded_rank : !tensor->states_dims)
        return NULL;
    TRY_CONTEXT(triton_reshape(&config->dims, dims_for_model(config), signature->max_batch_size > 0, shape),
                "input \"%s\"", config->name);
    if (tensor->is_padded && (tensor->unpadded_rank > 0 || shape_count(shape) == 1))
        shape->rank = tensor->unpadded_rank;
    return NULL;
}

status *signature_reshape_output(const struct signature *signature, size_t index, struct shape *shape)
{
    const struct signature_tensor *tensor = &signature->outputs.items[index];
    const struct triton_tensor *config = &tensor->config;

    if (tensor->is_padded && shape->rank == tensor->unpadded_rank) {
        while (shape->rank < signature->outputs.ports[index].shape.rank)
            shape->dims[shape->rank++] = 1;
    } else if (config->has_reshape && tensor->states_dims) {
        TRY_CONTEXT(triton_reshape(&config->reshape, &config->dims, signature->max_batch_size > 0, shape),
                    "output \"%s\"", config->name);
    }
    return NULL;
}
