/* Scan. In opset 8 every tensor has a leading batch axis, and each row of the batch is scanned by itself,
 * with a length of its own. Later opsets are that with one row and no such axis. */
#include "engine/ops/arguments.h"
#include "engine/ops/control/body.h"
#include "engine/ops/control/datum.h"
#include "engine/ops/control/slices.h"

#include <inttypes.h>
#include <string.h>

struct scan_params {
    struct body body;
    bool batched; /* Its first input is then the lengths. */
    size_t state_count;
    struct ints input_axes;
    struct ints input_directions;
    struct ints output_axes;
    struct ints output_directions;
};

struct scan_state {
    int64_t row;
    int64_t row_count;
    int64_t step;
    int64_t length; /* Of this row. */
    int64_t full_length;
    struct datum *states;
    size_t state_count;
};

static status *parse_list(const struct node *node, const char *name, size_t count, struct ints *out_list)
{
    *out_list = node_ints(node, name);
    REQUIRE(out_list->count == 0 || out_list->count == count, "attribute \"%s\" has %zu values, expected %zu",
            name, out_list->count, count);
    return NULL;
}

static status *parse_scan(const struct node *node, void *untyped)
{
    struct scan_params *params = untyped;
    int64_t scanned = node_int(node, "num_scan_inputs", 0);
    size_t given = node->input_count - node->capture_count;

    params->batched = node->opset < 9;

    size_t input_count = given - MIN(given, params->batched);

    REQUIRE(scanned >= 1 && (uint64_t)scanned <= input_count,
            "num_scan_inputs is %" PRId64 ", expected 1 to %zu", scanned, input_count);
    params->state_count = input_count - (size_t)scanned;
    TRY(body_find(node, "body", input_count, &params->body));
    TRY(body_require_outputs(node, &params->body, 0));
    REQUIRE(params->body.output_count >= params->state_count, "its body has %zu outputs for %zu states",
            params->body.output_count, params->state_count);
    if (params->batched)
        return parse_list(node, "directions", (size_t)scanned, &params->input_directions);

    size_t stacked = params->body.output_count - params->state_count;

    TRY(parse_list(node, "scan_input_axes", (size_t)scanned, &params->input_axes));
    TRY(parse_list(node, "scan_input_directions", (size_t)scanned, &params->input_directions));
    TRY(parse_list(node, "scan_output_axes", stacked, &params->output_axes));
    return parse_list(node, "scan_output_directions", stacked, &params->output_directions);
}

/* The entry for input or output `index` of the body, in a list that starts after the states. */
static int64_t entry_of(const struct scan_params *params, struct ints list, size_t index)
{
    return list.count > 0 ? list.items[index - params->state_count] : 0;
}

static int64_t position_of(const struct scan_state *state, int64_t direction)
{
    return direction ? state->length - 1 - state->step : state->step;
}

static const struct view *operand(const struct op_eval *eval, size_t index)
{
    return &eval->inputs[index + ((const struct scan_params *)eval->params)->batched].view;
}

/* It shares the bytes of `whole`. */
static status *current_row(const struct op_eval *eval, const struct view *whole, struct view *out_row)
{
    if (((const struct scan_params *)eval->params)->batched)
        return slice_out_one(whole, 0, ((const struct scan_state *)eval->state)->row, out_row);
    *out_row = view_clone(whole);
    return NULL;
}

static status *require_agreement(int64_t *agreed, int64_t size, const char *what)
{
    REQUIRE(*agreed < 0 || *agreed == size, "its inputs differ in %s, %" PRId64 " and %" PRId64, what,
            *agreed, size);
    *agreed = size;
    return NULL;
}

static status *measure_input(const struct op_eval *eval, struct scan_state *state, size_t index)
{
    const struct scan_params *params = eval->params;
    const struct shape *shape = &operand(eval, index)->shape;
    int axis = 0;

    TRY(datum_require_tensor(&eval->inputs[index + params->batched], "an input"));
    REQUIRE(shape->rank >= params->batched, "an input lacks the batch axis");
    TRY(require_agreement(&state->row_count, params->batched ? shape->dims[0] : 1, "batch size"));
    if (index < params->state_count)
        return NULL;
    TRY(shape_axis(shape->rank - params->batched, entry_of(params, params->input_axes, index), &axis));
    return require_agreement(&state->full_length, shape->dims[axis + params->batched], "length");
}

static status *start(const struct op_eval *eval, struct scan_state *state)
{
    const struct scan_params *params = eval->params;
    const struct datum *lengths = params->batched ? eval_input(eval, 0) : NULL;

    *state = (struct scan_state){ .row_count = -1, .full_length = -1 };
    for (size_t index = 0; index < params->body.input_count; index++)
        TRY(measure_input(eval, state, index));
    if (lengths) {
        TRY(datum_require_tensor(lengths, "sequence_lens"));
        TRY(require_type(lengths->view.dtype, TYPE_BIT(DTYPE_I64), "sequence_lens"));
        TRY(require_agreement(&state->row_count, shape_count(&lengths->view.shape), "batch size"));
    }
    if (params->batched && state->row_count == 0)
        return UNSUPPORTED("an empty batch is not supported in opset 8");
    TRY_ALLOC(state->states = calloc(params->state_count + 1, sizeof *state->states));
    state->state_count = params->state_count;
    return NULL;
}

static status *begin_row(const struct op_eval *eval, struct scan_state *state)
{
    const struct scan_params *params = eval->params;
    const struct datum *lengths = params->batched ? eval_input(eval, 0) : NULL;

    state->step = 0;
    state->length =
        lengths ? READ_ONCE(((int64_t *)view_data(&lengths->view))[state->row]) : state->full_length;
    REQUIRE(state->length >= params->batched && state->length <= state->full_length,
            "a sequence has the length %" PRId64 ", expected 1 to %" PRId64, state->length,
            state->full_length);
    for (size_t index = 0; index < state->state_count; index++)
        TRY(current_row(eval, operand(eval, index), &state->states[index].view));
    return NULL;
}

static status *begin_step(struct op_eval *eval, struct scan_state *state)
{
    const struct scan_params *params = eval->params;
    struct datum *arguments;

    TRY(op_eval_enter(eval, params->body.subgraph, &arguments));
    for (size_t index = 0; index < state->state_count; index++)
        arguments[index] = datum_take(&state->states[index]);
    for (size_t index = state->state_count; index < params->body.input_count; index++) {
        SCOPED_FINI(view_fini) struct view row = { 0 };
        int64_t position = position_of(state, entry_of(params, params->input_directions, index));
        int axis = 0;

        TRY(current_row(eval, operand(eval, index), &row));
        TRY(shape_axis(row.shape.rank, entry_of(params, params->input_axes, index), &axis));
        TRY(slice_out_one(&row, axis, position, &arguments[index].view));
    }
    return NULL;
}

/* The current row of an output, which the first call makes. Rows that end early leave zeroes. */
static status *output_row(struct op_eval *eval, size_t index, enum dtype dtype, const struct shape *row_shape,
                          struct view *out_row)
{
    const struct scan_params *params = eval->params;
    struct view *output = &eval->outputs[index].view;

    if (!output->buffer) {
        struct shape shape = *row_shape;
        int axis = 0;

        if (params->batched)
            TRY(shape_with_axis(row_shape, 0, ((const struct scan_state *)eval->state)->row_count, &shape,
                                &axis));
        TRY(view_init_pooled(output, dtype, &shape));
        if (params->batched)
            memset(view_data(output), 0, view_bytes(output));
    }
    TRY(current_row(eval, output, out_row));
    return require_like_first(&(struct view){ .dtype = dtype, .shape = *row_shape }, out_row->dtype,
                              &out_row->shape);
}

static status *end_step(struct op_eval *eval, struct scan_state *state)
{
    const struct scan_params *params = eval->params;

    for (size_t index = 0; index < eval->result_count; index++)
        TRY(datum_require_tensor(&eval->results[index], "an output of the body"));
    for (size_t index = 0; index < state->state_count; index++)
        state->states[index] = datum_take(&eval->results[index]);
    for (size_t index = state->state_count; index < eval->output_count; index++) {
        const struct view *result = &eval->results[index].view;
        SCOPED_FINI(view_fini) struct view row = { 0 };
        struct shape shape;
        int axis = 0;

        TRY(shape_with_axis(&result->shape, entry_of(params, params->output_axes, index), state->full_length,
                            &shape, &axis));
        TRY(output_row(eval, index, result->dtype, &shape, &row));
        slice_in(&row, axis, position_of(state, entry_of(params, params->output_directions, index)), 1,
                 result);
    }
    state->step++;
    return NULL;
}

static status *end_row(struct op_eval *eval, struct scan_state *state)
{
    const struct scan_params *params = eval->params;
    const struct graph *body = eval->node->subgraphs[params->body.subgraph];

    for (size_t index = 0; index < state->state_count; index++) {
        SCOPED_FINI(datum_fini) struct datum last = datum_take(&state->states[index]);
        SCOPED_FINI(view_fini) struct view row = { 0 };

        if (index < eval->output_count && !params->batched) {
            eval->outputs[index] = datum_take(&last);
        } else if (index < eval->output_count) {
            TRY(output_row(eval, index, last.view.dtype, &last.view.shape, &row));
            memcpy(view_data(&row), view_data(&last.view), view_bytes(&row));
        }
    }
    for (size_t index = state->state_count; state->length == 0 && index < eval->output_count; index++)
        TRY(stack_of_nothing(body->declared_outputs[index], entry_of(params, params->output_axes, index),
                             &eval->outputs[index].view));
    state->row++;
    return NULL;
}

static status *eval_scan(struct op_eval *eval)
{
    struct scan_state *state = eval->state;

    if (eval->results) {
        TRY(end_step(eval, state));
    } else {
        TRY(start(eval, state));
        TRY(begin_row(eval, state));
    }
    if (state->step == state->length) {
        TRY(end_row(eval, state));
        if (state->row == state->row_count)
            return NULL;
        TRY(begin_row(eval, state));
    }
    return begin_step(eval, state);
}

static void release_scan(void *untyped)
{
    struct scan_state *state = untyped;

    for (size_t index = 0; index < state->state_count; index++)
        datum_fini(&state->states[index]);
    free(state->states);
}

static const struct op op_scan = {
    .max_inputs = OP_ANY_COUNT,
    .max_outputs = OP_ANY_COUNT,
    .optional_outputs = true,
    .params_bytes = sizeof(struct scan_params),
    .parse = parse_scan,
    .string_inputs = OP_ALL_INPUTS,
    .eval = eval_scan,
    .eval_release = release_scan,
    .eval_state_bytes = sizeof(struct scan_state),
};

OP_ROWS({ "", "Scan", 8, 29, &op_scan,
          "body directions<9 num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
          "scan_output_directions" });
