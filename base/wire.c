#include "base/wire.h"

#include "base/arithmetic.h"

#include <inttypes.h>
#include <string.h>

struct wire wire_over(const void *data, size_t bytes, const char *type_name)
{
    return (struct wire){
        .window = data, .window_end = bytes, .bytes = bytes, .container = "message", .content = type_name
    };
}

struct wire_field wire_whole(const struct wire *wire)
{
    return (struct wire_field){ .type = WIRE_BYTES, .value = wire->bytes, .end = wire->bytes };
}

static status *damaged(const struct wire *wire, const char *reason)
{
    return INVALID("the %s is damaged or is no %s: %s at byte %" PRIu64, wire->container, wire->content,
                   reason, wire->position);
}

/* `destination` may be NULL. */
status *wire_read(struct wire *wire, void *destination, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        if (wire->position == wire->window_end)
            TRY(wire->refill(wire));

        size_t count = MIN(bytes - done, wire->window_end - wire->position);

        if (destination)
            memcpy((char *)destination + done, wire->window + (wire->position - wire->window_start), count);
        wire->position += count;
        done += count;
    }
    return NULL;
}

static status *overrun(const struct wire *wire, uint64_t end)
{
    if (end == wire->bytes)
        return INVALID("the %s is cut short or is no %s: it ends after %" PRIu64
                       " bytes, in the middle of a field",
                       wire->container, wire->content, end);
    return damaged(wire, "a field runs past the end of its message");
}

static status *read_varint(struct wire *wire, uint64_t end, uint64_t *out_value)
{
    *out_value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        if (wire->position >= end)
            return overrun(wire, end);
        if (wire->position == wire->window_end)
            TRY(wire->refill(wire));

        uint8_t byte = wire->window[wire->position++ - wire->window_start];

        *out_value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return NULL;
    }
    return damaged(wire, "a number is too long");
}

static status *read_number(struct wire *wire, enum wire_type type, uint64_t end, uint64_t *out_bits)
{
    size_t bytes = type == WIRE_FIXED32 ? 4 : 8;

    if (type == WIRE_VARINT || type == WIRE_BYTES)
        return read_varint(wire, end, out_bits);
    if (bytes > end - wire->position)
        return overrun(wire, end);
    *out_bits = 0;
    return wire_read(wire, out_bits, bytes);
}

static status *read_field(struct wire *wire, uint64_t end, struct wire_field *out_field)
{
    uint64_t key;

    TRY(read_varint(wire, end, &key));

    enum wire_type type = key & 7;

    if (key < 8 || key > UINT32_MAX || (type > WIRE_BYTES && type != WIRE_FIXED32))
        return damaged(wire, "a field has no valid tag");
    *out_field = (struct wire_field){ .number = (uint32_t)(key >> 3), .type = type };
    TRY(read_number(wire, type, end, &out_field->value));

    uint64_t length = type == WIRE_BYTES ? out_field->value : 0;

    if (length > end - wire->position)
        return overrun(wire, end);
    out_field->end = wire->position + length;
    return NULL;
}

status *wire_visit(struct wire *wire, const struct wire_field *message, wire_visitor *visit, void *context)
{
    TRY(wire_expect(wire, message, WIRE_BYTES));
    while (wire->position < message->end) {
        struct wire_field field;

        TRY(read_field(wire, message->end, &field));
        TRY(visit(context, &field));
        TRY(wire_read(wire, NULL, field.end - wire->position));
    }
    return NULL;
}

status *wire_expect(const struct wire *wire, const struct wire_field *field, enum wire_type type)
{
    return field->type == type ? NULL : damaged(wire, "a field has the wrong encoding");
}

status *wire_integer(const struct wire *wire, const struct wire_field *field, int64_t *out_value)
{
    *out_value = (int64_t)field->value;
    return wire_expect(wire, field, WIRE_VARINT);
}

status *wire_visit_numbers(struct wire *wire, const struct wire_field *field, enum wire_type type,
                           wire_number_visitor *visit, void *context)
{
    if (field->type == type)
        return visit(context, field->value);
    TRY(wire_expect(wire, field, WIRE_BYTES));
    while (wire->position < field->end) {
        uint64_t bits;

        TRY(read_number(wire, type, field->end, &bits));
        TRY(visit(context, bits));
    }
    return NULL;
}
