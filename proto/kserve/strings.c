#include "proto/kserve/strings.h"

#include "base/json_string.h"
#include "base/utf8.h"

#include <inttypes.h>

static size_t head_bytes(const struct shape *shape)
{
    struct packed_writer counter = { 0 };

    packed_write_head(&counter, PACKED_TENSOR, DTYPE_STRING, shape);
    return counter.position;
}

/* Writes a head in front of the elements, and makes the view start there. */
static void add_head(struct view *elements, const struct shape *shape)
{
    elements->offset_bytes -= head_bytes(shape);
    elements->shape.dims[0] += (int64_t)head_bytes(shape);
    elements->dtype = DTYPE_PACKED;
    packed_write_head(&(struct packed_writer){ view_data(elements) }, PACKED_TENSOR, DTYPE_STRING, shape);
}

status *strings_init(struct view *view, const struct shape *shape, size_t element_bytes,
                     struct packed_writer *out_writer)
{
    size_t room = head_bytes(&(struct shape){ .rank = SHAPE_MAX_RANK });

    TRY(packed_check_bytes(room + element_bytes));
    TRY(view_init_pooled(view, DTYPE_U8, &SHAPE((int64_t)(room + element_bytes))));
    view->offset_bytes = room;
    view->shape = SHAPE((int64_t)element_bytes);
    *out_writer = (struct packed_writer){ view_data(view) };
    add_head(view, shape);
    return NULL;
}

void strings_reshape(const struct view *elements, const struct shape *shape, struct view *out_packed)
{
    *out_packed = *elements;
    add_head(out_packed, shape);
}

status *strings_from_binary(const char *data, size_t bytes, const struct shape *shape, struct view *out_view)
{
    struct packed_reader reader = { data, bytes };
    struct packed_writer writer;

    for (int64_t index = 0; index < shape_count(shape); index++) {
        const char *string;
        size_t length;

        TRY_CONTEXT(packed_read_string(&reader, &string, &length), "string %" PRId64 " of shape %s", index,
                    shape_text(shape).text);
    }
    REQUIRE(reader.position == bytes, "the strings of shape %s take %zu bytes, but %zu came",
            shape_text(shape).text, reader.position, bytes);
    TRY(strings_init(out_view, shape, bytes, &writer));
    packed_write_bytes(&writer, data, bytes);
    buffer_count_copy(bytes);
    return NULL;
}

status *strings_open(const struct view *packed, struct shape *out_shape, struct view *out_elements)
{
    struct packed_reader reader = { view_data(packed), view_bytes(packed) };
    struct packed_head head;

    TRY(packed_read_head(&reader, &head));
    if (head.kind != PACKED_TENSOR || head.dtype != DTYPE_STRING)
        return UNSUPPORTED("it is no tensor, so only the native clients can receive it");
    *out_shape = head.shape;
    *out_elements = (struct view){ packed->buffer, packed->offset_bytes + reader.position, DTYPE_U8,
                                   SHAPE((int64_t)(reader.bytes - reader.position)) };
    return NULL;
}

status *strings_append_json(struct text *json, const struct view *elements)
{
    struct packed_reader reader = { view_data(elements), view_bytes(elements) };

    text_append_string(json, "[");
    for (size_t index = 0; reader.position < reader.bytes; index++) {
        const char *string;
        size_t length;

        TRY(packed_read_string(&reader, &string, &length));
        REQUIRE(utf8_is_valid(string, length), "string %zu is not UTF-8, so ask for it as binary data",
                index);
        text_append_string(json, index ? "," : "");
        text_append_json_bytes(json, string, length);
    }
    text_append_string(json, "]");
    return NULL;
}
