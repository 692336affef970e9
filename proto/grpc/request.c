/* Fields may come in any order, and raw tensors lie apart from the inputs that describe them. So a first
 * pass finds the raw tensors, and a second reads the rest. schema.c names the fields' numbers. */
#include "proto/grpc/request.h"

#include "base/array.h"
#include "proto/grpc/contents.h"
#include "proto/kserve/draft.h"
#include "proto/triton/datatypes.h"

#include <string.h>

enum {
    RAW_FIELD = 7,
    GLANCED_FIELDS = 128,
};

struct input_draft {
    const char *name;
    enum dtype dtype;
    struct shape shape;
    bool has_contents;
};

struct parse {
    struct kserve_request *request;
    struct grpc_target *target;
    struct wire_field *raws;
    size_t raw_count;
    size_t raw_capacity;
    size_t bound_raws;
};

/* ---- Parameters ---- */

struct parameter {
    const char *key;
    bool is_count; /* A whole number, 0 or more. */
    uint64_t count;
    bool is_set; /* Anything but false, 0 and "". */
};

static status *value_field(struct reader *reader, const struct wire_field *field, void *target)
{
    struct parameter *parameter = target;
    const char *data = payload_data(reader->payload) + reader->wire.position;
    bool is_zero_digit = field->type == WIRE_BYTES && field->value == 1 && *data == '0';

    parameter->is_count = field->type == WIRE_VARINT &&
                          (field->number == 5 || (field->number == 2 && (int64_t)field->value >= 0));
    parameter->count = field->value;
    parameter->is_set = field->value != 0 && !is_zero_digit;
    return NULL;
}

static status *entry_field(struct reader *reader, const struct wire_field *field, void *target)
{
    struct parameter *parameter = target;

    if (field->number == 1)
        return reader_string(reader, field, &parameter->key);
    return field->number == 2 ? reader_visit(reader, field, value_field, parameter) : NULL;
}

static status *read_parameter(struct reader *reader, const struct wire_field *field,
                              struct parameter *out_parameter)
{
    *out_parameter = (struct parameter){ .key = "" };
    return reader_visit(reader, field, entry_field, out_parameter);
}

static status *require_count(const struct parameter *parameter)
{
    REQUIRE(parameter->is_count, "%s: expected an int64_param or uint64_param of 0 or more", parameter->key);
    return NULL;
}

static status *read_request_parameter(struct reader *reader, const struct wire_field *field,
                                      struct kserve_request *request)
{
    struct parameter parameter;

    TRY(read_parameter(reader, field, &parameter));
    if (kserve_is_sequence_parameter(parameter.key) && parameter.is_set)
        return kserve_refuse_sequence(parameter.key);
    if (!kserve_is_schedule_parameter(parameter.key))
        return NULL;
    TRY(require_count(&parameter));
    kserve_request_schedule(request, parameter.key, parameter.count);
    return NULL;
}

/* ---- Tensors ---- */

static status *add_dimension(void *context, uint64_t bits)
{
    struct shape *shape = context;

    REQUIRE(shape->rank < SHAPE_MAX_RANK, "a shape may have at most %d dimensions", SHAPE_MAX_RANK);
    shape->dims[shape->rank++] = (int64_t)bits;
    return NULL;
}

static status *input_field(struct reader *reader, const struct wire_field *field, void *target)
{
    struct input_draft *draft = target;
    struct parameter parameter;
    const char *type_name;

    switch (field->number) {
    case 1:
        return reader_string(reader, field, &draft->name);
    case 2:
        TRY(reader_string(reader, field, &type_name));
        return kserve_type_from_name(type_name, &draft->dtype);
    case 3:
        return wire_visit_numbers(&reader->wire, field, WIRE_VARINT, add_dimension, &draft->shape);
    case 4:
        TRY(read_parameter(reader, field, &parameter));
        return kserve_check_tensor_parameter(parameter.key);
    case 5:
        draft->has_contents |= field->value > 0;
        return NULL;
    default:
        return NULL;
    }
}

static status *take_raw(const struct reader *reader, const struct wire_field *raw,
                        const struct input_draft *draft, struct view *out_view)
{
    size_t bytes = draft->dtype == DTYPE_STRING ? raw->value : shape_bytes(&draft->shape, draft->dtype);

    REQUIRE(!draft->has_contents, "it has contents, but a request with raw_input_contents may have none");
    REQUIRE(raw->value == bytes, "its raw_input_contents have %zu bytes, but %s %s takes %zu",
            (size_t)raw->value, kserve_type_name(draft->dtype), shape_text(&draft->shape).text, bytes);
    return kserve_view_binary(reader->payload, raw->end - bytes, bytes, draft->dtype, &draft->shape,
                              out_view);
}

static status *fill_input(struct reader *reader, const struct wire_field *field, struct parse *parse,
                          struct kserve_input *input)
{
    struct input_draft draft = { 0 };
    status *failure = reader_visit(reader, field, input_field, &draft);

    input->name = draft.name;
    TRY(failure);
    REQUIRE(draft.name, "it has no name");
    REQUIRE(draft.dtype, "it has no datatype");
    TRY(shape_check(&draft.shape));
    if (parse->raw_count == 0)
        return contents_read(reader, field, draft.dtype, &draft.shape, &input->view);
    REQUIRE(parse->bound_raws < parse->raw_count, "raw_input_contents has %zu entries, and none for it",
            parse->raw_count);
    return take_raw(reader, &parse->raws[parse->bound_raws++], &draft, &input->view);
}

static status *read_input(struct reader *reader, const struct wire_field *field, struct parse *parse)
{
    struct kserve_input *input;

    TRY(kserve_request_add_input(parse->request, &input));

    status *failure = fill_input(reader, field, parse, input);

    return kserve_name_tensor(failure, "input", input->name, parse->request->input_count - 1);
}

static status *output_field(struct reader *reader, const struct wire_field *field, void *target)
{
    struct kserve_output *output = target;
    struct parameter parameter;

    if (field->number != 2)
        return field->number == 1 ? reader_string(reader, field, &output->name) : NULL;
    TRY(read_parameter(reader, field, &parameter));
    if (strcmp(parameter.key, "classification") != 0)
        return kserve_check_tensor_parameter(parameter.key);
    output->class_count = (int64_t)MIN(parameter.count, (uint64_t)INT64_MAX);
    return require_count(&parameter);
}

static status *read_output(struct reader *reader, const struct wire_field *field,
                           struct kserve_request *request)
{
    struct kserve_output output = { 0 };
    status *failure = reader_visit(reader, field, output_field, &output);

    return kserve_request_add_output_take(request, &output, failure);
}

/* ---- The request ---- */

static status *raw_field(struct reader *reader, const struct wire_field *field, void *target)
{
    struct parse *parse = target;

    if (field->number != RAW_FIELD)
        return NULL;
    TRY(wire_expect(&reader->wire, field, WIRE_BYTES));
    if (parse->raw_count == KSERVE_MAX_TENSORS)
        return TOO_LARGE("a request may have at most %d raw_input_contents", KSERVE_MAX_TENSORS);
    TRY(ARRAY_RESERVE(parse->raws, parse->raw_capacity, parse->raw_count + 1));
    parse->raws[parse->raw_count++] = *field;
    return NULL;
}

static status *request_field(struct reader *reader, const struct wire_field *field, void *target)
{
    struct parse *parse = target;

    switch (field->number) {
    case 1:
        return reader_string(reader, field, &parse->target->model);
    case 2:
        return reader_version(reader, field, &parse->target->version);
    case 3:
        return reader_string(reader, field, &parse->request->id);
    case 4:
        return read_request_parameter(reader, field, parse->request);
    case 5:
        return read_input(reader, field, parse);
    case 6:
        return read_output(reader, field, parse->request);
    default:
        return NULL;
    }
}

static void parse_fini(struct parse *parse)
{
    free(parse->raws);
}

status *grpc_request_parse(const struct payload *message, struct kserve_request *request,
                           struct grpc_target *out_target)
{
    SCOPED_FINI(parse_fini) struct parse parse = { request, out_target };

    *out_target = (struct grpc_target){ "", -1 };
    request->binary_outputs = true;
    TRY(reader_run(message, "ModelInferRequest", NULL, raw_field, &parse));
    TRY(reader_run(message, "ModelInferRequest", &request->arena, request_field, &parse));
    REQUIRE(parse.bound_raws == parse.raw_count,
            "raw_input_contents has %zu entries, but there are %zu inputs", parse.raw_count,
            request->input_count);
    return NULL;
}

struct glance {
    size_t fields;
    size_t raw_bytes;
};

static status *glance_field(struct reader *reader, const struct wire_field *field, void *target)
{
    struct glance *glance = target;

    if (field->number == RAW_FIELD && field->type == WIRE_BYTES)
        glance->raw_bytes += field->value;
    return ++glance->fields < GLANCED_FIELDS ? NULL : TOO_LARGE("the message has many fields");
}

size_t grpc_request_raw_bytes(const struct payload *message)
{
    struct glance glance = { 0 };

    status_free(reader_run(message, "ModelInferRequest", NULL, glance_field, &glance));
    return glance.raw_bytes;
}
