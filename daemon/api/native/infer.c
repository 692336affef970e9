/* INFER: from a frame's tensors to a request, and from the run's outputs to the reply. */
#include "daemon/api/native/handlers.h"
#include "daemon/api/native/tensors.h"
#include "daemon/call/request.h"
#include "mem/pool.h"

#include <string.h>

/* An input, or an output that was asked for. An output has a view only if the caller gave it a tensor. */
struct operand {
    const char *name;
    struct view view;
    uint64_t handle;
    uint64_t handle_offset_bytes;
    size_t port;
};

struct inference {
    struct native_call call;
    struct model_wait wait;
    struct request request;
    uint64_t flags;
    struct buffer *frame; /* Holds the names and the inline inputs. */

    /* One for each output of the model, in one allocation. Workers read them. */
    const struct operand **asked_for;
    struct native_tensor *results;

    size_t input_count;
    size_t output_count;
    struct operand operands[]; /* The inputs, then the outputs. */
};

static void inference_release(struct inference *inference)
{
    request_fini(&inference->request);
    for (size_t i = 0; i < inference->input_count + inference->output_count; i++)
        view_fini(&inference->operands[i].view);
    buffer_unref(inference->frame);
    free(inference->results);
}

static void inference_fail_take(struct inference *inference, status *failure)
{
    inference_release(inference);
    call_finish_take(&inference->call, failure);
}

/* ---- Arrival. Handles are resolved at once, so that the client may release them straight after. ---- */

static status *keep_frame(struct inference *inference, const struct native_frame *frame)
{
    size_t bytes = frame->message.header.frame_bytes;

    inference->frame = buffer_ref(frame->buffer);
    if (inference->frame)
        return NULL;
    TRY(pool_acquire(MEMORY_MESSAGES, bytes, &inference->frame));
    memcpy(inference->frame->data, frame->bytes, bytes);
    return NULL;
}

/* A part of a byte tensor is how a client passes an array that it has copied there. */
static bool is_staged(const struct handles *handles, const struct native_tensor *tensor)
{
    const struct view *whole;

    return tensor->dtype != DTYPE_NONE && status_consume(handles_find(handles, tensor->handle, &whole)) &&
           whole->dtype == DTYPE_U8 && whole->shape.rank == 1;
}

static status *capture(struct inference *inference, const struct native_frame *frame,
                       const struct native_tensor *tensor, bool is_input, struct operand *operand)
{
    operand->name = *tensor->name ? (char *)inference->frame->data + (tensor->name - frame->bytes) : "";
    operand->handle = tensor->handle;
    operand->handle_offset_bytes = tensor->offset_bytes;
    if (tensor->place == NATIVE_PLACE_HANDLE) {
        TRY(handles_resolve(&inference->call.client->handles, tensor, &operand->view));
        if (is_input && is_staged(&inference->call.client->handles, tensor))
            buffer_count_copy(view_bytes(&operand->view));
        return NULL;
    }
    REQUIRE(tensor->place == (is_input ? NATIVE_PLACE_INLINE : NATIVE_PLACE_NONE), "%s",
            is_input ? "expected inline data or a handle" : "expected a handle, or only a name");
    if (!is_input)
        return NULL;
    TRY(view_init(&operand->view, inference->frame, (size_t)((const char *)tensor->data - frame->bytes),
                  tensor->dtype, &tensor->shape));
    buffer_count_copy(view_bytes(&operand->view));
    return NULL;
}

static status *capture_all(struct inference *inference, const struct native_frame *frame)
{
    TRY(keep_frame(inference, frame));
    for (size_t i = 0; i < inference->input_count + inference->output_count; i++) {
        bool is_input = i < inference->input_count;
        const struct native_tensor *tensor = is_input
                                                 ? &frame->message.tensors.items[i]
                                                 : &frame->message.outputs.items[i - inference->input_count];

        TRY_CONTEXT(capture(inference, frame, tensor, is_input, &inference->operands[i]), "%s \"%.200s\"",
                    is_input ? "input" : "output", tensor->name);
    }
    return handles_open_pool(&inference->call.client->handles);
}

/* ---- Submission, once the model is there. ---- */

/* On a worker. */
static status *place_output(void *context, size_t index, enum dtype dtype, const struct shape *shape,
                            struct view *out_view)
{
    const struct inference *inference = context;
    const struct handles *handles = &inference->call.client->handles;
    const struct operand *output = inference->asked_for[index];

    if (output && output->view.buffer) {
        REQUIRE(output->view.dtype == dtype && shape_equal(&output->view.shape, shape),
                "output \"%s\" is %s %s, but the tensor that is to receive it is %s %s", output->name,
                dtype_name(dtype), shape_text(shape).text, dtype_name(output->view.dtype),
                shape_text(&output->view.shape).text);
        *out_view = view_clone(&output->view);
    } else if (inference->flags & NATIVE_FLAG_KEEP) {
        TRY(handles_allocate(handles, dtype, shape, false, out_view));
    } else if (shape_bytes(shape, dtype) > NATIVE_INLINE_BYTES) {
        /* Past the user's limits it travels inline. */
        status_free(handles_allocate(handles, dtype, shape, false, out_view));
    }
    return NULL;
}

/* Callers mostly keep the model's order, which spares the search. */
static status *find_port(const struct port *ports, size_t count, const char *role, size_t position,
                         struct operand *operand)
{
    operand->port = position;
    if (position < count && strcmp(ports[position].name, operand->name) == 0)
        return NULL;
    return port_find(ports, count, role, operand->name, &operand->port);
}

static status *bind_inputs(struct inference *inference, const struct model_info *info, struct view *inputs)
{
    for (size_t i = 0; i < inference->input_count; i++) {
        struct operand *input = &inference->operands[i];

        TRY(find_port(info->inputs, info->input_count, "input", i, input));
        REQUIRE(!inputs[input->port].buffer, "input \"%s\" is given twice", input->name);
        inputs[input->port] = input->view;
    }
    return NULL;
}

static status *bind_outputs(struct inference *inference, const struct model_info *info, bool *wanted)
{
    for (size_t i = 0; i < inference->output_count; i++) {
        struct operand *output = &inference->operands[inference->input_count + i];

        TRY(find_port(info->outputs, info->output_count, "output", i, output));
        REQUIRE(!wanted[output->port], "output \"%s\" is asked for twice", output->name);
        for (const struct operand *other = inference->operands; output->view.buffer && other < output;
             other++)
            REQUIRE(!other->view.buffer || !view_overlaps(&other->view, &output->view),
                    "the tensor that is to receive output \"%s\" overlaps that of \"%s\"", output->name,
                    other->name);
        wanted[output->port] = true;
        inference->asked_for[output->port] = output;
    }
    return NULL;
}

static status *bind_ports(struct inference *inference, const struct model_info *info,
                          struct run_options *options)
{
    size_t output_bytes = sizeof(struct native_tensor) + sizeof(struct operand *) + sizeof(bool);

    TRY_ALLOC(inference->results =
                  calloc(1, info->output_count * output_bytes + info->input_count * sizeof(struct view) + 1));

    struct view *inputs = (struct view *)&inference->results[info->output_count];
    inference->asked_for = (const struct operand **)&inputs[info->input_count];
    bool *wanted = (bool *)&inference->asked_for[info->output_count];

    *options = (struct run_options){ inputs, inference->output_count ? wanted : NULL, place_output, inference,
                                     inference->flags & NATIVE_FLAG_TRACE };
    TRY(bind_inputs(inference, info, inputs));
    return bind_outputs(inference, info, wanted);
}

static void submit_take(struct model_wait *wait, struct served_model *served, status *failure)
{
    struct inference *inference = CONTAINER_OF(wait, struct inference, wait);
    struct run_options options;

    if (served) {
        failure = bind_ports(inference, model_info(served->model), &options);
        failure = failure
                      ? request_refuse(served, failure)
                      : request_submit(&inference->request, inference->call.client->peer, served, &options);
        served_model_unref(served);
    }
    if (failure)
        inference_fail_take(inference, failure);
}

/* ---- The reply ---- */

static status *describe_output(struct inference *inference, size_t port, size_t *descriptors,
                               struct native_tensor *tensor)
{
    const struct view *view = run_output(inference->request.run, port);
    const struct operand *output = inference->asked_for[port];
    struct handles *handles = &inference->call.client->handles;

    *tensor = (struct native_tensor){ .dtype = view->dtype, .shape = view->shape };
    if (output && output->view.buffer) {
        tensor->place = NATIVE_PLACE_HANDLE;
        tensor->handle = output->handle;
        tensor->offset_bytes = output->handle_offset_bytes;
    } else if (inference->flags & NATIVE_FLAG_KEEP) {
        TRY(handles_add(handles, view, tensor));
    } else if (buffer_is_shared(view->buffer) && *descriptors < NATIVE_MAX_DESCRIPTORS &&
               status_consume(handles_add(handles, view, tensor))) {
        *descriptors += tensor->buffer_bytes != 0;
    } else {
        tensor->place = NATIVE_PLACE_INLINE;
        tensor->data = view_data(view);
        buffer_count_copy(view_bytes(view));
    }
    return NULL;
}

static status *send_reply(struct inference *inference, struct native_message *reply)
{
    const struct model_info *info = model_info(inference->request.served->model);
    size_t count = inference->output_count ? inference->output_count : info->output_count;
    SCOPED_FINI(text_fini) struct text trace = { 0 };
    size_t descriptors = 0;

    if (inference->flags & NATIVE_FLAG_TRACE)
        TRY(run_trace_json(inference->request.run, &trace));
    reply->json = trace.data;
    for (size_t i = 0; i < count; i++) {
        size_t port = inference->output_count ? inference->operands[inference->input_count + i].port : i;

        TRY(describe_output(inference, port, &descriptors, &inference->results[i]));
        inference->results[i].name = info->outputs[port].name;
        reply->tensors.count++;
    }
    return tensors_send(inference->call.client, inference->call.id, reply);
}

static void answer(struct request *request)
{
    struct inference *inference = CONTAINER_OF(request, struct inference, request);
    struct native_message reply = {
        .tensors.items = inference->results,
        .queue_ns = (uint64_t)request->queue_ns,
        .compute_ns = (uint64_t)request->compute_ns,
    };

    inference->call.cancel = NULL;
    status *failure = request->failure ? TAKE(request->failure)
                                       : status_context(send_reply(inference, &reply), "model \"%s\"",
                                                        request->served->entry->name);
    if (failure) {
        tensors_take_back(inference->call.client, &reply.tensors);
        inference_fail_take(inference, failure);
        return;
    }
    inference_release(inference);
    call_free(&inference->call);
}

static void cancel(struct native_call *call)
{
    struct inference *inference = CONTAINER_OF(call, struct inference, call);

    if (inference->request.served) {
        request_cancel(&inference->request);
        return;
    }
    model_wait_cancel(&inference->wait);
    inference_fail_take(
        inference, status_new(STATUS_CANCELLED, "the request was cancelled while its model was loading"));
}

status *handle_infer(struct native_client *client, struct native_frame *frame)
{
    const struct native_message *message = &frame->message;
    size_t operand_count = message->tensors.count + message->outputs.count;
    struct served_model *served = NULL;
    struct model_entry *entry;
    struct native_call *call;

    TRY(client_find_entry(client, message, &entry));
    TRY(call_new(client, &message->header, sizeof(struct inference) + operand_count * sizeof(struct operand),
                 message->header.frame_bytes, &call));

    struct inference *inference = CONTAINER_OF(call, struct inference, call);
    call->cancel = cancel;
    inference->flags = message->flags;
    inference->input_count = message->tensors.count;
    inference->output_count = message->outputs.count;
    inference->request.priority = (int)message->priority;
    inference->request.arrived_ns = frame->arrived_ns;
    inference->request.deadline_ns =
        message->timeout_ns ? frame->arrived_ns + (int64_t)message->timeout_ns : 0;
    inference->request.done = answer;
    inference->wait.deadline_ns = inference->request.deadline_ns;
    inference->wait.takes_any_version = !message->version;
    inference->wait.done = submit_take;

    status *failure = status_context(capture_all(inference, frame), "model \"%s\"", entry->name);
    if (!failure)
        failure = model_entry_acquire(entry, &inference->wait, &served);
    if (served || failure)
        submit_take(&inference->wait, served, failure);
    return NULL;
}
