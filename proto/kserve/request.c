#include "proto/kserve/request.h"

#include "base/decimal.h"
#include "proto/kserve/draft.h"
#include "proto/kserve/json_tensor.h"
#include "proto/triton/datatypes.h"

#include <inttypes.h>
#include <string.h>

struct parse {
    struct json_reader reader;
    struct kserve_request *request;
    const struct payload *body;
    size_t tail_position; /* Of the next binary tensor within the body. */
};

/* An input's members may come in any order. */
struct draft {
    struct kserve_input *input;
    enum dtype dtype;
    bool has_shape;
    struct shape shape;
    bool has_data;
    struct json_reader data; /* Set if the data came too early to be read. */
    bool is_binary;
    int64_t binary_bytes;
};

/* Reads the value of `key`, or skips it. */
typedef status *member_reader(struct parse *parse, const char *key, void *target);

static bool is(const char *key, const char *name)
{
    return strcmp(key, name) == 0;
}

/* A null member counts as absent, which is how generated clients write one. */
static status *read_object(struct parse *parse, member_reader *read_member, void *target)
{
    for (struct json_object object = { 0 };;) {
        TRY(json_next_member(&parse->reader, &object));
        if (object.ended)
            return NULL;
        if (!json_accept(&parse->reader, "null"))
            TRY(read_member(parse, object.key, target));
    }
}

static status *read_list(struct parse *parse, status *(*read_item)(struct parse *parse))
{
    for (struct json_array array = { 0 };;) {
        TRY(json_next_item(&parse->reader, &array));
        if (array.ended)
            return NULL;
        TRY(read_item(parse));
    }
}

/* Triton's parameters are unsigned 64-bit numbers, and a larger one than makes sense means "the most". */
static status *read_count(struct parse *parse, const char *key, int64_t *out_value)
{
    struct json_reader *reader = &parse->reader;
    struct decimal number;
    uint64_t value;

    json_peek(reader);
    const char *after = decimal_scan(reader->cursor, reader->end, &number);

    if (!after || !decimal_to_u64(&number, &value))
        return status_context(json_unexpected(reader, "a whole number, 0 or more"), "%s", key);
    reader->cursor = after;
    *out_value = (int64_t)MIN(value, (uint64_t)INT64_MAX);
    return NULL;
}

static status *skip_tensor_parameter(struct parse *parse, const char *key)
{
    TRY(kserve_check_tensor_parameter(key));
    return json_skip_value(&parse->reader);
}

static status *read_input_parameter(struct parse *parse, const char *key, void *target)
{
    struct draft *draft = target;

    if (!is(key, "binary_data_size"))
        return skip_tensor_parameter(parse, key);
    draft->is_binary = true;
    return read_count(parse, key, &draft->binary_bytes);
}

static status *read_data(struct parse *parse, struct draft *draft)
{
    REQUIRE(!draft->has_data, "\"data\" is given twice");
    draft->has_data = true;
    if (draft->dtype && draft->has_shape)
        return json_read_tensor(&parse->reader, draft->dtype, &draft->shape, &draft->input->view);
    draft->data = parse->reader;
    return json_skip_value(&parse->reader);
}

static status *read_input_member(struct parse *parse, const char *key, void *target)
{
    struct json_reader *reader = &parse->reader;
    struct draft *draft = target;
    const char *type_name;

    if (is(key, "name"))
        return json_read_string(reader, &draft->input->name);
    if (is(key, "data"))
        return read_data(parse, draft);
    if (is(key, "parameters"))
        return read_object(parse, read_input_parameter, draft);
    if (is(key, "shape")) {
        REQUIRE(!draft->has_shape, "\"shape\" is given twice");
        draft->has_shape = true;
        return status_context(json_read_shape(reader, &draft->shape), "shape");
    }
    if (!is(key, "datatype"))
        return json_skip_value(reader);
    REQUIRE(!draft->dtype, "\"datatype\" is given twice");
    TRY(json_read_string(reader, &type_name));
    return kserve_type_from_name(type_name, &draft->dtype);
}

static status *take_binary(struct parse *parse, const struct draft *draft)
{
    const struct payload *body = parse->body;
    bool is_strings = draft->dtype == DTYPE_STRING;
    size_t bytes = is_strings ? (size_t)draft->binary_bytes : shape_bytes(&draft->shape, draft->dtype);
    size_t position = parse->tail_position;

    REQUIRE((size_t)draft->binary_bytes == bytes,
            "binary_data_size is %" PRId64 ", but %s %s takes %zu bytes", draft->binary_bytes,
            kserve_type_name(draft->dtype), shape_text(&draft->shape).text, bytes);
    REQUIRE(bytes <= body->length - position,
            "it takes %zu bytes, but only %zu are left after the JSON, whose length "
            "Inference-Header-Content-Length gives",
            bytes, body->length - position);
    parse->tail_position += bytes;
    return kserve_view_binary(body, position, bytes, draft->dtype, &draft->shape, &draft->input->view);
}

static status *fill_input(struct parse *parse, struct kserve_input *input)
{
    struct draft draft = { input };

    TRY(read_object(parse, read_input_member, &draft));
    REQUIRE(input->name, "it has no \"name\"");
    REQUIRE(draft.dtype, "it has no \"datatype\"");
    REQUIRE(draft.has_shape, "it has no \"shape\"");
    REQUIRE(draft.has_data != draft.is_binary,
            "it needs either \"data\" or the parameter \"binary_data_size\"");
    if (draft.is_binary)
        return take_binary(parse, &draft);
    return draft.data.start ? json_read_tensor(&draft.data, draft.dtype, &draft.shape, &input->view) : NULL;
}

static status *read_input(struct parse *parse)
{
    struct kserve_input *input;

    TRY(kserve_request_add_input(parse->request, &input));

    status *failure = fill_input(parse, input);

    return kserve_name_tensor(failure, "input", input->name, parse->request->input_count - 1);
}

static status *read_output_parameter(struct parse *parse, const char *key, void *target)
{
    struct kserve_output *output = target;

    if (is(key, "classification"))
        return read_count(parse, key, &output->class_count);
    if (!is(key, "binary_data"))
        return skip_tensor_parameter(parse, key);
    output->states_binary = true;
    return json_read_boolean(&parse->reader, &output->is_binary);
}

static status *read_output_member(struct parse *parse, const char *key, void *target)
{
    struct kserve_output *output = target;

    if (is(key, "name"))
        return json_read_string(&parse->reader, &output->name);
    return is(key, "parameters") ? read_object(parse, read_output_parameter, output)
                                 : json_skip_value(&parse->reader);
}

static status *read_output(struct parse *parse)
{
    struct kserve_output output = { 0 };
    status *failure = read_object(parse, read_output_member, &output);

    return kserve_request_add_output_take(parse->request, &output, failure);
}

static status *refuse_sequence(struct parse *parse, const char *key)
{
    const char *value;

    TRY(json_read_scalar(&parse->reader, &value));
    if (!*value || is(value, "0") || is(value, "false"))
        return NULL;
    return kserve_refuse_sequence(key);
}

static status *read_parameter(struct parse *parse, const char *key, void *target)
{
    struct kserve_request *request = target;
    int64_t value = 0;

    if (is(key, "binary_data_output"))
        return json_read_boolean(&parse->reader, &request->binary_outputs);
    if (kserve_is_sequence_parameter(key))
        return refuse_sequence(parse, key);
    if (!kserve_is_schedule_parameter(key))
        return json_skip_value(&parse->reader);
    TRY(read_count(parse, key, &value));
    kserve_request_schedule(request, key, (uint64_t)value);
    return NULL;
}

static status *read_member(struct parse *parse, const char *key, void *target)
{
    struct kserve_request *request = target;

    if (is(key, "inputs"))
        return read_list(parse, read_input);
    if (is(key, "outputs"))
        return read_list(parse, read_output);
    if (is(key, "parameters"))
        return read_object(parse, read_parameter, request);
    if (is(key, "id"))
        return json_read_scalar(&parse->reader, &request->id);
    REQUIRE(!is(key, "instances"),
            "\"instances\" belongs to KServe's v1 protocol; this is v2, which takes \"inputs\"");
    return json_skip_value(&parse->reader);
}

status *kserve_request_parse(const struct payload *body, size_t json_bytes, struct kserve_request *request)
{
    REQUIRE(json_bytes <= body->length, "Inference-Header-Content-Length is %zu, but the body has %zu bytes",
            json_bytes, body->length);

    struct parse parse = { json_reader_over(payload_data(body), json_bytes, &request->arena), request, body,
                           json_bytes };

    request->arena.limit_bytes = KSERVE_MAX_STRINGS_BYTES;
    json_accept(&parse.reader, "\ufeff"); /* As curl sends a file that was saved on Windows. */

    status *failure = read_object(&parse, read_member, request);

    if (status_code(failure) == STATUS_OVERLOADED && request->arena.bytes > KSERVE_MAX_STRINGS_BYTES / 2) {
        status_free(failure);
        return kserve_refuse_strings();
    }
    TRY(failure);
    TRY(json_expect_end(&parse.reader));
    REQUIRE(parse.tail_position == body->length, "the body has %zu bytes more than its binary inputs take",
            body->length - parse.tail_position);
    return NULL;
}

void kserve_request_fini(struct kserve_request *request)
{
    for (size_t i = 0; i < request->input_count; i++)
        view_fini(&request->inputs[i].view);
    free(request->inputs);
    free(request->outputs);
    arena_fini(&request->arena);
    *request = (struct kserve_request){ 0 };
}
