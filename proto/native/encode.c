#include "proto/native/layout.h"

#include <string.h>

/* One walk over a message both measures and writes: without a frame, it only counts. */
struct writer {
    char *frame;
    size_t position;
    size_t data_position; /* Where the next inline tensor goes; counted from 0 while measuring. */
};

static void put(struct writer *writer, const void *data, size_t bytes)
{
    if (writer->frame)
        memcpy(writer->frame + writer->position, data, bytes);
    writer->position += bytes;
}

static void pad(struct writer *writer, size_t alignment)
{
    static const char zeros[NATIVE_ALIGNMENT];

    put(writer, zeros, align_up(writer->position, alignment) - writer->position);
}

static void put_field(struct writer *writer, uint32_t tag, const void *value, size_t bytes)
{
    struct wire_field field = { tag, (uint32_t)bytes };

    put(writer, &field, sizeof field);
    put(writer, value, bytes);
    pad(writer, FIELD_ALIGNMENT);
}

static size_t put_inline_data(struct writer *writer, const struct native_tensor *tensor)
{
    struct writer data = { .frame = writer->frame, .position = writer->data_position };
    size_t bytes = shape_bytes(&tensor->shape, tensor->dtype);
    size_t offset_bytes = data.position;

    if (tensor->data)
        put(&data, tensor->data, bytes);
    else
        data.position += bytes;
    pad(&data, NATIVE_ALIGNMENT);
    writer->data_position = data.position;
    return offset_bytes;
}

static void put_tensor(struct writer *writer, uint32_t tag, const struct native_tensor *tensor)
{
    const char *name = tensor->name ? tensor->name : "";
    size_t dims_bytes = (size_t)tensor->shape.rank * sizeof(int64_t);
    bool is_inline = tensor->place == NATIVE_PLACE_INLINE;
    struct wire_tensor wire = {
        .place = (uint8_t)tensor->place,
        .dtype = (uint8_t)tensor->dtype,
        .rank = (uint16_t)tensor->shape.rank,
        .name_bytes = (uint32_t)strlen(name) + 1,
        .handle = tensor->handle,
        .offset_bytes = is_inline ? put_inline_data(writer, tensor) : tensor->offset_bytes,
        .buffer = tensor->buffer,
        .buffer_bytes = tensor->buffer_bytes,
    };
    struct wire_field field = { tag, (uint32_t)(sizeof wire + dims_bytes + wire.name_bytes) };

    put(writer, &field, sizeof field);
    put(writer, &wire, sizeof wire);
    put(writer, tensor->shape.dims, dims_bytes);
    put(writer, name, wire.name_bytes);
    pad(writer, FIELD_ALIGNMENT);
}

static void put_member(struct writer *writer, uint32_t tag, const void *member)
{
    const char *const *string = member;
    const uint8_t *const *identity = member;
    const struct native_tensors *tensors = member;
    const struct native_names *names = member;
    const struct native_numbers *numbers = member;

    switch (native_fields[tag].kind) {
    case FIELD_NUMBER:
        if (*(const uint64_t *)member)
            put_field(writer, tag, member, sizeof(uint64_t));
        break;
    case FIELD_STRING:
        if (*string)
            put_field(writer, tag, *string, strlen(*string) + 1);
        break;
    case FIELD_IDENTITY:
        if (*identity)
            put_field(writer, tag, *identity, NATIVE_IDENTITY_BYTES);
        break;
    case FIELD_TENSORS:
        for (size_t i = 0; i < tensors->count; i++)
            put_tensor(writer, tag, &tensors->items[i]);
        break;
    case FIELD_NAMES:
        for (size_t i = 0; i < names->count; i++)
            put_field(writer, tag, names->items[i], strlen(names->items[i]) + 1);
        break;
    case FIELD_NUMBERS:
        if (numbers->count)
            put_field(writer, tag, numbers->items, numbers->count * sizeof(uint64_t));
        break;
    case FIELD_UNKNOWN:
        break;
    }
}

static void put_fields(struct writer *writer, const struct native_message *message)
{
    writer->position = NATIVE_HEADER_BYTES;
    for (uint32_t tag = 1; tag < ARRAY_COUNT(native_fields); tag++)
        put_member(writer, tag, (const char *)message + native_fields[tag].member_offset);
    put(writer, &(struct wire_field){ TAG_END, 0 }, sizeof(struct wire_field));
    pad(writer, NATIVE_ALIGNMENT);
}

status *native_measure(const struct native_message *message, size_t max_frame_bytes, size_t *out_frame_bytes)
{
    struct writer counter = { 0 };

    if (MAX(message->tensors.count, message->outputs.count) > NATIVE_MAX_TENSORS)
        return TOO_LARGE("a frame holds at most %d tensors", NATIVE_MAX_TENSORS);
    if (message->header.descriptor_count > NATIVE_MAX_DESCRIPTORS)
        return TOO_LARGE("a frame carries at most %d descriptors, not %zu", NATIVE_MAX_DESCRIPTORS,
                         message->header.descriptor_count);
    put_fields(&counter, message);
    *out_frame_bytes = counter.position + counter.data_position;
    if (*out_frame_bytes > max_frame_bytes)
        return TOO_LARGE("a frame of %zu bytes is over the limit of %zu", *out_frame_bytes, max_frame_bytes);
    return NULL;
}

void native_encode(const struct native_message *message, void *frame, size_t frame_bytes)
{
    struct writer counter = { 0 };
    struct wire_header header = {
        .magic = NATIVE_MAGIC,
        .type = (uint8_t)message->header.type,
        .code = (uint8_t)message->header.code,
        .descriptor_count = (uint8_t)message->header.descriptor_count,
        .frame_bytes = (uint32_t)frame_bytes,
        .id = message->header.id,
    };

    memcpy(frame, &header, sizeof header);
    put_fields(&counter, message);
    put_fields(&(struct writer){ .frame = frame, .data_position = counter.position }, message);
}
