#include "text/safetensors.h"

#include "base/half.h"
#include "text/fields.h"

struct entry {
    const char *dtype;
    struct shape shape;
    int64_t begin;
    int64_t end;
};

static status *read_entry(struct json_reader *header, const char *name, int64_t data_bytes,
                          struct entry *out_entry)
{
    struct fields tensors;
    struct fields tensor;
    struct json_reader value;

    TRY(fields_read(header, &tensors));
    TRY(field_object(&tensors, name, &tensor));
    TRY(field_name(&tensor, "dtype", &out_entry->dtype));
    TRY(field_value(&tensor, "shape", &value));
    TRY(json_read_shape(&value, &out_entry->shape));
    TRY(field_value(&tensor, "data_offsets", &value));
    REQUIRE(json_accept(&value, "[") &&
                status_consume(json_read_integer(&value, 0, data_bytes, &out_entry->begin)) &&
                json_accept(&value, ",") &&
                status_consume(json_read_integer(&value, 0, data_bytes, &out_entry->end)),
            "\"%s\" lies outside the file", name);
    return NULL;
}

status *safetensors_read(const struct text *file, const char *name, const struct shape *shape,
                         struct arena *arena, const float **out_values)
{
    SCOPED_FINI(arena_fini) struct arena names = { 0 };
    uint64_t header_bytes = UINT64_MAX;
    struct entry entry;
    float *values;

    if (file->length >= sizeof header_bytes)
        memcpy(&header_bytes, file->data, sizeof header_bytes);
    REQUIRE(header_bytes < UINT64_MAX && header_bytes <= file->length - sizeof header_bytes,
            "this is not a safetensors file; it may be a Git LFS pointer, or cut short");

    struct json_reader header = json_reader_over(file->data + sizeof header_bytes, header_bytes, &names);
    int64_t count = shape_count(shape);

    TRY(read_entry(&header, name, file->data + file->length - header.end, &entry));

    bool is_f32 = strcmp(entry.dtype, "F32") == 0;
    bool is_f16 = strcmp(entry.dtype, "F16") == 0;

    if (!is_f32 && !is_f16 && strcmp(entry.dtype, "BF16") != 0)
        return UNSUPPORTED("\"%s\" has type %s, which is not supported", name, entry.dtype);
    REQUIRE(shape_equal(&entry.shape, shape) && entry.end - entry.begin == count * (is_f32 ? 4 : 2),
            "\"%s\" does not have the shape that config.json gives", name);
    TRY_ALLOC(*out_values = values = ARENA_NEW(arena, float, count));
    if (is_f32)
        memcpy(values, header.end + entry.begin, count * sizeof *values);
    for (int64_t i = 0; !is_f32 && i < count; i++) {
        uint16_t half;

        memcpy(&half, header.end + entry.begin + i * sizeof half, sizeof half);
        values[i] = is_f16 ? f16_to_f32(half) : bf16_to_f32(half);
    }
    return NULL;
}
