#include "proto/grpc/message.h"

#include "base/array.h"
#include "base/utf8.h"
#include "base/wire.h"
#include "proto/grpc/transport.h"

#include <string.h>

enum {
    VARINT_MAX_BYTES = 10
};

void message_fini(struct message *message)
{
    for (size_t i = 0; i < message->splice_count; i++)
        view_fini(&message->splices[i].view);
    free(message->splices);
    text_fini(&message->text);
    *message = (struct message){ 0 };
}

static size_t encode_varint(uint64_t value, uint8_t out[VARINT_MAX_BYTES])
{
    size_t bytes = 0;

    for (; value >= 0x80; value >>= 7)
        out[bytes++] = (uint8_t)(value | 0x80);
    out[bytes++] = (uint8_t)value;
    return bytes;
}

static void append_varint(struct message *message, uint64_t value)
{
    uint8_t encoded[VARINT_MAX_BYTES];

    text_append(&message->text, encoded, encode_varint(value, encoded));
}

static void append_tag(struct message *message, uint32_t number, enum wire_type type)
{
    append_varint(message, number << 3 | type);
}

void message_add_integer(struct message *message, uint32_t number, uint64_t value)
{
    append_tag(message, number, WIRE_VARINT);
    append_varint(message, value);
}

void message_add_bytes(struct message *message, uint32_t number, const void *data, size_t bytes)
{
    append_tag(message, number, WIRE_BYTES);
    append_varint(message, bytes);
    text_append(&message->text, data, bytes);
}

void message_add_view_take(struct message *message, uint32_t number, struct view view)
{
    append_tag(message, number, WIRE_BYTES);
    append_varint(message, view_bytes(&view));
    if (!status_consume(
            ARRAY_RESERVE(message->splices, message->splice_capacity, message->splice_count + 1))) {
        message->text.failed = true;
        view_fini(&view);
        return;
    }
    message->splices[message->splice_count++] = (struct splice){ message->text.length, view };
    message->spliced_bytes += view_bytes(&view);
}

void message_add_string(struct message *message, uint32_t number, const char *string)
{
    struct message_mark mark = message_open(message, number);

    if (utf8_is_valid(string, strlen(string)))
        text_append_string(&message->text, string);
    else
        text_append_printable(&message->text, string);
    message_close(message, mark);
}

struct message_mark message_open(struct message *message, uint32_t number)
{
    append_tag(message, number, WIRE_BYTES);
    return (struct message_mark){ message->text.length, message->splice_count, message->spliced_bytes };
}

size_t message_bytes(const struct message *message)
{
    return message->text.length + message->spliced_bytes;
}

static void insert(struct message *message, struct message_mark mark, const uint8_t *data, size_t bytes)
{
    struct text *text = &message->text;

    if (!text_reserve(text, bytes))
        return;
    memmove(text->data + mark.position + bytes, text->data + mark.position, text->length - mark.position);
    memcpy(text->data + mark.position, data, bytes);
    text_commit(text, bytes);
    for (size_t i = mark.splice_count; i < message->splice_count; i++)
        message->splices[i].position += bytes;
}

void message_close(struct message *message, struct message_mark mark)
{
    uint8_t length[VARINT_MAX_BYTES];

    insert(message, mark, length,
           encode_varint(message_bytes(message) - mark.position - mark.spliced_bytes, length));
}

status *message_seal(struct message *message)
{
    size_t bytes = message_bytes(message);
    uint8_t prefix[GRPC_PREFIX_BYTES];

    if (bytes > INT32_MAX)
        return TOO_LARGE("the reply takes %s, and a gRPC message holds less than 2 GiB",
                         bytes_text(bytes).text);
    grpc_write_prefix((uint32_t)bytes, prefix);
    insert(message, (struct message_mark){ 0 }, prefix, sizeof prefix);
    return text_status(&message->text);
}

static size_t copy_from(const char *data, size_t end, size_t *position, uint8_t *out, size_t capacity)
{
    size_t bytes = MIN(end - *position, capacity);

    memcpy(out, data + *position, bytes);
    *position += bytes;
    return bytes;
}

size_t message_read(struct message *message, uint8_t *out, size_t capacity)
{
    size_t wanted = MIN(capacity, message_bytes(message) - message->read_bytes);

    for (size_t done = 0; done < wanted;) {
        bool has_splice = message->splice_index < message->splice_count;
        size_t text_end =
            has_splice ? message->splices[message->splice_index].position : message->text.length;

        done += copy_from(message->text.data, text_end, &message->text_position, out + done, wanted - done);
        if (done == wanted)
            break;

        const struct view *view = &message->splices[message->splice_index].view;

        done += copy_from(view_data(view), view_bytes(view), &message->splice_position, out + done,
                          wanted - done);
        if (message->splice_position == view_bytes(view)) {
            message->splice_index++;
            message->splice_position = 0;
        }
    }
    message->read_bytes += wanted;
    return wanted;
}
