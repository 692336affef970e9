#include "proto/http/payload.h"

#include "mem/pool.h"

#include <string.h>

struct payload payload_aligned_at(size_t position)
{
    return (struct payload){ .offset_bytes = -position % BUFFER_ALIGNMENT };
}

void payload_fini(struct payload *payload)
{
    buffer_unref(payload->buffer);
    *payload = (struct payload){ 0 };
}

const char *payload_data(const struct payload *payload)
{
    return payload->buffer ? (const char *)payload->buffer->data + payload->offset_bytes : "";
}

size_t payload_room(const struct payload *payload)
{
    return payload->buffer ? payload->buffer->bytes - payload->offset_bytes - payload->length : 0;
}

char *payload_end(const struct payload *payload)
{
    return (char *)payload->buffer->data + payload->offset_bytes + payload->length;
}

void payload_append(struct payload *payload, const void *data, size_t bytes)
{
    memcpy(payload_end(payload), data, bytes);
    payload->length += bytes;
}

status *payload_reserve(struct payload *payload, size_t total_bytes)
{
    struct buffer *larger;

    if (payload->buffer && total_bytes <= payload->length + payload_room(payload))
        return NULL;
    TRY(pool_acquire(MEMORY_MESSAGES, payload->offset_bytes + total_bytes, &larger));
    memcpy((char *)larger->data + payload->offset_bytes, payload_data(payload), payload->length);
    buffer_unref(payload->buffer);
    payload->buffer = larger;
    return NULL;
}
