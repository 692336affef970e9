#include "daemon/api/triton/inference.h"

#include "daemon/models/signature_labels.h"
#include "proto/kserve/strings.h"

static status *bind_output(struct triton_inference *inference, size_t position)
{
    const struct kserve_request *request = &inference->request;
    const struct signature *signature = inference->binding.signature;
    struct kserve_output asked =
        request->output_count ? request->outputs[position]
                              : (struct kserve_output){ .name = signature->outputs.ports[position].name };

    TRY(binding_add_output(&inference->binding, asked.name));

    const struct port *port = &signature->outputs.ports[inference->binding.outputs[position]];

    if (dtype_is_small(port->dtype))
        return UNSUPPORTED("output \"%s\" is %s, for which KServe has no datatype", port->name,
                           dtype_name(port->dtype));
    if (port->kind != PORT_TENSOR)
        return UNSUPPORTED(
            "output \"%s\" is %s, but KServe carries only tensors; name the outputs that you need, "
            "or use a native client",
            port->name, port_type_text(port).text);
    REQUIRE(port->dtype != DTYPE_STRING || !asked.class_count,
            "output \"%s\" holds strings, which cannot be classified", port->name);
    inference->reply.results[inference->reply.result_count++] = (struct kserve_result){
        .name = port->name,
        .is_binary = asked.states_binary ? asked.is_binary : request->binary_outputs,
        .classification = { .count = asked.class_count, .by_row = signature->max_batch_size > 0 },
    };
    return NULL;
}

static status *prepare(struct call *call, size_t index, struct run_options *out_options)
{
    struct triton_inference *inference = CONTAINER_OF(call, struct triton_inference, call);
    struct kserve_request *request = &inference->request;
    const struct served_model *served = call->served;

    if (inference->codec->found)
        TRY(inference->codec->found(inference));

    size_t result_count = request->output_count ?: served->signature->outputs.count;

    inference->reply = (struct kserve_reply){ .model_name = served->entry->name,
                                              .model_version = served->entry->version,
                                              .id = request->id };
    TRY_ALLOC(inference->reply.results = calloc(result_count + 1, sizeof *inference->reply.results));
    TRY(binding_init(&inference->binding, served, true));
    for (size_t i = 0; i < request->input_count; i++) {
        TRY(binding_add_input(&inference->binding, request->inputs[i].name, &request->inputs[i].view));
        buffer_count_copy(view_bytes(&request->inputs[i].view));
    }
    for (size_t i = 0; i < result_count; i++)
        TRY(bind_output(inference, i));
    *out_options = binding_options(&inference->binding);
    return NULL;
}

static status *collect(struct call *call, size_t index, const struct run *run)
{
    struct triton_inference *inference = CONTAINER_OF(call, struct triton_inference, call);
    struct signature *signature = call->served->signature;

    for (size_t i = 0; i < inference->reply.result_count; i++) {
        struct kserve_result *result = &inference->reply.results[i];
        size_t port = inference->binding.outputs[i];

        result->view = view_clone(run_output(run, signature->outputs.items[port].model_index));
        buffer_count_copy(view_bytes(&result->view));
        result->is_strings = result->view.dtype == DTYPE_PACKED;
        if (result->is_strings)
            TRY_CONTEXT(strings_open(&result->view, &result->strings_shape, &result->view), "output \"%s\"",
                        result->name);
        TRY(signature_reshape_output(signature, port,
                                     result->is_strings ? &result->strings_shape : &result->view.shape));
        if (result->classification.count > 0)
            result->classification.labels =
                signature_labels(signature, port, &result->view.shape, inference->reply.model_name);
    }
    return NULL;
}

static void finish_take(struct triton_inference *inference, status *failure)
{
    inference->codec->done(inference, in_tritons_words(failure));
}

static status *check_wanted(const struct triton_inference *inference)
{
    return inference->is_cancelled ? status_new(STATUS_CANCELLED, "the client is gone") : NULL;
}

static void encode(struct work_item *work)
{
    struct triton_inference *inference = CONTAINER_OF(work, struct triton_inference, work);

    inference->failure = check_wanted(inference) ?: inference->codec->encode(inference);
}

static void encoded(struct work_item *work)
{
    struct triton_inference *inference = CONTAINER_OF(work, struct triton_inference, work);

    finish_take(inference, status_context(inference->failure, "model \"%s\"", inference->model));
}

static void ran(struct call *call, status *failure)
{
    struct triton_inference *inference = CONTAINER_OF(call, struct triton_inference, call);

    if (failure) {
        finish_take(inference, failure);
        return;
    }
    inference->work = (struct work_item){ .run = encode, .done = encoded };
    request_run_work(inference->api, inference->peer, &inference->work,
                     (size_t)kserve_reply_elements(&inference->reply) * REQUEST_WORK_PER_ELEMENT);
}

static void decode(struct work_item *work)
{
    struct triton_inference *inference = CONTAINER_OF(work, struct triton_inference, work);

    inference->failure = check_wanted(inference) ?: inference->codec->decode(inference);
}

static void decoded(struct work_item *work)
{
    struct triton_inference *inference = CONTAINER_OF(work, struct triton_inference, work);
    const struct kserve_request *request = &inference->request;
    struct call *call = &inference->call;
    status *failure = TAKE(inference->failure) ?: check_wanted(inference);

    record_set_model(call->record, inference->model);
    record_set_id(call->record, request->id);
    if (failure) {
        finish_take(inference, request_refuse(inference->api, inference->peer, inference->model,
                                              inference->version, failure));
        return;
    }
    call->priority = request->priority;
    if (request->timeout_ns)
        call->deadline_ns = MIN(call->deadline_ns ?: INT64_MAX, call->arrived_ns + request->timeout_ns);
    call_start(call, inference->api->registry, inference->model, inference->version);
}

void triton_inference_init(struct triton_inference *inference, const struct api *api, const struct peer *peer,
                           const struct triton_codec *codec, struct request_record *record)
{
    static const struct call_ops ops = { .prepare = prepare, .collect = collect, .done = ran };

    *inference = (struct triton_inference){ .api = api, .peer = peer, .codec = codec };
    call_init(&inference->call, api->calls, peer, &ops);
    inference->call.record = record;
}

void triton_inference_fini(struct triton_inference *inference)
{
    for (size_t i = 0; i < inference->reply.result_count; i++)
        view_fini(&inference->reply.results[i].view);
    free(inference->reply.results);
    binding_fini(&inference->binding);
    kserve_request_fini(&inference->request);
    call_fini(&inference->call);
}

void triton_inference_start(struct triton_inference *inference, size_t decoding_work)
{
    inference->work = (struct work_item){ .run = decode, .done = decoded };
    request_run_work(inference->api, inference->peer, &inference->work, decoding_work);
}

void triton_inference_cancel(struct triton_inference *inference)
{
    inference->is_cancelled = true;
    call_cancel(&inference->call);
}

status *in_tritons_words(status *failure)
{
    if (status_code(failure) == STATUS_NOT_FOUND)
        return status_context(failure, "Request for unknown model");
    if (status_code(failure) == STATUS_DEADLINE_EXCEEDED)
        return status_context(failure, "Request timeout expired");
    if (status_code(failure) == STATUS_OVERLOADED)
        return status_context(failure, "Exceeds maximum queue size or memory");
    return failure;
}
