/* Reads Protocol Buffers, strictly forwards, and never past the end of a field or of the input. It allocates
 * nothing, and nests only as deep as its visitors do. */
#pragma once

#include "base/status.h"

#include <stdint.h>

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

/* It reads from a window on the input, which for bytes in memory is all of them. */
struct wire {
    const uint8_t *window;
    uint64_t window_start;
    uint64_t window_end;
    uint64_t position;
    uint64_t bytes;
    /* Called when the position is at the window's end, to move the window on by at least a byte. */
    status *(*refill)(struct wire *wire);

    /* For errors: "the file is no ONNX model". */
    const char *container;
    const char *content;
};

struct wire_field {
    uint32_t number;
    enum wire_type type;
    uint64_t value; /* The number, or the length of what follows. */
    uint64_t end;
};

/* Over a message in memory. */
struct wire wire_over(const void *data, size_t bytes, const char *type_name);

/* The outermost message, as a field. */
struct wire_field wire_whole(const struct wire *wire);

/* Calls `visit` for each field of `message`, and skips what it leaves unread. */
typedef status *wire_visitor(void *context, const struct wire_field *field);
status *wire_visit(struct wire *wire, const struct wire_field *message, wire_visitor *visit, void *context);

status *wire_expect(const struct wire *wire, const struct wire_field *field, enum wire_type type);
status *wire_integer(const struct wire *wire, const struct wire_field *field, int64_t *out_value);

/* Calls `visit` for each number of a repeated field of this type, packed or not. */
typedef status *wire_number_visitor(void *context, uint64_t bits);
status *wire_visit_numbers(struct wire *wire, const struct wire_field *field, enum wire_type type,
                           wire_number_visitor *visit, void *context);

/* The next bytes of the current field. */
status *wire_read(struct wire *wire, void *destination, size_t bytes);
