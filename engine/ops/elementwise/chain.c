#include "engine/ops/elementwise/chain.h"

/* What a step of its own costs beside its arithmetic: starting, and a trip through the outer caches. */
static const double STEP_NS = 100;
static const double PASS_ELEMENT_NS = 0.2;

/* An input of the chain, or the result of a part. */
struct link {
    const struct value *value;
    struct element_operand operand;
    struct shape shape;
    double element_ns;
};

struct chain {
    struct map_program program;
    struct link links[CHAIN_MAX_INPUTS + CHAIN_MAX_PARTS];
    size_t link_count;
};

static const struct link *find_link(const struct chain *chain, const struct value *value)
{
    for (size_t index = 0; index < chain->link_count; index++) {
        if (chain->links[index].value == value)
            return &chain->links[index];
    }
    return NULL;
}

static status *add_part(struct chain *chain, const struct node *part)
{
    struct element_operand operands[MAP_MAX_OPERANDS] = { 0 };
    struct link result = { part->outputs[0] };
    double before_ns = chain->program.element_ns;

    for (size_t index = 0; index < part->input_count; index++) {
        const struct link *link = find_link(chain, part->inputs[index]);

        if (!link)
            continue;
        operands[index] = link->operand;
        TRY(shape_broadcast(&result.shape, &link->shape, &result.shape));
    }
    TRY(shape_check(&result.shape));
    TRY(element_rule_of(part)->emit(&chain->program, part, operands, &result.operand.value));
    result.element_ns = chain->program.element_ns - before_ns;
    chain->links[chain->link_count++] = result;
    return NULL;
}

static status *build_chain(const struct op_call *call, struct chain *chain)
{
    map_program_init(&chain->program);
    chain->link_count = call->input_count;
    for (size_t index = 0; index < call->input_count; index++)
        chain->links[index] = (struct link){ call->node->inputs[index],
                                             element_add_input(&chain->program, &call->inputs[index]),
                                             call->inputs[index].shape };
    for (size_t index = 0; index < call->node->part_count; index++)
        TRY(add_part(chain, call->node->parts[index]));
    return NULL;
}

static const struct link *last_link(const struct chain *chain)
{
    return &chain->links[chain->link_count - 1];
}

/* A part whose result is smaller than the chain's would be computed again wherever that result repeats. */
static bool is_worth_fusing(const struct chain *chain, size_t first_part)
{
    double elements = (double)shape_count(&last_link(chain)->shape);
    double gain_ns = 0;

    for (size_t index = first_part; index + 1 < chain->link_count; index++) {
        double own = (double)shape_count(&chain->links[index].shape);

        gain_ns += STEP_NS + own * PASS_ELEMENT_NS - (elements - own) * chain->links[index].element_ns;
    }
    return gain_ns > 0;
}

/* After a failure the parts run alone, and the one at fault reports it. So they do if a run can fail. */
static bool accepts_chain(const struct op_call *call)
{
    struct chain chain;

    return status_consume(build_chain(call, &chain)) && map_program_can_finish(&chain.program) &&
           !map_program_checks_divisors(&chain.program) && is_worth_fusing(&chain, call->input_count);
}

static status *infer_chain(struct op_call *call)
{
    struct chain chain;

    TRY(build_chain(call, &chain));
    op_set_output(call, 0, last_link(&chain)->operand.value.dtype, &last_link(&chain)->shape);
    return NULL;
}

static status *lower_chain(struct op_call *call)
{
    struct chain chain;

    TRY(build_chain(call, &chain));
    return element_lower_program(call, &chain.program, last_link(&chain)->operand.value);
}

static const struct op op_chain = {
    .min_inputs = 1,
    .max_inputs = CHAIN_MAX_INPUTS,
    .strided_inputs = OP_ALL_INPUTS,
    .bf16_inputs = OP_ALL_INPUTS,
    .small_inputs = OP_ALL_INPUTS,
    .accepts = accepts_chain,
    .infer = infer_chain,
    .lower = lower_chain,
    .run = element_run,
};

OP_ROWS({ DOMAIN_INTERNAL, "ElementwiseChain", 1, OPSET_MAX, &op_chain });
