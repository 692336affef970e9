#include "proto/kserve/json_tensor.h"

#include "base/decimal.h"
#include "base/half.h"
#include "base/text_file.h"
#include "proto/kserve/strings.h"
#include "proto/triton/datatypes.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    PRINT_BLOCK = 1024 /* Elements printed for each reservation. */
};

struct filling {
    struct json_reader *reader;
    const struct view *view;
    void *data;
    int64_t count;
    int64_t filled;
    struct packed_writer *strings; /* Receives the elements of a tensor of BYTES. */
    struct text *string;
};

static void store_bits(void *data, size_t element_bytes, int64_t index, uint64_t bits)
{
    if (element_bytes == 8)
        ((uint64_t *)data)[index] = bits;
    else if (element_bytes == 4)
        ((uint32_t *)data)[index] = (uint32_t)bits;
    else if (element_bytes == 2)
        ((uint16_t *)data)[index] = (uint16_t)bits;
    else
        ((uint8_t *)data)[index] = (uint8_t)bits;
}

/* False if the type cannot hold the number. */
static bool to_bits(const struct decimal *number, enum dtype dtype, uint64_t *out_bits)
{
    int spare_bits = dtype == DTYPE_BOOL ? 63 : 64 - 8 * (int)dtype_size(dtype);

    if (dtype == DTYPE_F64) {
        memcpy(out_bits, &(double){ decimal_to_f64(number) }, sizeof *out_bits);
        return true;
    }
    if (dtype_is_float(dtype)) {
        float value = decimal_to_f32(number);

        *out_bits = dtype == DTYPE_F32   ? f32_bits(value)
                    : dtype == DTYPE_F16 ? f32_to_f16(value)
                                         : f32_to_bf16(value);
        return true;
    }
    if (!dtype_is_signed_integer(dtype))
        return decimal_to_u64(number, out_bits) && *out_bits <= UINT64_MAX >> spare_bits;

    int64_t value;

    if (!decimal_to_i64(number, &value))
        return false;
    *out_bits = (uint64_t)value;
    return value <= INT64_MAX >> spare_bits && value >= INT64_MIN >> spare_bits;
}

static status *fail_here(const struct filling *filling, status *failure)
{
    return text_file_locate(failure, filling->reader->start, filling->reader->cursor);
}

static status *bad_element(const struct filling *filling)
{
    char expected[64];

    snprintf(expected, sizeof expected, "a value that fits %s", kserve_type_name(filling->view->dtype));
    return json_unexpected(filling->reader, expected);
}

static status *read_number(struct filling *filling, uint64_t *out_bits)
{
    struct json_reader *reader = filling->reader;
    enum dtype dtype = filling->view->dtype;
    struct decimal number;
    const char *after = decimal_scan(reader->cursor, reader->end, &number);

    if (after && to_bits(&number, dtype, out_bits))
        reader->cursor = after;
    else if (dtype != DTYPE_BOOL ||
             !((*out_bits = json_accept(reader, "true")) || json_accept(reader, "false")))
        return bad_element(filling);
    return NULL;
}

static status *read_string(struct filling *filling)
{
    TRY(json_read_text(filling->reader, filling->string));
    TRY(packed_check_string(filling->string->length));
    packed_write_string(filling->strings, filling->string->data, filling->string->length);
    return NULL;
}

static status *read_element(struct filling *filling)
{
    uint64_t bits = 0;

    TRY(filling->strings ? read_string(filling) : read_number(filling, &bits));
    if (filling->filled == filling->count)
        return fail_here(filling, INVALID("the data has more than the %" PRId64 " elements of shape %s",
                                          filling->count, shape_text(&filling->view->shape).text));
    if (!filling->strings)
        store_bits(filling->data, dtype_size(filling->view->dtype), filling->filled, bits);
    filling->filled++;
    return NULL;
}

/* An inner array must span whole trailing dimensions, which catches ragged and transposed data. */
static status *check_inner_array(const struct filling *filling, int64_t elements)
{
    const struct shape *shape = &filling->view->shape;
    int64_t span = 1;

    for (int axis = shape->rank; axis-- > 0;)
        if ((span *= shape->dims[axis]) == elements)
            return NULL;
    return fail_here(filling, INVALID("an inner array of %" PRId64 " elements does not fit shape %s",
                                      elements, shape_text(shape).text));
}

static status *read_array(struct filling *filling, int depth)
{
    struct json_reader *reader = filling->reader;
    struct json_array array = { 0 };
    int64_t first = filling->filled;

    if (depth > SHAPE_MAX_RANK)
        return fail_here(filling, INVALID("the data may nest at most %d deep", SHAPE_MAX_RANK));
    TRY(json_next_item(reader, &array));
    while (!array.ended) {
        TRY(json_peek(reader) == '[' ? read_array(filling, depth + 1) : read_element(filling));
        if (reader->cursor < reader->end && *reader->cursor == ',')
            reader->cursor++;
        else
            TRY(json_next_item(reader, &array));
    }
    return depth > 1 ? check_inner_array(filling, filling->filled - first) : NULL;
}

static status *fill(struct filling filling)
{
    TRY(json_peek(filling.reader) == '[' ? read_array(&filling, 1) : read_element(&filling));
    REQUIRE(filling.filled == filling.count, "the data has %" PRId64 " elements, but shape %s has %" PRId64,
            filling.filled, shape_text(&filling.view->shape).text, filling.count);
    return NULL;
}

/* The text is read twice: to measure the strings, and to store them. */
static status *read_strings(struct json_reader *reader, const struct shape *shape, struct view *out_view)
{
    SCOPED_FINI(text_fini) struct text string = { 0 };
    const struct view outline = { .dtype = DTYPE_STRING, .shape = *shape };
    struct json_reader start = *reader;
    struct packed_writer writer = { 0 };
    struct filling filling = { &start, &outline, .count = shape_count(shape), .strings = &writer,
                               .string = &string };

    TRY(fill(filling));
    TRY(strings_init(out_view, shape, writer.position, &writer));
    filling.reader = reader;
    return fill(filling);
}

status *json_read_tensor(struct json_reader *reader, enum dtype dtype, const struct shape *shape,
                         struct view *out_view)
{
    struct filling filling = { reader, out_view, .count = shape_count(shape) };

    REQUIRE(filling.count <= reader->end - reader->cursor,
            "the data has fewer than the %" PRId64 " elements of shape %s", filling.count,
            shape_text(shape).text);
    if (dtype == DTYPE_STRING)
        return read_strings(reader, shape, out_view);
    TRY(view_init_pooled(out_view, dtype, shape));
    filling.data = view_data(out_view);
    return fill(filling);
}

static float narrow_float_at(const void *data, enum dtype dtype, int64_t index)
{
    if (dtype == DTYPE_F32)
        return ((const float *)data)[index];
    return dtype == DTYPE_F16 ? f16_to_f32(((const uint16_t *)data)[index])
                              : bf16_to_f32(((const uint16_t *)data)[index]);
}

double tensor_float_at(const void *data, enum dtype dtype, int64_t index)
{
    return dtype == DTYPE_F64 ? ((const double *)data)[index] : narrow_float_at(data, dtype, index);
}

uint64_t tensor_integer_at(const void *data, enum dtype dtype, int64_t index)
{
    size_t bytes = dtype_size(dtype);
    int spare_bits = 64 - 8 * (int)bytes;
    uint64_t bits = bytes == 8   ? ((const uint64_t *)data)[index]
                    : bytes == 4 ? ((const uint32_t *)data)[index]
                    : bytes == 2 ? ((const uint16_t *)data)[index]
                                 : ((const uint8_t *)data)[index];

    if (dtype == DTYPE_BOOL)
        return bits != 0;
    return dtype_is_signed_integer(dtype) ? (uint64_t)((int64_t)(bits << spare_bits) >> spare_bits) : bits;
}

static char *print_element(char *out, const void *data, enum dtype dtype, int64_t index)
{
    if (dtype == DTYPE_F64)
        return decimal_print_f64(out, ((const double *)data)[index]);
    if (dtype_is_float(dtype))
        return decimal_print_f32(out, narrow_float_at(data, dtype, index));

    uint64_t bits = tensor_integer_at(data, dtype, index);

    if (dtype == DTYPE_BOOL)
        return stpcpy(out, bits ? "true" : "false");
    return dtype_is_signed_integer(dtype) ? decimal_print_i64(out, (int64_t)bits)
                                          : decimal_print_u64(out, bits);
}

void json_append_tensor(struct text *json, const struct view *view)
{
    int64_t count = shape_count(&view->shape);

    text_append_string(json, "[");
    for (int64_t index = 0; index < count;) {
        int64_t end = MIN(index + PRINT_BLOCK, count);
        char *start = text_reserve(json, (size_t)(end - index) * (DECIMAL_PRINT_BYTES + 1));
        char *out = start;

        if (!start)
            return;
        for (; index < end; index++) {
            if (index)
                *out++ = ',';
            out = print_element(out, view_data(view), view->dtype, index);
        }
        text_commit(json, out - start);
    }
    text_append_string(json, "]");
}

size_t json_tensor_bound_bytes(const struct view *view)
{
    size_t element_bytes = dtype_size(view->dtype);
    /* That also covers a byte of packed strings, whose longest escape has 6. */
    size_t widest = dtype_is_float(view->dtype) ? (element_bytes == 8 ? 26 : 20) : 3 * element_bytes + 3;

    return (size_t)shape_count(&view->shape) * widest + 2;
}
