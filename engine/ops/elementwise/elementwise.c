#include "engine/ops/elementwise/elementwise.h"

#include <inttypes.h>

/* From this size on, an input that lies across the output is worth a blocked transposition first. */
enum {
    REORDER_MIN_ELEMENTS = 4096
};

static const double KERNEL_CALL_NS = 8;

status *element_parse(const struct node *node, void *params)
{
    const struct element_rule *rule = element_rule_of(node);
    struct element_params *element = params;

    element->function = rule->function;
    element->alpha = rule->alpha_name ? node_float(node, rule->alpha_name, rule->alpha) : rule->alpha;
    element->beta = rule->beta_name ? node_float(node, rule->beta_name, rule->beta) : rule->beta;
    if (node->opset < 7 && node->input_count == 2 && node_int(node, "broadcast", 0)) {
        element->has_axis = node_attribute(node, "axis") != NULL;
        element->axis = node_int(node, "axis", 0);
    }
    return NULL;
}

struct map_program_value element_apply(struct map_program *program, const struct element_params *params,
                                       enum dtype dtype, struct map_program_value first,
                                       struct map_program_value second)
{
    enum dtype compute = map_compute_type(dtype);
    struct map_program_step step = { map_kernel_find(params->function, compute), params->alpha,
                                     params->beta };

    /* Erf and Shrink take integers too. */
    if (!step.kernel) {
        compute = DTYPE_F64;
        step.kernel = map_kernel_find(params->function, compute);
    }
    if (params->checks_divisor)
        step.divisor_bytes = (uint8_t)dtype_size(compute);
    program->element_ns += map_extra_ns(params->function, compute);
    step.operands[0] = (uint8_t)map_program_convert(program, first, compute).slot;
    if (second.dtype)
        step.operands[1] = (uint8_t)map_program_convert(program, second, compute).slot;
    if (params->function >= MAP_EQUAL)
        return map_program_add_step(program, step, DTYPE_BOOL);
    return map_program_convert(program, map_program_add_step(program, step, compute), dtype);
}

status *element_emit_function(struct map_program *program, const struct node *node,
                              const struct element_operand *operands, struct map_program_value *out_result)
{
    const struct element_rule *rule = element_rule_of(node);
    struct map_program_value first = operands[0].value;
    struct map_program_value second = operands[1].value;

    TRY(require_type(first.dtype, rule->types, "the input"));
    if (second.dtype)
        TRY(require_same_type(first.dtype, second.dtype));
    *out_result = element_apply(program, node->params, first.dtype, rule->swapped ? second : first,
                                rule->swapped ? first : second);
    return NULL;
}

struct element_operand element_add_input(struct map_program *program, const struct tensor *input)
{
    struct map_program_value stored =
        map_program_add_input(program, input->is_bf16 ? DTYPE_BF16 : input->dtype);

    return (struct element_operand){
        .value = map_program_convert(program, stored, input->dtype),
        .known = input->data && tensor_count(input) == 1 ? input : NULL,
    };
}

static status *emit_node(const struct op_call *call, struct map_program *program,
                         struct map_program_value *out_result)
{
    struct element_operand operands[MAP_MAX_OPERANDS] = { 0 };

    map_program_init(program);
    REQUIRE(call->input_count <= MAP_MAX_OPERANDS, "it has too many inputs");
    for (size_t index = 0; index < call->input_count; index++) {
        if (op_inputs_have(call->node->op->shape_inputs, index))
            operands[index].value.dtype = call->inputs[index].dtype;
        else if (op_input(call, index))
            operands[index] = element_add_input(program, &call->inputs[index]);
    }
    return element_rule_of(call->node)->emit(program, call->node, operands, out_result);
}

static bool is_read(const struct op_call *call, size_t index)
{
    return op_input(call, index) && !op_inputs_have(call->node->op->shape_inputs, index);
}

/* How many axes of size 1 the second input needs at its end to stand where an old opset puts it. */
static int64_t legacy_padding(const struct op_call *call)
{
    const struct element_params *params = call->params;

    if (!node_is_elementwise(call->node) || !params->has_axis || tensor_count(&call->inputs[1]) == 1)
        return 0;

    int rank = call->inputs[0].shape.rank;
    int64_t axis = CLAMP(params->axis, -rank - 1, rank + 1);
    return rank - call->inputs[1].shape.rank - (axis < 0 ? axis + rank : axis);
}

/* An input as it broadcasts. */
static struct tensor aligned_input(const struct op_call *call, size_t index)
{
    struct tensor input = call->inputs[index];

    for (int64_t padding = index == 1 ? legacy_padding(call) : 0; padding > 0; padding--)
        input.shape.dims[input.shape.rank++] = 1;
    return input;
}

status *element_infer(struct op_call *call)
{
    const struct element_params *params = call->params;
    struct shape shape = call->inputs[0].shape;
    struct map_program program;
    struct map_program_value result;

    TRY(emit_node(call, &program, &result));
    if (params->has_axis && tensor_count(&call->inputs[1]) != 1)
        REQUIRE(params->axis >= -shape.rank && legacy_padding(call) >= 0,
                "shape %s does not fit %s at axis %" PRId64, shape_text(&call->inputs[1].shape).text,
                shape_text(&shape).text, params->axis);
    for (size_t index = 1; index < call->input_count; index++) {
        if (!is_read(call, index))
            continue;

        struct tensor input = aligned_input(call, index);
        TRY(shape_broadcast(&shape, &input.shape, &shape));
    }
    op_set_output(call, 0, result.dtype, &shape);
    return NULL;
}

/* An input with the output's shape, and a stride of zero wherever it repeats. */
static struct tensor spread_input(const struct op_call *call, size_t index)
{
    struct tensor input = aligned_input(call, index);
    struct tensor spread = { .dtype = input.dtype,
                             .is_bf16 = input.is_bf16,
                             .shape = call->outputs[0].shape };

    tensor_broadcast_strides(&input, &spread.shape, spread.strides);
    return spread;
}

static bool repeats(const struct tensor *tensor)
{
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        if (tensor->shape.dims[axis] > 1 && tensor->strides[axis] == 0)
            return true;
    }
    return false;
}

/* The output follows the first input of its size that is computed at run time, in the order of its axes,
 * and is bf16 if all such f32 inputs are. */
static void choose_output_layout(struct op_call *call)
{
    struct tensor *output = &call->outputs[0];
    bool ordered = false;
    bool any_narrow = false;
    bool any_wide = false;

    for (size_t index = 0; index < call->input_count; index++) {
        if (!is_read(call, index) || call->inputs[index].data)
            continue;

        struct tensor input = spread_input(call, index);
        if (repeats(&input))
            continue;
        if (!ordered)
            tensor_set_order_like(output, &input);
        ordered = true;
        any_narrow |= input.is_bf16;
        any_wide |= input.dtype == DTYPE_F32 && !input.is_bf16;
    }
    output->is_bf16 = output->dtype == DTYPE_F32 && any_narrow && !any_wide;
}

static bool lies_across(const struct tensor *input, const struct tensor *output)
{
    bool strided_inside = false;
    bool contiguous_elsewhere = false;

    if (tensor_count(output) < REORDER_MIN_ELEMENTS || !shape_equal(&input->shape, &output->shape) ||
        repeats(input))
        return false;
    for (int axis = 0; axis < output->shape.rank; axis++) {
        if (output->shape.dims[axis] == 1)
            continue;
        strided_inside |= output->strides[axis] == 1 && input->strides[axis] != 1;
        contiguous_elsewhere |= input->strides[axis] == 1;
    }
    return strided_inside && contiguous_elsewhere;
}

static double unit_cost_ns(const struct map_program *program, const struct map_program_run *run)
{
    double element_ns = program->element_ns;

    for (int operand = 0; operand <= run->input_count; operand++)
        element_ns += run->element_bytes[operand] * COST_BYTE_NS;
    return run->step_count * KERNEL_CALL_NS +
           element_ns * (double)(run->walk.tile_rows * run->walk.tile_columns);
}

status *element_lower_program(struct op_call *call, struct map_program *program,
                              struct map_program_value result)
{
    struct tensor *output = &call->outputs[0];
    struct tensor inputs[MAP_PROGRAM_MAX_INPUTS];
    const int64_t *strides[WALK_MAX_OPERANDS] = { output->strides };
    struct map_program_run *run = NULL;
    int count = 0;

    choose_output_layout(call);
    map_program_finish(program, output->is_bf16 ? map_program_convert(program, result, DTYPE_BF16) : result);
    for (size_t index = 0; index < call->input_count; index++) {
        if (!is_read(call, index))
            continue;
        if (lies_across(&call->inputs[index], output)) {
            struct tensor wanted = *output;

            wanted.dtype = call->inputs[index].dtype;
            wanted.is_bf16 = call->inputs[index].is_bf16;
            TRY(op_require_layout(call, index, &wanted));
        }
        if (call->inputs[index].dtype == output->dtype &&
            shape_equal(&call->inputs[index].shape, &output->shape))
            op_allow_in_place(call, index);
        inputs[count] = spread_input(call, index);
        strides[1 + count] = inputs[count].strides;
        count++;
    }
    TRY_ALLOC(run = op_new_state(call, map_program_run_bytes(program)));
    map_program_run_init(run, program, &output->shape, strides);
    op_add_phase(call, OP_PARALLEL, run->walk.tile_count, unit_cost_ns(program, run));
    call->implementation = "element-wise";
    return NULL;
}

status *element_lower(struct op_call *call)
{
    const struct tensor *input = &call->inputs[0];
    struct tensor *output = &call->outputs[0];
    struct map_program program;
    struct map_program_value result;

    TRY(emit_node(call, &program, &result));

    /* Such as a Cast to the same type. A narrow input's first step only widens it. */
    bool unchanged = result.slot == (input->is_bf16 ? MAP_PROGRAM_MAX_INPUTS : 0);
    if (unchanged && input->dtype == output->dtype && shape_equal(&input->shape, &output->shape)) {
        for (int axis = 0; axis < output->shape.rank; axis++)
            output->strides[axis] = input->strides[axis];
        op_view(call, 0, 0, 0);
        return NULL;
    }
    return element_lower_program(call, &program, result);
}

status *element_run(const struct op_call *call, const struct op_work *work)
{
    const void *inputs[MAP_PROGRAM_MAX_INPUTS];
    size_t count = 0;

    for (size_t index = 0; index < call->input_count; index++) {
        if (is_read(call, index))
            inputs[count++] = call->inputs[index].data;
    }
    REQUIRE(map_program_run(call->state, call->outputs[0].data, inputs, work->begin, work->end),
            "integer division by zero");
    return NULL;
}
