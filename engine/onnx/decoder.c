#include "engine/onnx/decoder.h"

#include "base/hash.h"

#include <string.h>

status *decode_string(struct decoder *decoder, const struct wire_field *field, const char **out_string)
{
    struct string *string;

    TRY(wire_expect(&decoder->source.wire, field, WIRE_BYTES));
    TRY(onnx_allocate(decoder->file, sizeof *string + field->value + 1, 1, &string));
    string->length = (uint32_t)field->value;
    *out_string = string->bytes;
    return wire_read(&decoder->source.wire, string->bytes, field->value);
}

static bool name_matches(const void *entry, const void *key)
{
    const struct onnx_name *a = entry;
    const struct onnx_name *b = key;

    return a->length == b->length && memcmp(a->text, b->text, a->length) == 0;
}

static status *check_name_length(uint64_t length)
{
    if (length > ONNX_MAX_NAME_BYTES)
        return TOO_LARGE("a name is longer than the limit of %d bytes", ONNX_MAX_NAME_BYTES);
    return NULL;
}

status *decoder_intern(struct decoder *decoder, const char *text, size_t length, struct onnx_name **out_name)
{
    uint64_t hash = hash_bytes(text, length);
    struct onnx_name *name;

    TRY(check_name_length(length));
    *out_name = table_find(&decoder->names, hash, name_matches,
                           &(struct onnx_name){ .text = text, .length = length });
    if (*out_name || length == 0)
        return NULL;
    REQUIRE(!memchr(text, '\0', length), "the file is damaged: a name holds a zero byte");
    TRY(onnx_allocate(decoder->file, 1, sizeof *name + length + 1, &name));
    name->text = memcpy(name + 1, text, length);
    name->length = length;
    *out_name = name;
    return table_insert(&decoder->names, hash, name);
}

status *decode_name(struct decoder *decoder, const struct wire_field *field, struct onnx_name **out_name)
{
    char text[ONNX_MAX_NAME_BYTES];

    TRY(wire_expect(&decoder->source.wire, field, WIRE_BYTES));
    TRY(check_name_length(field->value));
    text[0] = '\0';
    TRY(wire_read(&decoder->source.wire, text, field->value));
    return decoder_intern(decoder, text, field->value, out_name);
}

status *decode_name_into(struct decoder *decoder, const struct wire_field *field, struct onnx_names *names)
{
    struct onnx_name *name;

    TRY(decode_name(decoder, field, &name));
    TRY_APPEND(decoder->file, *names, name);
    return NULL;
}

status *decode_domain(struct decoder *decoder, const struct wire_field *field, struct onnx_name **out_domain)
{
    TRY(decode_name(decoder, field, out_domain));
    if (strcmp(onnx_text(*out_domain), "ai.onnx") == 0)
        *out_domain = NULL;
    return NULL;
}

status *decode_dtype(struct decoder *decoder, const struct wire_field *field, enum dtype *out_dtype)
{
    TRY(wire_expect(&decoder->source.wire, field, WIRE_VARINT));
    REQUIRE(field->value < DTYPE_PACKED, "the file is damaged: an element type is out of range");
    *out_dtype = (enum dtype)field->value;
    return NULL;
}

status *decode_dimension(void *shape, uint64_t bits)
{
    struct shape *growing = shape;

    if (growing->rank == SHAPE_MAX_RANK)
        return TOO_LARGE("a tensor has more than the limit of %d dimensions", SHAPE_MAX_RANK);
    growing->dims[growing->rank++] = (int64_t)bits;
    return NULL;
}

static status *property_field(void *context, const struct wire_field *field)
{
    enum {
        KEY = 1,
        VALUE = 2
    };
    const struct decoding *decoding = context;
    struct model_property *property = decoding->target;

    if (field->number == KEY)
        return decode_string(decoding->decoder, field, &property->key);
    return field->number == VALUE ? decode_string(decoding->decoder, field, &property->value) : NULL;
}

status *decode_property(struct decoder *decoder, const struct wire_field *field,
                        struct model_property *out_property)
{
    *out_property = (struct model_property){ "", "" };
    return decode_message(decoder, field, property_field, out_property);
}
