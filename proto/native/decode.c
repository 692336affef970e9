#include "proto/native/layout.h"

#include <inttypes.h>
#include <string.h>

struct reader {
    const char *frame;
    size_t frame_bytes;
    size_t position;
    /* The field that next_field() found. */
    uint32_t tag;
    const char *value;
    size_t value_bytes;
};

status *native_decode_header(const void *bytes, size_t max_frame_bytes, struct native_header *out_header)
{
    struct wire_header wire;

    memcpy(&wire, bytes, sizeof wire);
    *out_header = (struct native_header){
        .type = (enum native_type)wire.type,
        .code = wire.code < STATUS_CODE_COUNT ? (enum status_code)wire.code : STATUS_INTERNAL,
        .descriptor_count = wire.descriptor_count,
        .frame_bytes = wire.frame_bytes,
        .id = wire.magic == NATIVE_MAGIC ? wire.id : 0,
    };
    REQUIRE(wire.magic == NATIVE_MAGIC, "a frame starts with the byte 0x%02x, not 0x%02x", NATIVE_MAGIC,
            wire.magic);
    if (wire.frame_bytes > max_frame_bytes)
        return TOO_LARGE("a frame of %" PRIu32 " bytes is over the limit of %zu", wire.frame_bytes,
                         max_frame_bytes);
    REQUIRE(wire.frame_bytes > 0 && wire.frame_bytes % NATIVE_ALIGNMENT == 0,
            "a frame's length is a positive multiple of %d, not %" PRIu32, NATIVE_ALIGNMENT,
            wire.frame_bytes);
    if (wire.descriptor_count > NATIVE_MAX_DESCRIPTORS)
        return TOO_LARGE("a frame carries at most %d descriptors, not %d", NATIVE_MAX_DESCRIPTORS,
                         wire.descriptor_count);
    return NULL;
}

/* Finds the next field that we know, or sets the tag to TAG_END. */
static status *next_field(struct reader *reader)
{
    struct wire_field field;

    reader->tag = TAG_END;
    while (reader->position < reader->frame_bytes) {
        memcpy(&field, reader->frame + reader->position, sizeof field);
        if (field.tag == TAG_END)
            break;
        reader->position += sizeof field;
        REQUIRE(field.value_bytes <= reader->frame_bytes - reader->position,
                "field %" PRIu32 " runs past the end of the frame", field.tag);
        reader->value = reader->frame + reader->position;
        reader->value_bytes = field.value_bytes;
        reader->position += align_up(field.value_bytes, FIELD_ALIGNMENT);
        if (field.tag < ARRAY_COUNT(native_fields)) {
            reader->tag = field.tag;
            break;
        }
    }
    return NULL;
}

static status *read_string(const char *value, size_t bytes, size_t max_bytes, const char **out_string)
{
    if (bytes > max_bytes)
        return TOO_LARGE("a name of %zu bytes is over the limit of %zu", bytes - 1, max_bytes - 1);
    REQUIRE(bytes > 0 && memchr(value, 0, bytes) == value + bytes - 1, "a string ends at its only zero byte");
    *out_string = value;
    return NULL;
}

static status *read_inline_data(const struct reader *reader, struct native_tensor *tensor)
{
    if (!dtype_size(tensor->dtype) || tensor->dtype == DTYPE_STRING)
        return UNSUPPORTED("the element type %s is not supported", dtype_name(tensor->dtype));
    TRY(shape_check(&tensor->shape));
    REQUIRE(tensor->offset_bytes % NATIVE_ALIGNMENT == 0,
            "inline data starts at a multiple of %d, not at %" PRIu64, NATIVE_ALIGNMENT,
            tensor->offset_bytes);

    size_t bytes = shape_bytes(&tensor->shape, tensor->dtype);

    REQUIRE(tensor->offset_bytes <= reader->frame_bytes &&
                bytes <= reader->frame_bytes - tensor->offset_bytes,
            "%zu bytes at offset %" PRIu64 " do not fit a frame of %zu", bytes, tensor->offset_bytes,
            reader->frame_bytes);
    tensor->data = reader->frame + tensor->offset_bytes;
    return NULL;
}

static status *read_tensor(const struct reader *reader, struct native_tensor *tensor)
{
    struct wire_tensor wire;

    REQUIRE(reader->value_bytes >= sizeof wire, "a tensor is cut short");
    memcpy(&wire, reader->value, sizeof wire);
    REQUIRE(wire.place <= NATIVE_PLACE_SLAB, "%d is not a place", wire.place);

    const char *dims = reader->value + sizeof wire;
    size_t dims_bytes = wire.rank * sizeof(int64_t);

    REQUIRE(dims_bytes + wire.name_bytes <= reader->value_bytes - sizeof wire, "a tensor is cut short");
    *tensor = (struct native_tensor){
        .place = (enum native_place)wire.place,
        .dtype = (enum dtype)wire.dtype,
        .shape.rank = wire.rank,
        .handle = wire.handle,
        .offset_bytes = wire.offset_bytes,
        .buffer = wire.buffer,
        .buffer_bytes = wire.buffer_bytes,
    };
    TRY(read_string(dims + dims_bytes, wire.name_bytes, NATIVE_MAX_NAME_BYTES, &tensor->name));
    if (wire.rank > SHAPE_MAX_RANK)
        return TOO_LARGE("\"%s\": a rank of %d is over the limit of %d", tensor->name, wire.rank,
                         SHAPE_MAX_RANK);
    memcpy(tensor->shape.dims, dims, dims_bytes);
    if (tensor->place == NATIVE_PLACE_INLINE)
        TRY_CONTEXT(read_inline_data(reader, tensor), "\"%s\"", tensor->name);
    return NULL;
}

static status *read_number(const struct reader *reader, uint64_t limit, uint64_t *out_number)
{
    REQUIRE(reader->value_bytes == sizeof *out_number, "a number has 8 bytes, not %zu", reader->value_bytes);
    memcpy(out_number, reader->value, sizeof *out_number);
    REQUIRE(*out_number <= limit, "expected at most %" PRIu64 ", got %" PRIu64, limit, *out_number);
    return NULL;
}

static status *read_numbers(const struct reader *reader, uint64_t limit, struct native_numbers *numbers)
{
    REQUIRE(reader->value_bytes % sizeof(uint64_t) == 0, "%zu bytes are no list of numbers",
            reader->value_bytes);
    numbers->items = (const void *)reader->value;
    numbers->count = reader->value_bytes / sizeof(uint64_t);
    if (numbers->count > limit)
        return TOO_LARGE("%zu items are over the limit of %" PRIu64, numbers->count, limit);
    return NULL;
}

static status *read_member(const struct reader *reader, const struct field *field, void *member)
{
    struct native_tensors *tensors = member;
    struct native_names *names = member;

    switch (field->kind) {
    case FIELD_NUMBER:
        return read_number(reader, field->limit, member);
    case FIELD_STRING:
        return read_string(reader->value, reader->value_bytes, field->limit, member);
    case FIELD_IDENTITY:
        REQUIRE(reader->value_bytes == NATIVE_IDENTITY_BYTES, "expected %d bytes, got %zu",
                NATIVE_IDENTITY_BYTES, reader->value_bytes);
        *(const uint8_t **)member = (const uint8_t *)reader->value;
        return NULL;
    case FIELD_TENSORS:
        return read_tensor(reader, (struct native_tensor *)&tensors->items[tensors->count++]);
    case FIELD_NAMES:
        return read_string(reader->value, reader->value_bytes, NATIVE_MAX_NAME_BYTES,
                           (const char **)&names->items[names->count++]);
    case FIELD_NUMBERS:
        return read_numbers(reader, field->limit, member);
    case FIELD_UNKNOWN:
        break;
    }
    return NULL;
}

static size_t item_bytes(enum field_kind kind)
{
    if (kind == FIELD_TENSORS)
        return sizeof(struct native_tensor);
    return kind == FIELD_NAMES ? sizeof(const char *) : 0;
}

/* Counts the repeated fields, and gives their lists room in one allocation. */
static status *allocate_lists(struct reader reader, struct native_message *message)
{
    size_t counts[ARRAY_COUNT(native_fields)] = { 0 };
    size_t bytes = 0;

    do {
        TRY(next_field(&reader));

        const struct field *field = &native_fields[reader.tag];

        bytes += item_bytes(field->kind);
        if (item_bytes(field->kind) && ++counts[reader.tag] > field->limit)
            return TOO_LARGE("a frame holds at most %" PRIu64 " %s", field->limit, field->name);
    } while (reader.tag != TAG_END);
    if (bytes == 0)
        return NULL;
    TRY_ALLOC(message->storage = malloc(bytes));

    char *room = message->storage;

    for (size_t tag = 1; tag < ARRAY_COUNT(native_fields); tag++) {
        void *member = (char *)message + native_fields[tag].member_offset;

        if (native_fields[tag].kind == FIELD_TENSORS)
            ((struct native_tensors *)member)->items = (void *)room;
        else if (native_fields[tag].kind == FIELD_NAMES)
            ((struct native_names *)member)->items = (void *)room;
        room += counts[tag] * item_bytes(native_fields[tag].kind);
    }
    return NULL;
}

static status *read_fields(struct reader reader, struct native_message *message)
{
    TRY(allocate_lists(reader, message));
    for (;;) {
        TRY(next_field(&reader));
        if (reader.tag == TAG_END)
            return NULL;

        const struct field *field = &native_fields[reader.tag];

        TRY_CONTEXT(read_member(&reader, field, (char *)message + field->member_offset), "%s", field->name);
    }
}

status *native_decode(const void *frame, size_t frame_bytes, struct native_message *out_message)
{
    *out_message = (struct native_message){ 0 };
    REQUIRE(frame_bytes >= NATIVE_HEADER_BYTES, "%zu bytes are too few for a frame", frame_bytes);
    TRY(native_decode_header(frame, frame_bytes, &out_message->header));

    struct reader reader = {
        .frame = frame,
        .frame_bytes = out_message->header.frame_bytes,
        .position = NATIVE_HEADER_BYTES,
    };
    status *failure = read_fields(reader, out_message);

    if (failure)
        native_message_fini(out_message);
    return failure;
}

void native_message_fini(struct native_message *message)
{
    free(message->storage);
    *message = (struct native_message){ .header = message->header };
}
