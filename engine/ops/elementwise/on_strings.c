#include "engine/ops/elementwise/on_strings.h"

#include "engine/kernels/map/convert.h"
#include "engine/ops/elementwise/elementwise.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum {
    NUMBER_MAX_BYTES = 1024, /* Of a string that is read as a number. */
};

#define CAST_NS 300.0
#define EQUAL_NS 30.0

/* A plan knows how many strings a step compares, but not how long they are. So that a step cannot hold its
 * thread for long, this bounds what the elements of one slice may compare. */
#define EQUAL_MAX_BYTES (2 * GIB)

static enum dtype target_of(const struct op_call *call)
{
    return ((const struct element_params *)call->params)->to ?: call->inputs[1].dtype;
}

static status *infer_cast(struct op_call *call)
{
    op_set_output(call, 0, target_of(call), &call->inputs[0].shape);
    return NULL;
}

static status *lower_cast(struct op_call *call)
{
    if (call->inputs[0].dtype == call->outputs[0].dtype)
        op_view(call, 0, 0, 0);
    else
        op_add_phase(call, OP_SERIAL, tensor_count(&call->outputs[0]), CAST_NS);
    call->implementation = "strings";
    return NULL;
}

/* As ONNX Runtime spells it. */
static int format_number(const struct tensor *numbers, int64_t index, char *text, size_t capacity)
{
    if (numbers->dtype == DTYPE_U64)
        return snprintf(text, capacity, "%" PRIu64, (uint64_t)tensor_int(numbers, index));
    if (dtype_is_integer(numbers->dtype) || numbers->dtype == DTYPE_BOOL)
        return snprintf(text, capacity, "%" PRId64, tensor_int(numbers, index));

    double real = tensor_real(numbers, index);

    if (isfinite(real))
        return snprintf(text, capacity, "%.8g", real);
    return snprintf(text, capacity, "%s", isnan(real) ? "NaN" : real < 0 ? "-INF" : "INF");
}

static status *run_format(const struct op_call *call, const struct op_work *work)
{
    for (int64_t index = work->begin; index < work->end; index++) {
        char text[32];
        int length = format_number(&call->inputs[0], index, text, sizeof text);

        TRY(string_store_add(call->strings, text, (size_t)length, tensor_at(&call->outputs[0], index)));
    }
    return NULL;
}

/* As in ONNX Runtime, whatever follows the number is ignored, so "2.7" is the integer 2. */
static status *parse_element(string_ref string, enum dtype dtype, void *out_element)
{
    const char *text = string_bytes(string);
    char *end;

    REQUIRE(string_length(string) <= NUMBER_MAX_BYTES, "a string of %zu bytes is too long for a number",
            string_length(string));
    errno = 0;
    if (dtype_is_signed_integer(dtype)) {
        convert_elements(out_element, dtype, &(int64_t){ strtoll(text, &end, 10) }, DTYPE_I64, 1);
    } else if (dtype_is_unsigned_integer(dtype) || dtype == DTYPE_BOOL) {
        convert_elements(out_element, dtype, &(uint64_t){ strtoull(text, &end, 10) }, DTYPE_U64, 1);
    } else {
        convert_elements(out_element, dtype, &(double){ strtod(text, &end) }, DTYPE_F64, 1);
        errno = 0;
    }
    REQUIRE(end != text && errno == 0, "\"%.100s\" is no number of type %s", text, dtype_name(dtype));
    return NULL;
}

static status *run_parse(const struct op_call *call, const struct op_work *work)
{
    const string_ref *strings = call->inputs[0].data;

    for (int64_t index = work->begin; index < work->end; index++)
        TRY(parse_element(strings[index], call->outputs[0].dtype, tensor_at(&call->outputs[0], index)));
    return NULL;
}

#define CASTING .max_inputs = 2, .shape_inputs = OP_INPUT(1), .infer = infer_cast, .lower = lower_cast

const struct op *cast_for_strings(const struct op_call *call)
{
    static const struct op parse = { CASTING, .string_inputs = OP_INPUT(0), .run = run_parse };
    static const struct op format = { CASTING, .impure = true, .small_inputs = OP_INPUT(0),
                                      .string_outputs = true, .run = run_format };

    if (call->inputs[0].dtype == DTYPE_STRING)
        return &parse;
    return target_of(call) == DTYPE_STRING ? &format : NULL;
}

static status *infer_equal(struct op_call *call)
{
    struct shape shape;

    TRY(require_same_type(call->inputs[0].dtype, call->inputs[1].dtype));
    TRY(shape_broadcast(&call->inputs[0].shape, &call->inputs[1].shape, &shape));
    op_set_output(call, 0, DTYPE_BOOL, &shape);
    return NULL;
}

static status *lower_equal(struct op_call *call)
{
    op_add_phase(call, OP_PARALLEL, tensor_count(&call->outputs[0]), EQUAL_NS);
    call->implementation = "strings";
    return NULL;
}

static status *run_equal(const struct op_call *call, const struct op_work *work)
{
    const struct shape *shape = &call->outputs[0].shape;
    int64_t strides[2][SHAPE_MAX_RANK];
    size_t compared_bytes = 0;

    for (int side = 0; side < 2; side++)
        tensor_broadcast_strides(&call->inputs[side], shape, strides[side]);
    for (int64_t index = work->begin; index < work->end; index++) {
        string_ref pair[2];

        for (int side = 0; side < 2; side++)
            pair[side] = *(string_ref *)tensor_at(
                &call->inputs[side], strided_offset(shape->dims, strides[side], shape->rank, index));
        if (pair[0] != pair[1] && string_length(pair[0]) == string_length(pair[1]))
            compared_bytes += string_length(pair[0]);
        if (compared_bytes > EQUAL_MAX_BYTES)
            return TOO_LARGE("it would compare more than the limit of %s at once",
                             bytes_text(EQUAL_MAX_BYTES).text);
        ((uint8_t *)call->outputs[0].data)[index] = string_equal(pair[0], pair[1]);
    }
    return NULL;
}

const struct op *equal_for_strings(const struct op_call *call)
{
    static const struct op equal = {
        .max_inputs = 2,
        .strided_inputs = OP_ALL_INPUTS,
        .string_inputs = OP_ALL_INPUTS,
        .infer = infer_equal,
        .lower = lower_equal,
        .run = run_equal,
    };

    return call->inputs[0].dtype == DTYPE_STRING ? &equal : NULL;
}
