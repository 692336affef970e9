/* Inference: the blocking call, and submit, collect and cancel. */
#include "client/lib/values.h"

#include <string.h>

static status *describe_handle(const inferd_client *client, const inferd_tensor *tensor,
                               struct native_tensor *out)
{
    REQUIRE(tensor->client == client, "the tensor belongs to another connection");
    out->place = NATIVE_PLACE_HANDLE;
    out->handle = tensor->handle;
    return NULL;
}

static status *describe_input(const inferd_client *client, const struct inferd_value *input,
                              struct arena *packed, struct native_tensor *out)
{
    if (value_travels_packed(input))
        return value_pack(input, packed, out);
    if (input->tensor)
        return describe_handle(client, input->tensor, out);
    out->place = NATIVE_PLACE_INLINE;
    out->dtype = (enum dtype)input->dtype;
    out->data = input->data;
    REQUIRE(dtype_is_plain(out->dtype), "%d is not an element type", (int)input->dtype);
    TRY(shape_from_dims(input->shape, input->rank, &out->shape));
    TRY(shape_check(&out->shape));
    REQUIRE(input->data || shape_count(&out->shape) == 0, "it has neither data nor a tensor");
    return NULL;
}

/* `out_tensors` is zeroed, and receives the inputs and then the outputs. */
static status *describe_tensors(const inferd_client *client, const struct inferd_request *request,
                                struct arena *packed, struct native_tensor *out_tensors)
{
    for (size_t i = 0; i < request->input_count; i++) {
        const struct inferd_value *input = &request->inputs[i];

        REQUIRE(input->name, "input %zu has no name", i);
        out_tensors[i].name = input->name;
        TRY_CONTEXT(describe_input(client, input, packed, &out_tensors[i]), "input \"%s\"", input->name);
    }
    for (size_t i = 0; i < request->output_count; i++) {
        const struct inferd_output *output = &request->outputs[i];
        struct native_tensor *described = &out_tensors[request->input_count + i];

        REQUIRE(output->name, "output %zu has no name", i);
        described->name = output->name;
        if (output->tensor)
            TRY_CONTEXT(describe_handle(client, output->tensor, described), "output \"%s\"", output->name);
    }
    return NULL;
}

/* 0 for an input that does not go through a stage. */
static size_t staged_bytes(const struct native_tensor *input)
{
    size_t bytes = input->place == NATIVE_PLACE_INLINE ? shape_bytes(&input->shape, input->dtype) : 0;

    return bytes > NATIVE_INLINE_BYTES ? bytes : 0;
}

/* Copies the large inputs to one shared tensor. If the daemon grants none, they go inline where they fit. */
static status *stage_inputs(inferd_client *client, struct native_tensor *inputs, size_t count,
                            inferd_tensor **out_stage)
{
    size_t total_bytes = 0;
    size_t offset_bytes = 0;

    for (size_t i = 0; i < count; i++)
        total_bytes += align_up(staged_bytes(&inputs[i]), NATIVE_ALIGNMENT);
    if (total_bytes == 0)
        return NULL;

    status *failure = stage_acquire(client, total_bytes, out_stage);

    if (failure && total_bytes < NATIVE_MAX_REQUEST_BYTES) {
        status_free(failure);
        return NULL;
    }
    TRY(failure);
    for (size_t i = 0; i < count; i++) {
        size_t bytes = staged_bytes(&inputs[i]);

        if (bytes == 0)
            continue;
        memcpy((char *)(*out_stage)->data + offset_bytes, inputs[i].data, bytes);
        inputs[i].place = NATIVE_PLACE_HANDLE;
        inputs[i].handle = (*out_stage)->handle;
        inputs[i].offset_bytes = offset_bytes;
        offset_bytes += align_up(bytes, NATIVE_ALIGNMENT);
    }
    return NULL;
}

static status *start(inferd_client *client, const struct inferd_request *given, inferd_result **out_result)
{
    SCOPED(stage_release) inferd_tensor *stage = NULL;
    SCOPED(free) struct native_tensor *tensors = NULL;
    SCOPED_FINI(arena_fini) struct arena packed = { 0 };
    struct inferd_request request;

    TRY(client_check(client));
    REQUIRE(given, "`request` is NULL");
    TRY(copy_sized(given, &request, sizeof request));
    REQUIRE(request.inputs || !request.input_count, "`inputs` is NULL, but `input_count` is not 0");
    REQUIRE(request.outputs || !request.output_count, "`outputs` is NULL, but `output_count` is not 0");
    REQUIRE(request.model, "the request names no model");
    if (MAX(request.input_count, request.output_count) > NATIVE_MAX_TENSORS)
        return TOO_LARGE("a request holds at most %d inputs, and as many outputs", NATIVE_MAX_TENSORS);
    TRY_ALLOC(tensors = calloc(request.input_count + request.output_count + 1, sizeof *tensors));
    TRY_CONTEXT(describe_tensors(client, &request, &packed, tensors), "model \"%s\"", request.model);
    TRY(stage_inputs(client, tensors, request.input_count, &stage));

    struct native_message message = {
        .header.type = NATIVE_INFER,
        .name = request.model,
        .version = request.version,
        .flags = request.flags,
        .priority = request.priority ? request.priority : client->default_priority,
        .timeout_ns = MIN(request.timeout_ns, (uint64_t)INT64_MAX / 2),
        .tensors = { tensors, request.input_count },
        .outputs = { tensors + request.input_count, request.output_count },
    };

    TRY(result_start(client, &message, NULL, out_result));
    (*out_result)->context = request.context;
    (*out_result)->stage = TAKE(stage);
    return NULL;
}

static status *infer(inferd_client *client, const struct inferd_request *request, inferd_result **out_result)
{
    SCOPED(inferd_result_free) inferd_result *result = NULL;

    REQUIRE_GIVEN(out_result);
    TRY(start(client, request, &result));
    TRY(result_wait(result, NO_DEADLINE));
    *out_result = TAKE(result);
    return NULL;
}

inferd_error *inferd_infer(inferd_client *client, const struct inferd_request *request,
                           inferd_result **out_result)
{
    return as_error(infer(client, request, out_result));
}

inferd_error *inferd_submit(inferd_client *client, const struct inferd_request *request, uint64_t *out_id)
{
    inferd_result *result = NULL;
    status *failure = start(client, request, &result);

    if (failure)
        return as_error(failure);
    result->is_submitted = true;
    if (out_id)
        *out_id = result->id;
    return NULL;
}

static status *collect(inferd_client *client, int64_t deadline_ns, inferd_result **out_result)
{
    REQUIRE_GIVEN(client);
    REQUIRE_GIVEN(out_result);
    if (client->pid != getpid())
        return client_check(client);
    while (list_is_empty(&client->finished)) {
        /* Waiting without end for nothing would hang. */
        if (deadline_ns == NO_DEADLINE && client->pending.count == 0)
            deadline_ns = 0;
        client_receive(client, deadline_ns);
        if (!list_is_empty(&client->finished))
            break;
        TRY(client_check(client));
        if (deadline_ns != NO_DEADLINE && clock_now_ns() >= deadline_ns) {
            *out_result = NULL;
            return NULL;
        }
    }
    *out_result = CONTAINER_OF(client->finished.next, inferd_result, link);
    list_remove(client->finished.next);
    client_update_event(client);
    return NULL;
}

inferd_error *inferd_collect(inferd_client *client, int timeout_ms, inferd_result **out_result)
{
    return as_error(collect(client, deadline_after_ms(timeout_ms), out_result));
}

inferd_error *inferd_cancel(inferd_client *client, uint64_t id)
{
    struct native_message message = { .header = { .type = NATIVE_CANCEL, .id = id } };

    return as_error(client_send(client, &message, NULL));
}
