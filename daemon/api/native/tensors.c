#include "daemon/api/native/tensors.h"

#include "daemon/api/native/handlers.h"

status *tensors_send(struct native_client *client, uint64_t id, struct native_message *reply,
                     const struct view *const *lent, size_t lent_count)
{
    struct buffer *unsent[NATIVE_MAX_DESCRIPTORS];
    int fds[NATIVE_MAX_DESCRIPTORS];
    size_t count = 0;

    for (size_t i = 0; i < reply->tensors.count; i++) {
        const struct view *view;

        if (!reply->tensors.items[i].buffer_bytes)
            continue;
        if (count == NATIVE_MAX_DESCRIPTORS)
            return TOO_LARGE("a reply can bring at most %d new shared tensors", NATIVE_MAX_DESCRIPTORS);
        TRY(handles_find(&client->handles, reply->tensors.items[i].handle, &view));
        unsent[count] = view->buffer;
        fds[count++] = shared_buffer_descriptor(view->buffer);
    }
    reply->header = (struct native_header){ .type = NATIVE_REPLY, .descriptor_count = count, .id = id };
    TRY(output_send_lent(client, reply, count ? fds : NULL, lent, lent_count));
    for (size_t i = 0; i < count; i++)
        shared_buffer_mark_sent(unsent[i]);
    return NULL;
}

void tensors_take_back(struct native_client *client, const struct native_tensors *tensors)
{
    for (size_t i = 0; i < tensors->count; i++)
        if (tensors->items[i].place >= NATIVE_PLACE_SHARED)
            status_free(handles_release(&client->handles, &tensors->items[i].handle, 1, false));
}

static status *reply_with_handle(struct native_client *client, uint64_t id, const struct view *view)
{
    struct native_tensor tensor;
    struct native_message reply = { .tensors = { &tensor, 1 } };

    TRY(handles_add(&client->handles, view, &tensor));

    status *failure = tensors_send(client, id, &reply, NULL, 0);
    if (failure)
        tensors_take_back(client, &reply.tensors);
    return failure;
}

static status *only_tensor(const struct native_message *message, const struct native_tensor **out_tensor)
{
    REQUIRE(message->tensors.count == 1, "expected one tensor, got %zu", message->tensors.count);
    *out_tensor = message->tensors.items;
    return NULL;
}

status *handle_tensor_create(struct native_client *client, struct native_frame *frame)
{
    SCOPED_FINI(view_fini) struct view view = { 0 };
    const struct native_tensor *wanted;

    TRY(only_tensor(&frame->message, &wanted));
    TRY(handles_open_pool(&client->handles));
    TRY(handles_allocate(&client->handles, wanted->dtype, &wanted->shape, true, &view));
    return reply_with_handle(client, frame->message.header.id, &view);
}

status *handle_tensor_reshape(struct native_client *client, struct native_frame *frame)
{
    SCOPED_FINI(view_fini) struct view view = { 0 };
    const struct native_tensor *wanted;
    const struct view *original;

    TRY(only_tensor(&frame->message, &wanted));
    TRY(handles_find(&client->handles, wanted->handle, &original));
    TRY(view_reshape(original, &wanted->shape, &view));
    return reply_with_handle(client, frame->message.header.id, &view);
}
