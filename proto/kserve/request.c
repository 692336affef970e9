#include "proto/kserve/request.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/decimal.h"
#include "proto/kserve/json_tensor.h"
#include "proto/kserve/strings.h"
#include "proto/triton/datatypes.h"

#include <inttypes.h>
#include <string.h>

#define MAX_STRINGS_BYTES (4 * MIB)
#define MAX_TIMEOUT_US (INT64_MAX / 4 / NS_PER_US)

enum {
    LOWEST_PRIORITY = 9
};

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
static status *read_capped(struct parse *parse, const char *key, int64_t cap, int64_t *out_value)
{
    struct json_reader *reader = &parse->reader;
    struct decimal number;
    uint64_t value;

    json_peek(reader);
    const char *after = decimal_scan(reader->cursor, reader->end, &number);

    if (!after || !decimal_to_u64(&number, &value))
        return status_context(json_unexpected(reader, "a whole number, 0 or more"), "%s", key);
    reader->cursor = after;
    *out_value = (int64_t)MIN(value, (uint64_t)cap);
    return NULL;
}

static status *skip_tensor_parameter(struct parse *parse, const char *key)
{
    if (is(key, "shared_memory_region"))
        return UNSUPPORTED(
            "the shared-memory extensions are not supported; send the tensor in the body, or use the "
            "native client, which shares memory by itself");
    return json_skip_value(&parse->reader);
}

static status *read_input_parameter(struct parse *parse, const char *key, void *target)
{
    struct draft *draft = target;

    if (!is(key, "binary_data_size"))
        return skip_tensor_parameter(parse, key);
    draft->is_binary = true;
    return read_capped(parse, key, INT64_MAX, &draft->binary_bytes);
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
    struct view *view = &draft->input->view;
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
    if (is_strings)
        return strings_from_binary(payload_data(body) + position, bytes, &draft->shape, view);
    if ((body->offset_bytes + position) % dtype_size(draft->dtype) == 0)
        return view_init(view, body->buffer, body->offset_bytes + position, draft->dtype, &draft->shape);
    TRY(view_init_pooled(view, draft->dtype, &draft->shape));
    memcpy(view_data(view), payload_data(body) + position, bytes);
    buffer_count_copy(bytes);
    return NULL;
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

static status *name_tensor(status *failure, const char *role, const char *name, size_t index)
{
    return name ? status_context(failure, "%s \"%.255s\"", role, name)
                : status_context(failure, "%ss[%zu]", role, index);
}

static status *read_input(struct parse *parse)
{
    struct kserve_request *request = parse->request;
    size_t index = request->input_count;

    if (index == KSERVE_MAX_TENSORS)
        return TOO_LARGE("a request may have at most %d inputs", KSERVE_MAX_TENSORS);
    TRY(ARRAY_RESERVE(request->inputs, request->input_capacity, index + 1));
    request->inputs[request->input_count++] = (struct kserve_input){ 0 };

    status *failure = fill_input(parse, &request->inputs[index]);

    return name_tensor(failure, "input", request->inputs[index].name, index);
}

static status *read_output_parameter(struct parse *parse, const char *key, void *target)
{
    struct kserve_output *output = target;

    if (is(key, "classification"))
        return read_capped(parse, key, INT64_MAX, &output->class_count);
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
    struct kserve_request *request = parse->request;
    struct kserve_output output = { 0 };

    if (request->output_count == KSERVE_MAX_TENSORS)
        return TOO_LARGE("a request may have at most %d outputs", KSERVE_MAX_TENSORS);

    status *failure = read_object(parse, read_output_member, &output);

    if (failure || !output.name)
        return name_tensor(failure ?: INVALID("it has no \"name\""), "output", output.name,
                           request->output_count);
    TRY(ARRAY_RESERVE(request->outputs, request->output_capacity, request->output_count + 1));
    request->outputs[request->output_count++] = output;
    return NULL;
}

static status *refuse_sequence(struct parse *parse, const char *key)
{
    const char *value;

    TRY(json_read_scalar(&parse->reader, &value));
    if (!*value || is(value, "0") || is(value, "false"))
        return NULL;
    return UNSUPPORTED(
        "%s: the sequence extension is not supported; pass a model's state as inputs and outputs", key);
}

static status *read_parameter(struct parse *parse, const char *key, void *target)
{
    struct kserve_request *request = target;
    int64_t value = 0;

    if (is(key, "binary_data_output"))
        return json_read_boolean(&parse->reader, &request->binary_outputs);
    if (is(key, "sequence_id") || is(key, "sequence_start") || is(key, "sequence_end"))
        return refuse_sequence(parse, key);
    if (is(key, "priority")) {
        TRY(read_capped(parse, key, LOWEST_PRIORITY, &value));
        request->priority = (int)value;
        return NULL;
    }
    if (!is(key, "timeout"))
        return json_skip_value(&parse->reader);
    TRY(read_capped(parse, key, MAX_TIMEOUT_US, &value));
    request->timeout_ns = value * NS_PER_US;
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

    request->arena.limit_bytes = MAX_STRINGS_BYTES;
    json_accept(&parse.reader, "\ufeff"); /* As curl sends a file that was saved on Windows. */

    status *failure = read_object(&parse, read_member, request);

    if (status_code(failure) == STATUS_OVERLOADED && request->arena.bytes > MAX_STRINGS_BYTES / 2) {
        status_free(failure);
        return TOO_LARGE("the request's keys and names are over the limit of %s",
                         bytes_text(MAX_STRINGS_BYTES).text);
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
