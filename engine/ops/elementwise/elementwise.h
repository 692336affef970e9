/* What the element-wise operators share. Each is only a rule that adds its steps to a program, so that one
 * node and a fused chain of many run on the same machinery. */
#pragma once

#include "engine/kernels/map/program.h"
#include "engine/ops/arguments.h"

struct element_operand {
    struct map_program_value value; /* Its type is DTYPE_NONE for an omitted input. */
    const struct tensor *known;     /* Set if it is one element whose value the plan knows. */
};

struct element_params {
    enum map_function function;
    double alpha;
    double beta;
    enum dtype to;
    bool checks_divisor;
    /* Before opset 7 the second input could be laid against the first from an axis, not from the end. */
    bool has_axis;
    int64_t axis;
};

/* Checks the types of the node's MAP_MAX_OPERANDS operands, and adds the steps that compute it. */
typedef status *element_emit(struct map_program *program, const struct node *node,
                             const struct element_operand *operands, struct map_program_value *out_result);

/* The `variant` of an element-wise operator. */
struct element_rule {
    enum map_function function;
    uint32_t types;
    element_emit *emit;
    const char *alpha_name; /* NULL if alpha is fixed. */
    float alpha;
    const char *beta_name;
    float beta;
    bool swapped; /* The function takes the two inputs in reverse. */
};

static inline const struct element_rule *element_rule_of(const struct node *node)
{
    return node->op->variant;
}

/* The usual `emit`: inputs of one type go through the rule's function. */
element_emit element_emit_function;

/* Adds one step, in the compute type of `dtype`, with the conversions into that and back. */
struct map_program_value element_apply(struct map_program *program, const struct element_params *params,
                                       enum dtype dtype, struct map_program_value first,
                                       struct map_program_value second);

/* Makes a tensor an input of the program. */
struct element_operand element_add_input(struct map_program *program, const struct tensor *input);

/* Lays out the output, and the finished step, for a program that has read the call's inputs in order. */
status *element_lower_program(struct op_call *call, struct map_program *program,
                              struct map_program_value result);

status *element_parse(const struct node *node, void *params);
status *element_infer(struct op_call *call);
status *element_lower(struct op_call *call);
status *element_run(const struct op_call *call, const struct op_work *work);

static inline bool node_is_elementwise(const struct node *node)
{
    return node->op->lower == element_lower;
}

/* The members of a struct op; the arguments after `parse_function` are those of the rule. */
#define ELEMENT_MEMBERS(least, most, parse_function, ...)                                                  \
    .min_inputs = (least), .max_inputs = (most), .strided_inputs = OP_ALL_INPUTS,                          \
    .bf16_inputs = OP_ALL_INPUTS, .small_inputs = OP_ALL_INPUTS,                                           \
    .variant = &(const struct element_rule){ __VA_ARGS__ }, .params_bytes = sizeof(struct element_params), \
    .parse = (parse_function), .infer = element_infer, .lower = element_lower, .run = element_run

#define ELEMENT_OP(least, most, parse_function, ...) \
    (&(const struct op){ ELEMENT_MEMBERS(least, most, parse_function, __VA_ARGS__) })
