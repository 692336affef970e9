/* Matches replies with their requests, and gives the caller what they hold. */
#include "client/lib/values.h"

#include <string.h>

enum {
    HELLO_ID = 1
};

static bool has_id(const void *entry, const void *id)
{
    return ((const inferd_result *)entry)->id == *(const uint64_t *)id;
}

static status *result_new(inferd_client *client, uint64_t id, inferd_result **out_result)
{
    inferd_result *result = malloc(sizeof *result);

    TRY_ALLOC(result);
    *result = (inferd_result){ .client = client_ref(client), .id = id };
    list_init(&result->link);
    *out_result = result;
    return NULL;
}

static void drop_reply(inferd_result *result)
{
    for (size_t i = 0; result->values && i < result->reply.tensors.count; i++)
        tensor_free_later((inferd_tensor *)result->values[i].tensor);
    free(TAKE(result->values));
    arena_fini(&result->unpacked);
    native_message_fini(&result->reply);
    free(TAKE(result->frame));
}

void inferd_result_free(inferd_result *result)
{
    if (!result)
        return;
    table_remove(&result->client->pending, hash_number(result->id), result);
    list_remove(&result->link);
    drop_reply(result);
    tensor_free_later(result->stage);
    status_free(result->failure);
    client_unref(result->client);
    free(result);
}

status *result_start(inferd_client *client, struct native_message *request, const int *fds,
                     inferd_result **out_result)
{
    SCOPED(inferd_result_free) inferd_result *result = NULL;

    REQUIRE_GIVEN(client);
    request->header.id = ++client->last_id;
    TRY(result_new(client, request->header.id, &result));
    TRY(table_insert(&client->pending, hash_number(result->id), result));
    TRY(client_send(client, request, fds));
    *out_result = TAKE(result);
    return NULL;
}

status *result_wait(inferd_result *result, int64_t deadline_ns)
{
    while (!result->is_answered) {
        client_receive(result->client, deadline_ns);
        if (!result->is_answered && deadline_ns != NO_DEADLINE && clock_now_ns() >= deadline_ns)
            return status_new(STATUS_DEADLINE_EXCEEDED, "inferd did not answer in time");
    }
    return TAKE(result->failure);
}

status *client_call(inferd_client *client, struct native_message *request, inferd_result **out_result)
{
    SCOPED(inferd_result_free) inferd_result *result = NULL;

    TRY(result_start(client, request, NULL, &result));
    TRY(result_wait(result, NO_DEADLINE));
    *out_result = TAKE(result);
    return NULL;
}

status *result_rearm(inferd_result *result)
{
    drop_reply(result);
    result->is_answered = false;
    return table_insert(&result->client->pending, hash_number(result->id), result);
}

static void finish(inferd_result *result)
{
    result->is_answered = true;
    if (result->stage)
        stage_release(TAKE(result->stage));
    if (result->is_submitted) {
        list_append(&result->client->finished, &result->link);
        client_update_event(result->client);
    }
}

void result_fail_all(inferd_client *client)
{
    size_t cursor = 0;

    for (inferd_result *result; (result = table_next(&client->pending, &cursor));) {
        result->failure = status_clone(client->failure);
        finish(result);
    }
    table_fini(&client->pending);
    client->pending = (struct table){ 0 };
}

static status *unpack_in_place(inferd_result *result, struct inferd_value *value)
{
    SCOPED(tensor_free_later) inferd_tensor *tensor = (inferd_tensor *)TAKE(value->tensor);

    return value_unpack(value, &result->unpacked);
}

static status *adopt_tensors(inferd_result *result, const int *fds)
{
    size_t used = 0;

    if (result->reply.tensors.count == 0)
        return NULL;
    TRY_ALLOC(result->values = calloc(result->reply.tensors.count, sizeof *result->values));
    for (size_t i = 0; i < result->reply.tensors.count; i++) {
        const struct native_tensor *given = &result->reply.tensors.items[i];
        inferd_tensor *tensor = NULL;

        if (given->place == NATIVE_PLACE_SHARED) {
            REQUIRE(!given->buffer_bytes || used < result->reply.header.descriptor_count,
                    "a buffer came without its descriptor");
            TRY(tensor_adopt(result->client, given, given->buffer_bytes ? fds[used++] : -1, &tensor));
        }
        result->values[i] = (struct inferd_value){
            .name = given->name,
            .dtype = (enum inferd_dtype)given->dtype,
            .shape = given->shape.dims,
            .rank = (size_t)given->shape.rank,
            .data = tensor ? tensor->data : given->data,
            .tensor = tensor,
        };
        if (given->dtype == DTYPE_PACKED && result->values[i].data)
            TRY(unpack_in_place(result, &result->values[i]));
    }
    return NULL;
}

static status *read_reply(inferd_result *result, const void *frame, size_t frame_bytes)
{
    const struct native_header *header = &result->reply.header;
    int fds[NATIVE_MAX_DESCRIPTORS];

    TRY_ALLOC(result->frame = malloc(frame_bytes));
    memcpy(result->frame, frame, frame_bytes);
    TRY_CONTEXT(native_decode(result->frame, frame_bytes, &result->reply), "a bad frame from inferd");
    TRY(descriptor_queue_take(&result->client->descriptors, header->descriptor_count, fds));

    status *failure = adopt_tensors(result, fds);

    descriptors_close(fds, header->descriptor_count);
    mappings_retire(result->client, result->reply.retired);
    if (header->code != STATUS_OK)
        result->failure = status_new(header->code, "%s", result->reply.text ? result->reply.text : "failed");
    return failure;
}

status *result_deliver(inferd_client *client, const void *frame, size_t frame_bytes)
{
    SCOPED(inferd_result_free) inferd_result *unclaimed = NULL;
    struct native_header header;
    inferd_result *result = NULL;

    TRY(native_decode_header(frame, frame_bytes, &header));
    if (header.type == NATIVE_REPLY || header.type == NATIVE_NEED_FILES)
        result = table_find(&client->pending, hash_number(header.id), has_id, &header.id);
    if (!result) {
        /* It can still bring buffers to map, and handles to give back. */
        TRY(result_new(client, 0, &unclaimed));
        TRY(read_reply(unclaimed, frame, frame_bytes));
        return header.type == NATIVE_REPLY && header.id <= HELLO_ID ? TAKE(unclaimed->failure) : NULL;
    }

    status *failure = read_reply(result, frame, frame_bytes);

    if (failure) {
        status_free(TAKE(result->failure));
        drop_reply(result);
        return failure;
    }
    table_remove(&client->pending, hash_number(result->id), result);
    finish(result);
    return NULL;
}

const inferd_error *inferd_result_error(const inferd_result *result)
{
    return as_error(result ? result->failure : status_null_handle());
}

uint64_t inferd_result_id(const inferd_result *result)
{
    return result ? result->id : 0;
}

void *inferd_result_context(const inferd_result *result)
{
    return result ? result->context : NULL;
}

uint64_t inferd_result_queue_ns(const inferd_result *result)
{
    return result ? result->reply.queue_ns : 0;
}

uint64_t inferd_result_compute_ns(const inferd_result *result)
{
    return result ? result->reply.compute_ns : 0;
}

const char *inferd_result_trace(const inferd_result *result)
{
    return result ? result->reply.json : NULL;
}

size_t inferd_result_count(const inferd_result *result)
{
    return result ? result->reply.tensors.count : 0;
}

const struct inferd_value *inferd_result_output(const inferd_result *result, size_t index)
{
    return index < inferd_result_count(result) ? &result->values[index] : NULL;
}

const struct inferd_value *inferd_result_find(const inferd_result *result, const char *name)
{
    for (size_t i = 0; name && i < inferd_result_count(result); i++)
        if (strcmp(result->values[i].name, name) == 0)
            return &result->values[i];
    return NULL;
}

inferd_tensor *inferd_result_take_tensor(inferd_result *result, size_t index)
{
    return index < inferd_result_count(result) ? (inferd_tensor *)TAKE(result->values[index].tensor) : NULL;
}
