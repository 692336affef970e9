#include "client/lib/values.h"

#include "base/packed.h"

enum {
    MAP_PARTS = 2 /* The keys and the values. */
};

static status *read_shape(const struct inferd_value *value, struct shape *out_shape)
{
    TRY(shape_from_dims(value->shape, value->rank, out_shape));
    TRY(shape_check(out_shape));
    REQUIRE(value->data || shape_count(out_shape) == 0, "it has no data");
    return NULL;
}

static status *write_tensor(struct packed_writer *writer, const struct inferd_value *value)
{
    enum dtype dtype = (enum dtype)value->dtype;
    const struct inferd_string *strings = value->data;
    struct shape shape;

    REQUIRE(dtype == DTYPE_STRING || dtype_is_plain(dtype), "%d is not an element type", (int)dtype);
    TRY(read_shape(value, &shape));
    packed_write_head(writer, PACKED_TENSOR, dtype, &shape);
    if (dtype != DTYPE_STRING)
        packed_write_bytes(writer, value->data, shape_bytes(&shape, dtype));
    for (int64_t i = 0; dtype == DTYPE_STRING && i < shape_count(&shape); i++) {
        REQUIRE(strings[i].data || strings[i].length == 0, "string %lld has no data", (long long)i);
        TRY(packed_check_string(strings[i].length));
        packed_write_string(writer, strings[i].data, strings[i].length);
    }
    return packed_check_bytes(writer->position);
}

static status *write_value(struct packed_writer *writer, const struct inferd_value *value)
{
    const struct inferd_value *parts = value->data;
    struct shape shape = { 0 };

    if (value->dtype == INFERD_STRING)
        return write_tensor(writer, value);
    if (value->dtype == INFERD_NONE) {
        packed_write_head(writer, PACKED_NONE, DTYPE_NONE, &shape);
        return NULL;
    }
    TRY(read_shape(value, &shape));
    REQUIRE(shape.rank == 1, "a sequence or a map has one dimension, which counts its tensors");
    REQUIRE(value->dtype == INFERD_SEQUENCE || shape.dims[0] == MAP_PARTS,
            "a map is two tensors: keys and values");
    if (value->dtype == INFERD_MAP)
        packed_write_head(writer, PACKED_MAP, DTYPE_NONE, &(struct shape){ 0 });
    else
        packed_write_head(writer, PACKED_SEQUENCE, DTYPE_NONE, &shape);
    for (int64_t i = 0; i < shape.dims[0]; i++)
        TRY_CONTEXT(write_tensor(writer, &parts[i]), "tensor %lld", (long long)i);
    return NULL;
}

status *value_pack(const struct inferd_value *value, struct arena *arena, struct native_tensor *out_tensor)
{
    struct packed_writer counter = { 0 };
    char *data;

    TRY(write_value(&counter, value));
    TRY_ALLOC(data = arena_alloc(arena, counter.position, 1));
    out_tensor->place = NATIVE_PLACE_INLINE;
    out_tensor->dtype = DTYPE_PACKED;
    out_tensor->shape = SHAPE((int64_t)counter.position);
    out_tensor->data = data;
    return write_value(&(struct packed_writer){ data }, value);
}

static status *set_shape(struct inferd_value *value, const struct shape *shape, struct arena *arena)
{
    value->rank = (size_t)shape->rank;
    TRY_ALLOC(value->shape = arena_copy(arena, shape->dims, value->rank * sizeof(int64_t)));
    return NULL;
}

static status *read_tensor(struct packed_reader *reader, const struct packed_head *head, struct arena *arena,
                           struct inferd_value *value)
{
    size_t count = (size_t)shape_count(&head->shape);
    struct inferd_string *strings;

    value->dtype = (enum inferd_dtype)head->dtype;
    TRY(set_shape(value, &head->shape, arena));
    if (head->dtype != DTYPE_STRING) {
        TRY_ALLOC(value->data =
                      arena_copy(arena, packed_read_numbers(reader, head), count * dtype_size(head->dtype)));
        return NULL;
    }
    TRY_ALLOC(value->data = strings = ARENA_NEW(arena, struct inferd_string, count));
    for (size_t i = 0; i < count; i++) {
        TRY(packed_read_string(reader, &strings[i].data, &strings[i].length));
        TRY_ALLOC(strings[i].data = arena_string(arena, strings[i].data, strings[i].length));
    }
    return NULL;
}

status *value_unpack(struct inferd_value *value, struct arena *arena)
{
    REQUIRE(value->rank == 1, "a packed value has one dimension");

    struct packed_reader reader = { value->data, (size_t)value->shape[0] };
    struct inferd_value *parts;
    struct packed_head head;

    TRY(packed_read_head(&reader, &head));
    *value = (struct inferd_value){ .name = value->name, .dtype = INFERD_NONE };
    if (head.kind == PACKED_NONE)
        return NULL;
    if (head.kind == PACKED_TENSOR)
        return read_tensor(&reader, &head, arena, value);

    int64_t count = head.kind == PACKED_MAP ? MAP_PARTS : head.shape.dims[0];

    value->dtype = head.kind == PACKED_MAP ? INFERD_MAP : INFERD_SEQUENCE;
    TRY(set_shape(value, &SHAPE(count), arena));
    TRY_ALLOC(value->data = parts = ARENA_NEW(arena, struct inferd_value, (size_t)count));
    for (int64_t i = 0; i < count; i++) {
        TRY(packed_read_tensor_head(&reader, &head));
        TRY(read_tensor(&reader, &head, arena, &parts[i]));
    }
    return NULL;
}
