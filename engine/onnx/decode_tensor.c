/* TensorProto and SparseTensorProto. */
#include "base/parse.h"
#include "engine/onnx/decoder.h"

#include <inttypes.h>
#include <string.h>

enum {
    TENSOR_DIMS = 1,
    TENSOR_DATA_TYPE = 2,
    TENSOR_FLOAT_DATA = 4,
    TENSOR_INT32_DATA = 5,
    TENSOR_STRING_DATA = 6,
    TENSOR_INT64_DATA = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW_DATA = 9,
    TENSOR_DOUBLE_DATA = 10,
    TENSOR_UINT64_DATA = 11,
    TENSOR_EXTERNAL_DATA = 13,
    TENSOR_DATA_LOCATION = 14,

    SPARSE_VALUES = 1,
    SPARSE_INDICES = 2,
    SPARSE_DIMS = 3,

    /* Smaller data is read through the window, and is hashed on demand. */
    DIRECT_FROM_BYTES = 1024,
};

/* The fields may come in any order, so the data is gathered before its type and shape are known. */
struct draft {
    struct decoder *decoder;
    struct onnx_tensor *tensor;

    uint32_t data_field;
    struct buffer *data;
    size_t data_bytes;
    bool has_digest;
    uint8_t digest[DIGEST_BYTES];

    int64_t is_external;
    const char *location;
    int64_t offset;
    int64_t length; /* -1 when the file does not say. */
};

static void draft_fini(struct draft *draft)
{
    buffer_unref(draft->data);
}

static size_t field_element_bytes(uint32_t number)
{
    return number == TENSOR_FLOAT_DATA || number == TENSOR_INT32_DATA ? 4 : 8;
}

static status *extend_data(struct draft *draft, size_t bytes, void **out_place)
{
    if (!draft->data || draft->data_bytes + bytes > draft->data->bytes) {
        struct buffer *larger;

        TRY(buffer_new(MEMORY_MODEL, draft->data_bytes + MAX(bytes, draft->data_bytes), &larger));
        if (draft->data)
            memcpy(larger->data, buffer_data(draft->data), draft->data_bytes);
        buffer_unref(draft->data);
        draft->data = larger;
    }
    *out_place = (char *)draft->data->data + draft->data_bytes;
    draft->data_bytes += bytes;
    draft->has_digest = false;
    return NULL;
}

static status *append_number(void *context, uint64_t bits)
{
    struct draft *draft = context;
    size_t bytes = field_element_bytes(draft->data_field);
    void *place;

    TRY(extend_data(draft, bytes, &place));
    memcpy(place, &bits, bytes);
    return NULL;
}

static status *defer_bytes(struct draft *draft, size_t bytes)
{
    struct wire_file *source = &draft->decoder->source;
    uint64_t offset = source->wire.position;

    TRY(wire_read_data(source, NULL, bytes, draft->digest));
    TRY(wire_input_defer(&source->input, offset, bytes, draft->digest, &draft->data));
    draft->data_bytes = bytes;
    draft->has_digest = true;
    return NULL;
}

static status *append_bytes(struct draft *draft, size_t bytes)
{
    bool direct = draft->data_bytes == 0 && bytes >= DIRECT_FROM_BYTES;
    void *place;

    if (direct && draft->decoder->file->defers && bytes >= DEFERRED_FROM_BYTES)
        return defer_bytes(draft, bytes);
    TRY(extend_data(draft, bytes, &place));
    draft->has_digest = direct;
    if (direct)
        return wire_read_data(&draft->decoder->source, place, bytes, draft->digest);
    return wire_read(&draft->decoder->source.wire, place, bytes);
}

static status *decode_data(struct draft *draft, const struct wire_field *field, enum wire_type type)
{
    struct wire *wire = &draft->decoder->source.wire;

    if (field->type == WIRE_BYTES && field->value == 0)
        return NULL;
    REQUIRE(!draft->data_field || draft->data_field == field->number, "it holds its data in two forms");
    draft->data_field = field->number;
    if (field->type == WIRE_BYTES && type != WIRE_VARINT)
        return append_bytes(draft, field->value);
    if (type == WIRE_BYTES)
        return wire_expect(wire, field, WIRE_BYTES);
    return wire_visit_numbers(wire, field, type, append_number, draft);
}

static status *decode_string_element(struct draft *draft, const struct wire_field *field)
{
    const char *bytes;

    REQUIRE(!draft->data_field || draft->data_field == field->number, "it holds its data in two forms");
    draft->data_field = field->number;
    TRY(decode_string(draft->decoder, field, &bytes));
    return append_number(draft, (uintptr_t)string_of_attribute(bytes));
}

static status *decode_external_entry(struct draft *draft, const struct wire_field *field)
{
    struct model_property entry;

    TRY(decode_property(draft->decoder, field, &entry));
    if (strcmp(entry.key, "location") == 0)
        draft->location = entry.value;
    else if (strcmp(entry.key, "offset") == 0)
        TRY_CONTEXT(parse_integer(entry.value, 0, INT64_MAX, &draft->offset), "offset of its external data");
    else if (strcmp(entry.key, "length") == 0)
        TRY_CONTEXT(parse_integer(entry.value, 0, INT64_MAX, &draft->length), "length of its external data");
    return NULL;
}

static status *tensor_field(void *context, const struct wire_field *field)
{
    struct draft *draft = context;
    struct decoder *decoder = draft->decoder;

    switch (field->number) {
    case TENSOR_DIMS:
        return wire_visit_numbers(&decoder->source.wire, field, WIRE_VARINT, decode_dimension,
                                  &draft->tensor->shape);
    case TENSOR_DATA_TYPE:
        return decode_dtype(decoder, field, &draft->tensor->dtype);
    case TENSOR_NAME:
        return decode_name(decoder, field, &draft->tensor->name);
    case TENSOR_RAW_DATA:
        return decode_data(draft, field, WIRE_BYTES);
    case TENSOR_FLOAT_DATA:
        return decode_data(draft, field, WIRE_FIXED32);
    case TENSOR_DOUBLE_DATA:
        return decode_data(draft, field, WIRE_FIXED64);
    case TENSOR_INT32_DATA:
    case TENSOR_INT64_DATA:
    case TENSOR_UINT64_DATA:
        return decode_data(draft, field, WIRE_VARINT);
    case TENSOR_STRING_DATA:
        return decode_string_element(draft, field);
    case TENSOR_EXTERNAL_DATA:
        return decode_external_entry(draft, field);
    case TENSOR_DATA_LOCATION:
        return wire_integer(&decoder->source.wire, field, &draft->is_external);
    default:
        return NULL;
    }
}

static bool stays_inside_folder(const char *path)
{
    if (path[0] == '/')
        return false;
    while (*path) {
        size_t length = strcspn(path, "/");

        if (length == 2 && strncmp(path, "..", 2) == 0)
            return false;
        path += length + (path[length] == '/');
    }
    return true;
}

static status *register_external(const struct draft *draft)
{
    struct onnx_file *file = draft->decoder->file;
    size_t bytes = onnx_packed_bytes(draft->tensor);
    struct onnx_name *name;

    TRY(decoder_intern(draft->decoder, draft->location, strlen(draft->location), &name));
    REQUIRE(name, "its external data has no location");
    REQUIRE(stays_inside_folder(name->text), "its external data \"%s\" lies outside the model's folder",
            name->text);
    /* Some writers give a length of 0 for "the rest". */
    REQUIRE(draft->length <= 0 || (uint64_t)draft->length == bytes,
            "its external data has %" PRId64 " bytes, expected %zu", draft->length, bytes);
    if (!name->external) {
        if (file->externals.count == ONNX_MAX_EXTERNAL_FILES)
            return TOO_LARGE("the model has more than the limit of %d external files",
                             ONNX_MAX_EXTERNAL_FILES);
        TRY(ONNX_NEW(file, &name->external));
        name->external->name = name->text;
        TRY_APPEND(file, file->externals, name->external);
    }
    draft->tensor->external_offset = (uint64_t)draft->offset;
    TRY_APPEND(file, name->external->tensors, draft->tensor);
    return NULL;
}

static uint32_t typed_field_of(enum dtype dtype)
{
    switch (dtype) {
    case DTYPE_F32:
        return TENSOR_FLOAT_DATA;
    case DTYPE_F64:
        return TENSOR_DOUBLE_DATA;
    case DTYPE_I64:
        return TENSOR_INT64_DATA;
    case DTYPE_STRING:
        return TENSOR_STRING_DATA;
    case DTYPE_U32:
    case DTYPE_U64:
        return TENSOR_UINT64_DATA;
    default:
        return TENSOR_INT32_DATA;
    }
}

static status *make_constant(const struct draft *draft)
{
    struct onnx_tensor *tensor = draft->tensor;
    bool is_raw = !draft->data_field || draft->data_field == TENSOR_RAW_DATA;
    size_t element_bytes = dtype_size(tensor->dtype);
    size_t stored_bytes = is_raw ? element_bytes : field_element_bytes(draft->data_field);
    size_t count = onnx_packed_bytes(tensor) / element_bytes;
    bool is_packed = onnx_elements_per_byte(tensor->dtype) > 1;

    REQUIRE(is_raw || draft->data_field == typed_field_of(tensor->dtype), "its data is not of type %s",
            dtype_name(tensor->dtype));
    REQUIRE(draft->data_bytes == count * stored_bytes, "it has %zu bytes of data, but %s %s needs %zu",
            draft->data_bytes, dtype_name(tensor->dtype), shape_text(&tensor->shape).text,
            count * stored_bytes);
    if (count > 0 && !is_packed && stored_bytes == element_bytes && draft->data->bytes == draft->data_bytes) {
        struct view view = { .buffer = draft->data, .dtype = tensor->dtype, .shape = tensor->shape };

        TRY(constant_new_from_view(&view, &tensor->constant));
        tensor->constant->has_digest = draft->has_digest;
        memcpy(tensor->constant->digest, draft->digest, DIGEST_BYTES);
        return NULL;
    }
    TRY(constant_new(tensor->dtype, &tensor->shape, &tensor->constant));
    for (size_t index = 0; index < count; index++)
        memcpy((char *)constant_data(tensor->constant) + index * element_bytes,
               (const char *)buffer_data(draft->data) + index * stored_bytes, element_bytes);
    onnx_unpack(tensor->constant);
    return NULL;
}

static status *finish_tensor(const struct draft *draft)
{
    const struct onnx_tensor *tensor = draft->tensor;

    REQUIRE(tensor->dtype != DTYPE_NONE, "it has no element type");
    TRY(shape_check(&tensor->shape));
    /* The survey reports it, together with all else that is unsupported. */
    if (dtype_size(tensor->dtype) == 0)
        return NULL;
    REQUIRE(tensor->dtype != DTYPE_STRING || (!draft->is_external && draft->data_field != TENSOR_RAW_DATA),
            "strings cannot be raw or external data");
    draft->decoder->file->info.weight_bytes += onnx_packed_bytes(tensor);
    return draft->is_external ? register_external(draft) : make_constant(draft);
}

static status *add_tensor(struct onnx_file *file, struct onnx_tensor **out_tensor)
{
    TRY(ONNX_NEW(file, out_tensor));
    TRY_APPEND(file, file->tensors, *out_tensor);
    return NULL;
}

status *decode_tensor(struct decoder *decoder, const struct wire_field *field,
                      struct onnx_tensor **out_tensor)
{
    SCOPED_FINI(draft_fini) struct draft draft = { .decoder = decoder, .location = "", .length = -1 };

    TRY(add_tensor(decoder->file, &draft.tensor));
    TRY_CONTEXT(wire_visit(&decoder->source.wire, field, tensor_field, &draft), "tensor \"%s\"",
                onnx_text(draft.tensor->name));
    TRY_CONTEXT(finish_tensor(&draft), "tensor \"%s\"", onnx_text(draft.tensor->name));
    *out_tensor = draft.tensor;
    return NULL;
}

static status *sparse_field(void *context, const struct wire_field *field)
{
    const struct decoding *decoding = context;
    struct onnx_tensor *tensor = decoding->target;

    switch (field->number) {
    case SPARSE_VALUES:
        return decode_tensor(decoding->decoder, field, &tensor->values);
    case SPARSE_INDICES:
        return decode_tensor(decoding->decoder, field, &tensor->indices);
    case SPARSE_DIMS:
        return wire_visit_numbers(&decoding->decoder->source.wire, field, WIRE_VARINT, decode_dimension,
                                  &tensor->shape);
    default:
        return NULL;
    }
}

status *decode_sparse_tensor(struct decoder *decoder, const struct wire_field *field,
                             struct onnx_tensor **out_tensor)
{
    struct onnx_tensor *tensor;

    TRY(add_tensor(decoder->file, &tensor));
    TRY(decode_message(decoder, field, sparse_field, tensor));
    REQUIRE(tensor->values && tensor->indices, "a sparse tensor lacks its values or its indices");
    tensor->name = tensor->values->name;
    tensor->dtype = tensor->values->dtype;
    TRY_CONTEXT(shape_check(&tensor->shape), "tensor \"%s\"", onnx_text(tensor->name));
    *out_tensor = tensor;
    return NULL;
}
