#include "daemon/api/native/client.h"

status *call_new(struct native_client *client, const struct native_header *header, size_t bytes,
                 size_t held_bytes, struct native_call **out_call)
{
    SCOPED(free) struct native_call *call = calloc(1, bytes);

    TRY_ALLOC(call);
    TRY(user_charge(client->peer->user, QUOTA_MESSAGE_BYTES, bytes + held_bytes));
    call->client = client;
    call->id = header->id;
    call->type = header->type;
    call->charged_bytes = bytes + held_bytes;
    list_append(&client->calls, &call->link);
    *out_call = TAKE(call);
    return NULL;
}

void call_free(struct native_call *call)
{
    user_release(call->client->peer->user, QUOTA_MESSAGE_BYTES, call->charged_bytes);
    list_remove(&call->link);
    client_changed(call->client);
    free(call);
}

void call_finish_take(struct native_call *call, status *failure)
{
    /* A reply that cannot be sent closes the client, which cancels its calls. */
    call->cancel = NULL;
    if (failure)
        output_fail_take(call->client, call->id, failure);
    else
        output_reply(call->client, call->id, NULL);
    call_free(call);
}

struct native_call *call_find(const struct native_client *client, uint64_t id)
{
    LIST_FOR_EACH(struct native_call, call, &client->calls, link)
        if (call->id == id)
            return call;
    return NULL;
}
