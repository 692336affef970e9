/* The values are read twice: to count them, so that no shape alone can claim memory, and to store them. */
#include "proto/grpc/contents.h"

#include "proto/kserve/strings.h"
#include "proto/triton/datatypes.h"

#include <inttypes.h>
#include <string.h>

enum {
    CONTENTS_FIELD = 5,
    LAST_HOME = 8,
};

/* The field that holds a type's values. */
struct home {
    uint32_t number;
    const char *name;
    enum wire_type type;
};

static const struct home homes[DTYPE_COUNT] = {
    [DTYPE_BOOL] = { 1, "bool_contents", WIRE_VARINT },  [DTYPE_I8] = { 2, "int_contents", WIRE_VARINT },
    [DTYPE_I16] = { 2, "int_contents", WIRE_VARINT },    [DTYPE_I32] = { 2, "int_contents", WIRE_VARINT },
    [DTYPE_I64] = { 3, "int64_contents", WIRE_VARINT },  [DTYPE_U8] = { 4, "uint_contents", WIRE_VARINT },
    [DTYPE_U16] = { 4, "uint_contents", WIRE_VARINT },   [DTYPE_U32] = { 4, "uint_contents", WIRE_VARINT },
    [DTYPE_U64] = { 5, "uint64_contents", WIRE_VARINT }, [DTYPE_F32] = { 6, "fp32_contents", WIRE_FIXED32 },
    [DTYPE_F64] = { 7, "fp64_contents", WIRE_FIXED64 },  [DTYPE_STRING] = { 8, "bytes_contents", WIRE_BYTES },
};

struct filling {
    enum dtype dtype;
    int64_t count;
    struct packed_writer writer;
};

static bool fits(enum dtype dtype, uint64_t bits)
{
    int width = 8 * (int)dtype_size(dtype);
    uint64_t offset = dtype_is_signed_integer(dtype) ? (uint64_t)1 << (width - 1) : 0;

    return width == 64 || (bits + offset) >> width == 0;
}

static status *add_number(void *context, uint64_t bits)
{
    struct filling *filling = context;
    uint64_t value = filling->dtype == DTYPE_BOOL ? bits != 0 : bits;

    REQUIRE(fits(filling->dtype, value), "element %" PRId64 " is %" PRId64 ", which %s cannot hold",
            filling->count, (int64_t)value, kserve_type_name(filling->dtype));
    packed_write_bytes(&filling->writer, &value, dtype_size(filling->dtype));
    filling->count++;
    return NULL;
}

static status *contents_field(struct reader *reader, const struct wire_field *field, void *target)
{
    struct filling *filling = target;
    const struct home *home = &homes[filling->dtype];
    const char *data = payload_data(reader->payload) + reader->wire.position;
    const char *type_name = kserve_type_name(filling->dtype);
    size_t element_bytes = dtype_size(filling->dtype);

    if (field->number > LAST_HOME)
        return NULL;
    REQUIRE(home->number, "%s can only be sent in raw_input_contents", type_name);
    REQUIRE(field->number == home->number, "the values of %s belong in %s", type_name, home->name);
    if (home->type == WIRE_BYTES) {
        TRY(wire_expect(&reader->wire, field, WIRE_BYTES));
        TRY(packed_check_string(field->value));
        packed_write_string(&filling->writer, data, field->value);
        filling->count++;
        return NULL;
    }
    if (home->type == WIRE_VARINT || field->type != WIRE_BYTES || field->value % element_bytes != 0)
        return wire_visit_numbers(&reader->wire, field, home->type, add_number, filling);
    /* Packed floats lie as they do in a tensor. */
    packed_write_bytes(&filling->writer, data, field->value);
    filling->count += (int64_t)(field->value / element_bytes);
    return NULL;
}

static status *tensor_field(struct reader *reader, const struct wire_field *field, void *target)
{
    return field->number == CONTENTS_FIELD ? reader_visit(reader, field, contents_field, target) : NULL;
}

static status *fill(const struct reader *reader, const struct wire_field *tensor, struct filling *filling)
{
    struct reader again = *reader;

    again.wire.position = tensor->end - tensor->value;
    return reader_visit(&again, tensor, tensor_field, filling);
}

status *contents_read(const struct reader *reader, const struct wire_field *tensor, enum dtype dtype,
                      const struct shape *shape, struct view *out_view)
{
    struct filling counted = { dtype };
    struct filling stored = { dtype };

    TRY(fill(reader, tensor, &counted));
    REQUIRE(counted.count == shape_count(shape),
            "shape %s has %" PRId64 " elements, but its contents have %" PRId64, shape_text(shape).text,
            shape_count(shape), counted.count);
    if (dtype == DTYPE_STRING) {
        TRY(strings_init(out_view, shape, counted.writer.position, &stored.writer));
    } else {
        TRY(view_init_pooled(out_view, dtype, shape));
        stored.writer.data = view_data(out_view);
    }
    buffer_count_copy(counted.writer.position);
    return fill(reader, tensor, &stored);
}
