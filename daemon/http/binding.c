#include "daemon/http/binding.h"

#include "daemon/models/registry.h"
#include "proto/kserve_types.h"

static status *bind_inputs(struct binding *binding, const struct kserve_request *request)
{
    const struct model_info *info = binding->signature.info;

    for (const struct kserve_input *input = request->inputs; input < request->inputs + request->input_count;
         input++) {
        size_t index;

        TRY(port_find(info->inputs, info->input_count, "input", input->name, &index));
        REQUIRE(!binding->inputs[index].buffer, "input \"%s\" is given twice", input->name);
        REQUIRE(input->view.dtype == info->inputs[index].dtype, "input \"%s\" is %s, but the model takes %s",
                input->name, kserve_type_name(input->view.dtype),
                kserve_type_name(info->inputs[index].dtype));
        binding->inputs[index] = input->view;
        buffer_count_copy(view_bytes(&input->view));
        TRY(signature_reshape_input(&binding->signature, input->name, &binding->inputs[index].shape));
    }
    return NULL;
}

static status *bind_output(struct binding *binding, const struct kserve_request *request, size_t position)
{
    const struct signature *signature = &binding->signature;
    const struct model_info *info = signature->info;
    struct kserve_output asked = { 0 };
    size_t index = position;

    if (request->output_count) {
        asked = request->outputs[position];
        TRY(port_find(info->outputs, info->output_count, "output", asked.name, &index));
        REQUIRE(!binding->wanted[index], "output \"%s\" is asked for twice", asked.name);
    }

    const char *name = info->outputs[index].name;

    if (dtype_is_small(info->outputs[index].dtype))
        return UNSUPPORTED("output \"%s\" is %s, for which KServe has no datatype", name,
                           dtype_name(info->outputs[index].dtype));
    binding->wanted[index] = true;
    binding->output_indices[position] = index;
    binding->reply.results[position] = (struct kserve_result){
        .name = name,
        .is_binary = asked.states_binary ? asked.is_binary : request->binary_outputs,
        .classification = { asked.class_count, signature->max_batch_size > 0,
                            signature_labels(signature, name) },
    };
    return NULL;
}

status *binding_init(struct binding *binding, const struct served_model *served,
                     struct kserve_request *request)
{
    const struct model_info *info = model_info(served->model);
    size_t result_count = request->output_count ?: info->output_count;
    struct arena *arena = &request->arena;

    arena->limit_bytes = 0;
    binding->signature = signature_of(served);
    binding->reply = (struct kserve_reply){ served->entry->name, served->entry->version, request->id };
    TRY_ALLOC(binding->inputs = ARENA_NEW(arena, struct view, info->input_count));
    TRY_ALLOC(binding->wanted = ARENA_NEW(arena, bool, info->output_count));
    TRY_ALLOC(binding->output_indices = ARENA_NEW(arena, size_t, result_count));
    TRY_ALLOC(binding->reply.results = ARENA_NEW(arena, struct kserve_result, result_count));
    TRY(bind_inputs(binding, request));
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

        result->view = view_clone(run_output(run, binding->output_indices[i]));
        buffer_count_copy(view_bytes(&result->view));
        TRY(signature_reshape_output(&binding->signature, result->name, &result->view.shape));
    }
    return NULL;
}

static status *read_raw(const struct signature *signature, const struct payload *body,
                        struct kserve_request *request)
{
    const struct port *port = signature->info->inputs;

    REQUIRE(signature->info->input_count == 1, "the model must have one input, and has %zu",
            signature->info->input_count);

    struct shape shape =
        signature_shape(signature, port, triton_tensor_find(&signature->config->inputs, port->name));
    size_t element_bytes = dtype_size(port->dtype);

    REQUIRE(body->length > 0 && element_bytes && body->length % element_bytes == 0,
            "%zu bytes are not a tensor of %s", body->length, kserve_type_name(port->dtype));
    if (signature->max_batch_size > 0 && shape.rank > 0)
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
    struct signature signature = signature_of(served);

    return status_context(read_raw(&signature, body, request),
                          "a raw request (Inference-Header-Content-Length: 0)");
}
