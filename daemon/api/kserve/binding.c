#include "daemon/api/kserve/binding.h"

#include "daemon/models/registry.h"
#include "daemon/models/signature_labels.h"
#include "proto/triton/datatypes.h"

static status *bind_input(struct binding *binding, const struct kserve_input *input)
{
    const struct signature_tensors *inputs = &binding->signature->inputs;
    size_t index;

    TRY(port_find(inputs->ports, inputs->count, "input", input->name, &index));
    struct view *bound = &binding->inputs[inputs->items[index].model_index];

    REQUIRE(!bound->buffer, "input \"%s\" is given twice", input->name);
    REQUIRE(input->view.dtype == inputs->ports[index].dtype, "input \"%s\" is %s, but the model takes %s",
            input->name, kserve_type_name(input->view.dtype), kserve_type_name(inputs->ports[index].dtype));
    *bound = input->view;
    buffer_count_copy(view_bytes(&input->view));
    return signature_reshape_input(binding->signature, index, &bound->shape);
}

static status *bind_output(struct binding *binding, const struct kserve_request *request, size_t position)
{
    const struct signature_tensors *outputs = &binding->signature->outputs;
    struct kserve_output asked = { 0 };
    size_t index = position;

    if (request->output_count) {
        asked = request->outputs[position];
        TRY(port_find(outputs->ports, outputs->count, "output", asked.name, &index));
    }

    const struct port *port = &outputs->ports[index];
    bool *wanted = &binding->wanted[outputs->items[index].model_index];

    REQUIRE(!*wanted, "output \"%s\" is asked for twice", port->name);
    if (dtype_is_small(port->dtype))
        return UNSUPPORTED("output \"%s\" is %s, for which KServe has no datatype", port->name,
                           dtype_name(port->dtype));
    *wanted = true;
    binding->output_indices[position] = index;
    binding->reply.results[position] = (struct kserve_result){
        .name = port->name,
        .is_binary = asked.states_binary ? asked.is_binary : request->binary_outputs,
        .classification = { asked.class_count, binding->signature->max_batch_size > 0 },
    };
    return NULL;
}

status *binding_init(struct binding *binding, const struct served_model *served,
                     struct kserve_request *request)
{
    const struct model_info *info = model_info(served->model);
    size_t result_count = request->output_count ?: served->signature->outputs.count;
    struct arena *arena = &request->arena;

    arena->limit_bytes = 0;
    binding->signature = served->signature;
    binding->reply = (struct kserve_reply){ served->entry->name, served->entry->version, request->id };
    TRY_ALLOC(binding->inputs = ARENA_NEW(arena, struct view, info->input_count));
    TRY_ALLOC(binding->wanted = ARENA_NEW(arena, bool, info->output_count));
    TRY_ALLOC(binding->output_indices = ARENA_NEW(arena, size_t, result_count));
    TRY_ALLOC(binding->reply.results = ARENA_NEW(arena, struct kserve_result, result_count));
    for (size_t i = 0; i < request->input_count; i++)
        TRY(bind_input(binding, &request->inputs[i]));
    for (; binding->reply.result_count < result_count; binding->reply.result_count++)
        TRY(bind_output(binding, request, binding->reply.result_count));
    return NULL;
}

void binding_fini(struct binding *binding)
{
    for (size_t i = 0; i < binding->reply.result_count; i++)
        view_fini(&binding->reply.results[i].view);
}

status *binding_collect(struct binding *binding, const struct run *run)
{
    for (size_t i = 0; i < binding->reply.result_count; i++) {
        struct kserve_result *result = &binding->reply.results[i];
        size_t index = binding->output_indices[i];

        result->view = view_clone(run_output(run, binding->signature->outputs.items[index].model_index));
        buffer_count_copy(view_bytes(&result->view));
        TRY(signature_reshape_output(binding->signature, index, &result->view.shape));
        if (result->classification.count > 0)
            result->classification.labels =
                signature_labels(binding->signature, index, &result->view.shape, binding->reply.model_name);
    }
    return NULL;
}

static status *read_raw(const struct signature *signature, const struct payload *body,
                        struct kserve_request *request)
{
    const struct port *port = signature->inputs.ports;

    REQUIRE(signature->inputs.count == 1, "the model must have one input, and has %zu",
            signature->inputs.count);

    struct shape shape = port->shape;
    size_t element_bytes = dtype_size(port->dtype);

    REQUIRE(body->length > 0 && element_bytes && body->length % element_bytes == 0,
            "%zu bytes are not a tensor of %s", body->length, kserve_type_name(port->dtype));
    if (signature->max_batch_size > 0)
        shape.dims[0] = 1;
    TRY(shape_resolve(&shape, (int64_t)(body->length / element_bytes)));
    TRY_ALLOC(request->inputs = calloc(1, sizeof *request->inputs));
    request->input_count = 1;
    request->binary_outputs = true;
    request->inputs->name = port->name;
    return view_init(&request->inputs->view, body->buffer, body->offset_bytes, port->dtype, &shape);
}

status *binding_read_raw(const struct served_model *served, const struct payload *body,
                         struct kserve_request *request)
{
    return status_context(read_raw(served->signature, body, request),
                          "a raw request (Inference-Header-Content-Length: 0)");
}
