#include "base/packed.h"

#include "base/text.h"

#include <string.h>

enum {
    HEAD_ALIGNMENT = 8
};

/* Followed by the dimensions. */
struct wire_head {
    uint8_t kind;
    uint8_t dtype;
    uint16_t rank;
    uint32_t reserved;
};

status *packed_check_string(size_t length)
{
    if (length > PACKED_MAX_STRING_BYTES)
        return TOO_LARGE("a string of %zu bytes is over the limit of %s", length,
                         bytes_text(PACKED_MAX_STRING_BYTES).text);
    return NULL;
}

status *packed_check_bytes(size_t bytes)
{
    if (bytes > PACKED_MAX_BYTES)
        return TOO_LARGE("the value is over the limit of %s for strings, sequences and maps",
                         bytes_text(PACKED_MAX_BYTES).text);
    return NULL;
}

static status *require_left(const struct packed_reader *reader, size_t bytes)
{
    REQUIRE(reader->position <= reader->bytes && bytes <= reader->bytes - reader->position,
            "the value is cut short: it needs %zu bytes at offset %zu, but has %zu in all", bytes,
            reader->position, reader->bytes);
    return NULL;
}

static status *read_once(struct packed_reader *reader, void *out_copy, size_t bytes)
{
    TRY(require_left(reader, bytes));
    memcpy(out_copy, reader->data + reader->position, bytes);
    /* Or the compiler could read the source again in place of the copy. */
    __asm__ volatile("" : : "r"(out_copy) : "memory");
    reader->position += bytes;
    return NULL;
}

static size_t least_item_bytes(const struct packed_head *head)
{
    if (head->kind == PACKED_SEQUENCE)
        return sizeof(struct wire_head);
    return head->dtype == DTYPE_STRING ? sizeof(uint32_t) : dtype_size(head->dtype);
}

status *packed_read_head(struct packed_reader *reader, struct packed_head *out_head)
{
    struct wire_head wire;

    reader->position = align_up(reader->position, HEAD_ALIGNMENT);
    TRY(read_once(reader, &wire, sizeof wire));
    REQUIRE(wire.kind <= PACKED_MAP, "%d is no kind of value", wire.kind);
    *out_head = (struct packed_head){ wire.kind, wire.dtype, { .rank = wire.rank } };
    if (wire.rank <= SHAPE_MAX_RANK)
        TRY(read_once(reader, out_head->shape.dims, wire.rank * sizeof(int64_t)));
    TRY(shape_check(&out_head->shape));
    if (wire.kind == PACKED_NONE || wire.kind == PACKED_MAP)
        return NULL;
    REQUIRE(wire.kind == PACKED_TENSOR || wire.rank == 1, "a sequence has one dimension, not %d", wire.rank);
    if (wire.kind == PACKED_TENSOR && wire.dtype != DTYPE_STRING && !dtype_is_plain(wire.dtype))
        return UNSUPPORTED("the element type %s is not supported", dtype_name(wire.dtype));
    return require_left(reader, (size_t)shape_count(&out_head->shape) * least_item_bytes(out_head));
}

status *packed_read_tensor_head(struct packed_reader *reader, struct packed_head *out_head)
{
    TRY(packed_read_head(reader, out_head));
    REQUIRE(out_head->kind == PACKED_TENSOR, "a sequence or a map holds only tensors");
    return NULL;
}

const void *packed_read_numbers(struct packed_reader *reader, const struct packed_head *head)
{
    const char *numbers = reader->data + reader->position;

    reader->position += shape_bytes(&head->shape, head->dtype);
    return numbers;
}

status *packed_read_string(struct packed_reader *reader, const char **out_bytes, size_t *out_length)
{
    uint32_t length;

    TRY(read_once(reader, &length, sizeof length));
    TRY(require_left(reader, length));
    TRY(packed_check_string(length));
    *out_bytes = reader->data + reader->position;
    *out_length = length;
    reader->position += length;
    return NULL;
}

void packed_write_bytes(struct packed_writer *writer, const void *data, size_t bytes)
{
    if (writer->data && bytes > 0)
        memcpy(writer->data + writer->position, data, bytes);
    writer->position += bytes;
}

void packed_write_head(struct packed_writer *writer, enum packed_kind kind, enum dtype dtype,
                       const struct shape *shape)
{
    static const char padding[HEAD_ALIGNMENT];
    struct wire_head wire = { (uint8_t)kind, (uint8_t)dtype, (uint16_t)shape->rank };

    packed_write_bytes(writer, padding, align_up(writer->position, HEAD_ALIGNMENT) - writer->position);
    packed_write_bytes(writer, &wire, sizeof wire);
    packed_write_bytes(writer, shape->dims, wire.rank * sizeof(int64_t));
}

void packed_write_string(struct packed_writer *writer, const char *bytes, size_t length)
{
    packed_write_bytes(writer, &(uint32_t){ (uint32_t)length }, sizeof(uint32_t));
    packed_write_bytes(writer, bytes, length);
}
