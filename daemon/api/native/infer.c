/* INFER: from a frame's tensors to a call, and from the run's outputs to the reply. */
#include "daemon/api/native/handlers.h"
#include "daemon/api/native/slab.h"
#include "daemon/api/native/tensors.h"
#include "daemon/call/binding.h"

#include <string.h>

/* An input, or an output that was asked for. An output has a view only if the caller gave it a tensor. */
struct operand {
    const char *name;
    struct view view;
    uint64_t handle;
    uint64_t handle_offset_bytes;
};

struct inference {
    struct native_request request;
    struct call call;
    struct binding binding; /* Workers read it. */
    uint64_t flags;
    struct buffer *frame; /* Holds the names and the inline inputs. */

    bool takes_slab;
    struct extent *past;
    struct extent *present;

    size_t input_count;
    size_t output_count;
    struct operand operands[]; /* The inputs, then the outputs. */
};

/* ---- Arrival. Handles are resolved at once, so that the client may release them straight after. ---- */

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
        TRY(handles_resolve(&inference->request.client->handles, tensor, &operand->view));
        if (is_input && is_staged(&inference->request.client->handles, tensor))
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
    TRY(frame_keep(frame, &inference->frame));
    for (size_t i = 0; i < inference->input_count + inference->output_count; i++) {
        bool is_input = i < inference->input_count;
        const struct native_tensor *tensor = is_input
                                                 ? &frame->message.tensors.items[i]
                                                 : &frame->message.outputs.items[i - inference->input_count];

        TRY_CONTEXT(capture(inference, frame, tensor, is_input, &inference->operands[i]), "%s \"%.200s\"",
                    is_input ? "input" : "output", tensor->name);
    }
    if (frame->message.past)
        TRY_CONTEXT(handles_acquire_extent(&inference->request.client->handles, frame->message.past,
                                           &inference->past),
                    "the past");
    return handles_open_pool(&inference->request.client->handles);
}

/* ---- Submission, once the model is there. ---- */

/* NULL unless the request names this output of the model. */
static const struct operand *asked_for(const struct inference *inference, size_t port)
{
    const struct binding *binding = &inference->binding;

    return binding->wanted[port] ? &inference->operands[inference->input_count + binding->positions[port]]
                                 : NULL;
}

/* On a worker. */
static status *place_output(void *context, size_t index, enum dtype dtype, const struct shape *shape,
                            struct view *out_view)
{
    const struct inference *inference = context;
    const struct handles *handles = &inference->request.client->handles;
    const struct operand *output = asked_for(inference, index);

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

/* On a worker. Past the user's limits, each output finds its own place. */
static void place_slab(void *context, const struct shape *shape, bool appends, struct view *out_view)
{
    struct inference *inference = context;

    if (status_consume(extent_new(appends ? inference->past : NULL, inference->request.client->handles.pool,
                                  inference->call.served->model, shape, &inference->present)))
        *out_view = view_clone(extent_slab(inference->present));
}

static status *bind_output(struct inference *inference, const struct operand *output)
{
    TRY(binding_add_output(&inference->binding, output->name));
    if (!output->view.buffer)
        return NULL;
    inference->takes_slab = false;
    for (const struct operand *other = inference->operands; other < output; other++)
        REQUIRE(!other->view.buffer || !view_overlaps(&other->view, &output->view),
                "the tensor that is to receive output \"%s\" overlaps that of \"%s\"", output->name,
                other->name);
    return NULL;
}

static status *prepare(struct call *call, size_t index, struct run_options *out_options)
{
    struct inference *inference = CONTAINER_OF(call, struct inference, call);
    const struct operand *inputs = inference->operands;

    TRY(binding_init(&inference->binding, call->served, false));
    for (size_t i = 0; i < inference->input_count; i++)
        TRY(binding_add_input(&inference->binding, inputs[i].name, &inputs[i].view));
    for (size_t i = 0; i < inference->output_count; i++)
        TRY(bind_output(inference, &inference->operands[inference->input_count + i]));
    *out_options = binding_options(&inference->binding);
    out_options->place_output = place_output;
    out_options->context = inference;
    out_options->place_slab = inference->takes_slab ? place_slab : NULL;
    if (inference->past) {
        TRY(extent_bind(inference->past, call->served->model, &inference->binding));
        out_options->past_capacity = extent_slab(inference->past)->shape.dims[3];
    }
    out_options->trace = inference->flags & NATIVE_FLAG_TRACE;
    return NULL;
}

/* ---- The reply ---- */

/* A large copy would hold up the loop. But a reply keeps alive little more than its reader is charged for. */
static bool is_worth_lending(const struct view *view)
{
    return view_bytes(view) > NATIVE_INLINE_BYTES && view_bytes(view) >= view->buffer->bytes / 2;
}

static status *describe_output(struct inference *inference, const struct view *view, size_t port,
                               size_t *descriptors, struct native_tensor *tensor)
{
    const struct operand *output = asked_for(inference, port);
    struct handles *handles = &inference->request.client->handles;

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
        tensor->data = is_worth_lending(view) ? NULL : view_data(view);
        buffer_count_copy(view_bytes(view));
    }
    return NULL;
}

static status *send_reply(struct inference *inference, const struct run *run, struct native_tensor *results,
                          size_t count, struct native_message *reply)
{
    const struct binding *binding = &inference->binding;
    SCOPED_FINI(text_fini) struct text trace = { 0 };
    SCOPED_FINI(text_fini) struct text caches = { 0 };
    const struct view *lent[NATIVE_MAX_TENSORS];
    size_t lent_count = 0;
    size_t descriptors = 0;

    if (inference->present) {
        TRY(slab_describe(inference->call.served->model, binding, &caches));
        TRY(handles_add_extent(&inference->request.client->handles, inference->present, results));
        reply->caches = caches.data;
        reply->cache_length = (uint64_t)extent_length(inference->present);
        reply->tensors.count = descriptors = 1;
    }
    if (inference->flags & NATIVE_FLAG_TRACE)
        TRY(run_trace_json(run, &trace));
    reply->json = trace.data;
    for (size_t i = 0; i < count; i++) {
        size_t port = binding->output_count ? binding->outputs[i] : i;
        struct native_tensor *result = &results[reply->tensors.count];

        /* It is in the slab. */
        if (!run_output(run, port)->buffer)
            continue;
        if (run_output(run, port)->dtype == DTYPE_PACKED && !inference->request.client->takes_packed_values)
            return UNSUPPORTED("output \"%s\" is %s, which this client is too old to receive; upgrade it",
                               binding->info->outputs[port].name,
                               port_type_text(&binding->info->outputs[port]).text);
        TRY(describe_output(inference, run_output(run, port), port, &descriptors, result));
        result->name = binding->info->outputs[port].name;
        if (result->place == NATIVE_PLACE_INLINE && is_worth_lending(run_output(run, port)) &&
            lent_count < ARRAY_COUNT(lent))
            lent[lent_count++] = run_output(run, port);
        reply->tensors.count++;
    }
    return tensors_send(inference->request.client, inference->request.id, reply, lent, lent_count);
}

/* The reply goes from here, while the run still holds the inline outputs. */
static status *collect(struct call *call, size_t index, const struct run *run)
{
    struct inference *inference = CONTAINER_OF(call, struct inference, call);
    size_t count = inference->output_count ?: inference->binding.info->output_count;
    SCOPED(free) struct native_tensor *results = calloc(count + 1, sizeof *results);
    struct native_message reply = {
        .tensors.items = results,
        .queue_ns = (uint64_t)call->queue_ns,
        .compute_ns = (uint64_t)call->compute_ns,
    };

    TRY_ALLOC(results);

    status *failure = send_reply(inference, run, results, count, &reply);
    if (failure)
        tensors_take_back(inference->request.client, &reply.tensors);
    return failure;
}

static void finish_take(struct call *call, status *failure)
{
    struct inference *inference = CONTAINER_OF(call, struct inference, call);

    call_fini(call);
    binding_fini(&inference->binding);
    for (size_t i = 0; i < inference->input_count + inference->output_count; i++)
        view_fini(&inference->operands[i].view);
    buffer_unref(inference->frame);
    extent_unref(inference->present);
    extent_unref(inference->past);
    if (failure)
        request_finish_take(&inference->request, failure);
    else
        request_free(&inference->request);
}

static void cancel(struct native_request *request)
{
    call_cancel(&CONTAINER_OF(request, struct inference, request)->call);
}

status *handle_infer(struct native_client *client, struct native_frame *frame)
{
    static const struct call_ops ops = { .prepare = prepare, .collect = collect, .done = finish_take };
    const struct native_message *message = &frame->message;
    size_t operand_count = message->tensors.count + message->outputs.count;
    struct model_entry *entry;
    struct native_request *request;

    TRY(client_find_entry(client, message, &entry));
    TRY(request_new(client, &message->header,
                    sizeof(struct inference) + operand_count * sizeof(struct operand),
                    message->header.frame_bytes, &request));

    struct inference *inference = CONTAINER_OF(request, struct inference, request);
    struct call *call = &inference->call;

    request->cancel = cancel;
    inference->flags = message->flags;
    inference->takes_slab = message->takes_slab && !(message->flags & NATIVE_FLAG_KEEP);
    inference->input_count = message->tensors.count;
    inference->output_count = message->outputs.count;
    call_init(call, client->api->calls, client->peer, &ops);
    frame_set_terms(frame, request, call);

    status *failure = status_context(capture_all(inference, frame), "model \"%s\"", entry->name);
    if (failure)
        finish_take(call, failure);
    else
        call_start_at(call, entry, !message->version);
    return NULL;
}
