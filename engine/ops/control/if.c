#include "engine/ops/control/body.h"
#include "engine/ops/control/datum.h"

struct if_params {
    struct body branches[2]; /* By the condition. */
};

static status *parse_if(const struct node *node, void *params)
{
    struct body *branches = ((struct if_params *)params)->branches;

    TRY(body_find(node, "then_branch", 0, &branches[true]));
    TRY(body_find(node, "else_branch", 0, &branches[false]));
    TRY(body_require_outputs(node, &branches[true], 0));
    return body_require_outputs(node, &branches[false], 0);
}

static status *eval_if(struct op_eval *eval)
{
    const struct if_params *params = eval->params;
    struct datum *arguments;
    bool condition = false;

    if (eval->results) {
        for (size_t index = 0; index < eval->output_count; index++)
            eval->outputs[index] = datum_take(&eval->results[index]);
        return NULL;
    }
    TRY(datum_read_bool(&eval->inputs[0], "the condition", &condition));
    return op_eval_enter(eval, params->branches[condition].subgraph, &arguments);
}

static const struct op op_if = {
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = OP_ANY_COUNT,
    .optional_outputs = true,
    .params_bytes = sizeof(struct if_params),
    .parse = parse_if,
    .eval = eval_if,
};

OP_ROWS({ "", "If", 1, 29, &op_if, "else_branch then_branch" });
