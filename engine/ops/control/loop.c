/* Loop. The carried values wait in the node's inputs between iterations, and are moved in and out of the
 * body, so that a sequence which grows in it is never copied. */
#include "engine/ops/control/body.h"
#include "engine/ops/control/datum.h"
#include "engine/ops/control/slices.h"

enum {
    TRIP_COUNT,
    CONDITION,
    FIRST_CARRIED,    /* Among the inputs of the node and of its body. */
    FIRST_RESULT = 1, /* The body's first output is the condition. */
};

struct loop_params {
    struct body body;
    size_t carried_count;
};

struct loop_state {
    int64_t iteration;
    int64_t trip_count;
    bool condition;
    bool heeds_condition;
};

static status *parse_loop(const struct node *node, void *untyped)
{
    struct loop_params *params = untyped;
    size_t input_count = MAX(node->input_count - node->capture_count, (size_t)FIRST_CARRIED);

    params->carried_count = input_count - FIRST_CARRIED;
    TRY(body_find(node, "body", input_count, &params->body));
    REQUIRE(params->body.output_count > params->carried_count,
            "its body has %zu outputs, expected at least %zu", params->body.output_count,
            params->carried_count + 1);
    return body_require_outputs(node, &params->body, FIRST_RESULT);
}

static const struct graph *body_of(const struct op_eval *eval)
{
    return eval->node->subgraphs[((const struct loop_params *)eval->params)->body.subgraph];
}

static status *start(const struct op_eval *eval, struct loop_state *state)
{
    const struct datum *trip_count = eval_input(eval, TRIP_COUNT);
    const struct datum *condition = eval_input(eval, CONDITION);

    /* With neither input, only the body can end the loop. */
    *state = (struct loop_state){ 0, INT64_MAX, true, .heeds_condition = condition || !trip_count };
    if (trip_count)
        TRY(datum_read_integer(trip_count, "the trip count", &state->trip_count));
    return condition ? datum_read_bool(condition, "the condition", &state->condition) : NULL;
}

/* While the loop runs, the stack's first dimension is its capacity, which doubles. */
static status *push(struct view *stack, const struct loop_state *state, const struct view *item)
{
    if (stack->buffer) {
        struct shape first = shape_without_axis(&stack->shape, 0);

        TRY(require_like_first(item, stack->dtype, &first));
    }
    if (!stack->buffer || stack->shape.dims[0] == state->iteration) {
        int64_t capacity = CLAMP(2 * state->iteration, 1, state->trip_count);
        struct view larger;
        struct shape shape;
        int axis = 0;

        TRY(shape_with_axis(&item->shape, 0, capacity, &shape, &axis));
        TRY(view_init_pooled(&larger, item->dtype, &shape));
        if (stack->buffer)
            slice_in(&larger, 0, 0, state->iteration, stack);
        view_fini(stack);
        *stack = larger;
    }
    slice_in(stack, 0, state->iteration, 1, item);
    return NULL;
}

static status *end_iteration(struct op_eval *eval, struct loop_state *state)
{
    const struct loop_params *params = eval->params;
    struct datum *results = eval->results + FIRST_RESULT;

    if (state->heeds_condition)
        TRY(datum_read_bool(&eval->results[0], "the body's condition", &state->condition));
    for (size_t index = 0; index < params->carried_count; index++)
        eval->inputs[FIRST_CARRIED + index] = datum_take(&results[index]);
    for (size_t index = params->carried_count; index < eval->output_count; index++) {
        if (!value_is_read(eval->node->outputs[index]))
            continue;
        TRY(datum_require_tensor(&results[index], "a scan output"));
        TRY(push(&eval->outputs[index].view, state, &results[index].view));
    }
    state->iteration++;
    return NULL;
}

static status *begin_iteration(struct op_eval *eval, const struct loop_state *state)
{
    const struct loop_params *params = eval->params;
    const struct port *const *declared = body_of(eval)->declared_inputs;
    struct datum *arguments;

    TRY(op_eval_enter(eval, params->body.subgraph, &arguments));
    /* Some exporters declare these two scalars with shape [1]. */
    TRY(datum_init_scalar(&arguments[TRIP_COUNT], DTYPE_I64, state->iteration,
                          declared[TRIP_COUNT]->shape.rank == 1));
    TRY(datum_init_scalar(&arguments[CONDITION], DTYPE_BOOL, true, declared[CONDITION]->shape.rank == 1));
    for (size_t index = FIRST_CARRIED; index < params->body.input_count; index++)
        arguments[index] = datum_take(&eval->inputs[index]);
    return NULL;
}

static status *finish(struct op_eval *eval, const struct loop_state *state)
{
    const struct loop_params *params = eval->params;

    for (size_t index = 0; index < eval->output_count; index++) {
        struct datum *output = &eval->outputs[index];

        if (index < params->carried_count)
            *output = datum_take(&eval->inputs[FIRST_CARRIED + index]);
        else if (output->view.buffer)
            output->view.shape.dims[0] = state->iteration;
        else if (value_is_read(eval->node->outputs[index]))
            TRY(stack_of_nothing(body_of(eval)->declared_outputs[FIRST_RESULT + index], 0, &output->view));
    }
    return NULL;
}

static status *eval_loop(struct op_eval *eval)
{
    struct loop_state *state = eval->state;

    TRY(eval->results ? end_iteration(eval, state) : start(eval, state));
    if (state->condition && state->iteration < state->trip_count)
        return begin_iteration(eval, state);
    return finish(eval, state);
}

static const struct op op_loop = {
    .max_inputs = OP_ANY_COUNT,
    .max_outputs = OP_ANY_COUNT,
    .optional_outputs = true,
    .params_bytes = sizeof(struct loop_params),
    .parse = parse_loop,
    .string_inputs = OP_ALL_INPUTS,
    .eval = eval_loop,
    .eval_state_bytes = sizeof(struct loop_state),
};

OP_ROWS({ "", "Loop", 1, 29, &op_loop, "body" });
