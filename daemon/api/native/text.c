/* EMBED and RERANK. */
#include "daemon/api/native/handlers.h"
#include "daemon/call/text_call.h"

#include <string.h>

struct text_inference {
    struct native_request request;
    struct text_call text_call;
    struct text_job job;
    struct buffer *frame; /* Holds the texts and the prompt's name. */
    struct text_input inputs[];
};

static bool is_inline_vector(const struct native_tensor *tensor, enum dtype dtype)
{
    return tensor->place == NATIVE_PLACE_INLINE && tensor->dtype == dtype && tensor->shape.rank == 1;
}

static status *count_inputs(const struct native_message *message, size_t *out_count)
{
    const struct native_tensor *tensors = message->tensors.items;
    bool has_query = message->header.type == NATIVE_RERANK;

    REQUIRE(message->tensors.count == 2 && is_inline_vector(&tensors[0], DTYPE_U32) &&
                is_inline_vector(&tensors[1], DTYPE_U8),
            "texts come as two inline vectors: their lengths in uint32, then their bytes in uint8");
    REQUIRE(tensors[0].shape.dims[0] >= has_query, "the request has no query");
    *out_count = (size_t)tensors[0].shape.dims[0] - has_query;
    return text_count_check(*out_count);
}

static const char *kept(const struct text_inference *self, const struct native_frame *frame, const void *part)
{
    return (const char *)self->frame->data + ((const char *)part - frame->bytes);
}

static status *read_texts(struct text_inference *self, const struct native_frame *frame)
{
    const struct native_tensor *tensors = frame->message.tensors.items;
    const uint32_t *lengths = tensors[0].data;
    const char *next = kept(self, frame, tensors[1].data);
    size_t left_bytes = (size_t)tensors[1].shape.dims[0];
    struct text_input *input = self->inputs;
    struct text_span query = { 0 };

    for (int64_t i = 0; i < tensors[0].shape.dims[0]; i++) {
        struct text_span text = { next, lengths[i] };

        REQUIRE(text.bytes <= left_bytes, "the texts' lengths add up to more than their bytes");
        next += text.bytes;
        left_bytes -= text.bytes;
        if (self->job.task == TEXT_TASK_EMBED)
            *input++ = (struct text_input){ .first = text };
        else if (i > 0)
            *input++ = (struct text_input){ query, text };
        else
            query = text;
    }
    REQUIRE(left_bytes == 0, "the texts' lengths add up to less than their bytes");
    return NULL;
}

static status *read_job(struct text_inference *self, const struct native_frame *frame, size_t count)
{
    const struct native_message *message = &frame->message;

    TRY(frame_keep(frame, &self->frame));
    self->job = (struct text_job){
        .task = message->header.type == NATIVE_EMBED ? TEXT_TASK_EMBED : TEXT_TASK_RERANK,
        .inputs = self->inputs,
        .count = count,
        .prompt_name = message->prompt_name ? kept(self, frame, message->prompt_name) : NULL,
        .forbids_truncation = message->text_flags & NATIVE_TEXT_WHOLE,
        .normalize =
            message->text_flags & NATIVE_TEXT_NORMALIZE ? TEXT_NORMALIZE_YES : TEXT_NORMALIZE_DEFAULT,
        .dimensions = message->dimensions,
        .raw_scores = message->text_flags & NATIVE_TEXT_RAW_SCORES,
    };
    return read_texts(self, frame);
}

static void send_results(const struct text_inference *self)
{
    const struct view *results = &self->text_call.results;
    bool is_embedding = self->job.task == TEXT_TASK_EMBED;
    struct native_tensor tensor = {
        .name = is_embedding ? "embeddings" : "scores",
        .place = NATIVE_PLACE_INLINE,
        .dtype = DTYPE_F32,
        .shape = is_embedding ? results->shape : (struct shape){ 1, { results->shape.dims[0] } },
        .data = view_data(results),
    };

    output_reply(self->request.client, self->request.id,
                 &(struct native_message){ .tensors = { &tensor, 1 },
                                           .queue_ns = (uint64_t)self->text_call.call.queue_ns,
                                           .compute_ns = (uint64_t)self->text_call.call.compute_ns });
}

static void finish_take(struct text_call *text_call, status *failure)
{
    struct text_inference *self = CONTAINER_OF(text_call, struct text_inference, text_call);

    if (!failure)
        send_results(self);
    text_call_fini(text_call);
    buffer_unref(self->frame);
    if (failure)
        request_finish_take(&self->request, failure);
    else
        request_free(&self->request);
}

static void cancel(struct native_request *request)
{
    call_cancel(&CONTAINER_OF(request, struct text_inference, request)->text_call.call);
}

status *handle_text(struct native_client *client, struct native_frame *frame)
{
    const struct native_message *message = &frame->message;
    struct native_request *request;
    struct model_entry *entry;
    size_t count;

    TRY(client_find_entry(client, message, &entry));
    TRY_CONTEXT(count_inputs(message, &count), "model \"%s\"", entry->name);
    TRY(request_new(client, &message->header,
                    sizeof(struct text_inference) + count * sizeof(struct text_input),
                    message->header.frame_bytes, &request));

    struct text_inference *self = CONTAINER_OF(request, struct text_inference, request);
    struct call *call = &self->text_call.call;

    request->cancel = cancel;
    text_call_init(&self->text_call, client->api->calls, client->api->offload, client->peer);
    self->text_call.job = &self->job;
    self->text_call.done = finish_take;
    frame_set_terms(frame, request, call);

    status *failure = status_context(read_job(self, frame, count), "model \"%s\"", entry->name);
    if (failure)
        finish_take(&self->text_call, failure);
    else
        call_start_at(call, entry, !message->version);
    return NULL;
}
