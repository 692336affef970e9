/* The packed form of a value that is no plain tensor: strings, a sequence, a map or an empty optional. It is
 * how such a value passes between a client and the engine, as a tensor of DTYPE_PACKED with one dimension.
 * docs/contributing/protocol.md specifies it. A value is a head, and then:
 *
 *     PACKED_NONE       nothing
 *     PACKED_TENSOR     the elements; a string is a u32 length and its bytes
 *     PACKED_SEQUENCE   as many tensors as the head's one dimension says
 *     PACKED_MAP        a tensor of k keys, and a tensor of values: [k] for a map, or [n, k] for n maps
 *
 * The reader takes each length from the bytes once, so they may lie in memory that a client writes to. */
#pragma once

#include "base/arithmetic.h"
#include "base/shape.h"

/* docs/developing/models.md lists these. */
#define PACKED_MAX_STRING_BYTES (64 * MIB)
#define PACKED_MAX_BYTES GIB

enum packed_kind {
    PACKED_NONE,
    PACKED_TENSOR,
    PACKED_SEQUENCE,
    PACKED_MAP,
};

struct packed_head {
    enum packed_kind kind;
    enum dtype dtype; /* Of a tensor, or of the tensors of a sequence. */
    struct shape shape;
};

status *packed_check_string(size_t length);

struct packed_reader {
    const char *data;
    size_t bytes;
    size_t position;
};

/* The bytes that are left can hold what the head announces, so its counts may size an allocation. */
status *packed_read_head(struct packed_reader *reader, struct packed_head *out_head);

/* The same, where nothing but a tensor may come. */
status *packed_read_tensor_head(struct packed_reader *reader, struct packed_head *out_head);

/* All elements of the tensor of numbers whose head was just read. */
const void *packed_read_numbers(struct packed_reader *reader, const struct packed_head *head);

/* The next element of a tensor of strings. It is not terminated. */
status *packed_read_string(struct packed_reader *reader, const char **out_bytes, size_t *out_length);

/* Without `data` it only counts, so one function can first measure a value and then write it. */
struct packed_writer {
    char *data;
    size_t position;
};

void packed_write_head(struct packed_writer *writer, enum packed_kind kind, enum dtype dtype,
                       const struct shape *shape);
void packed_write_bytes(struct packed_writer *writer, const void *data, size_t bytes);
void packed_write_string(struct packed_writer *writer, const char *bytes, size_t length);

/* Refuses a value of more than PACKED_MAX_BYTES. */
status *packed_check_bytes(size_t bytes);
