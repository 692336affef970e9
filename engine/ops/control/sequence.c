/* The operators that make, edit and read sequences. None of them copies a tensor. */
#include "engine/ops/arguments.h"
#include "engine/ops/control/body.h"
#include "engine/ops/control/datum.h"

#include <inttypes.h>

static status *parse_empty(const struct node *node, void *params)
{
    return node_dtype_or_string(node, "dtype", params);
}

static status *eval_empty(struct op_eval *eval)
{
    return datum_init_sequence(&eval->outputs[0], *(const enum dtype *)eval->params);
}

static status *append(struct datum *list, const struct datum *item)
{
    TRY(datum_require_tensor(item, "an item"));
    return sequence_insert(list->sequence, list->sequence->count, &item->view);
}

static status *eval_construct(struct op_eval *eval)
{
    TRY(datum_init_sequence(&eval->outputs[0], DTYPE_NONE));
    for (size_t index = 0; index < eval->input_count; index++)
        TRY(append(&eval->outputs[0], &eval->inputs[index]));
    return NULL;
}

/* A position in the sequence of the first input, by default the last one. `spare` is 1 where the place
 * after the last item counts. */
static status *read_position(const struct op_eval *eval, size_t input, int64_t spare, size_t *out_position)
{
    TRY(datum_require_sequence(&eval->inputs[0], "its first input"));

    int64_t count = (int64_t)eval->inputs[0].sequence->count;
    int64_t position = count + spare - 1;

    if (eval_input(eval, input))
        TRY(datum_read_integer(&eval->inputs[input], "the position", &position));
    REQUIRE(position >= -count && position < count + spare,
            "position %" PRId64 " is out of range for a sequence of %" PRId64, position, count);
    *out_position = (size_t)(position < 0 ? position + count : position);
    return NULL;
}

static status *eval_insert(struct op_eval *eval)
{
    size_t position = 0;

    TRY(read_position(eval, 2, 1, &position));
    TRY(datum_require_tensor(&eval->inputs[1], "the item"));
    eval->outputs[0] = datum_take(&eval->inputs[0]);
    TRY(datum_own_sequence(&eval->outputs[0]));
    return sequence_insert(eval->outputs[0].sequence, position, &eval->inputs[1].view);
}

static status *eval_erase(struct op_eval *eval)
{
    size_t position = 0;

    TRY(read_position(eval, 1, 0, &position));
    eval->outputs[0] = datum_take(&eval->inputs[0]);
    TRY(datum_own_sequence(&eval->outputs[0]));
    sequence_erase(eval->outputs[0].sequence, position);
    return NULL;
}

static status *eval_at(struct op_eval *eval)
{
    size_t position = 0;

    TRY(read_position(eval, 1, 0, &position));
    eval->outputs[0].view = view_clone(&eval->inputs[0].sequence->items[position]);
    return NULL;
}

static status *eval_length(struct op_eval *eval)
{
    TRY(datum_require_sequence(&eval->inputs[0], "its input"));
    return datum_init_scalar(&eval->outputs[0], DTYPE_I64, (int64_t)eval->inputs[0].sequence->count, false);
}

static status *parse_map(const struct node *node, void *params)
{
    TRY(body_find(node, "body", node->input_count - node->capture_count, params));
    return body_require_outputs(node, params, 0);
}

static status *start_map(struct op_eval *eval)
{
    TRY(datum_require_sequence(&eval->inputs[0], "its first input"));
    for (size_t index = 1; index < eval->input_count; index++) {
        const struct sequence *other = eval->inputs[index].sequence;

        if (other)
            TRY(datum_require_sequence(&eval->inputs[index], "an input"));
        REQUIRE(!other || other->count == eval->inputs[0].sequence->count,
                "its sequences differ in length, %zu and %zu", eval->inputs[0].sequence->count, other->count);
    }
    for (size_t index = 0; index < eval->output_count; index++)
        TRY(datum_init_sequence(&eval->outputs[index], DTYPE_NONE));
    return NULL;
}

static status *eval_map(struct op_eval *eval)
{
    size_t *next = eval->state;
    struct datum *arguments;

    if (!eval->results)
        TRY(start_map(eval));
    for (size_t index = 0; eval->results && index < eval->output_count; index++)
        TRY(append(&eval->outputs[index], &eval->results[index]));
    if (*next == eval->inputs[0].sequence->count)
        return NULL;
    TRY(op_eval_enter(eval, ((const struct body *)eval->params)->subgraph, &arguments));
    for (size_t index = 0; index < eval->input_count; index++) {
        const struct datum *input = &eval->inputs[index];

        arguments[index].view = view_clone(input->sequence ? &input->sequence->items[*next] : &input->view);
    }
    ++*next;
    return NULL;
}

static const struct op op_empty = { .params_bytes = sizeof(enum dtype),
                                    .parse = parse_empty,
                                    .eval = eval_empty };
static const struct op op_construct = {
    .min_inputs = 1, .max_inputs = OP_ANY_COUNT, .string_inputs = OP_ALL_INPUTS, .eval = eval_construct
};
static const struct op op_insert = {
    .min_inputs = 2, .max_inputs = 3, .string_inputs = OP_ALL_INPUTS, .eval = eval_insert
};
static const struct op op_erase = {
    .min_inputs = 1, .max_inputs = 2, .string_inputs = OP_ALL_INPUTS, .eval = eval_erase
};
static const struct op op_at = {
    .min_inputs = 2, .max_inputs = 2, .string_inputs = OP_ALL_INPUTS, .eval = eval_at
};
static const struct op op_length = { .min_inputs = 1, .max_inputs = 1, .eval = eval_length };

static const struct op op_map = {
    .min_inputs = 1,
    .max_inputs = OP_ANY_COUNT,
    .max_outputs = OP_ANY_COUNT,
    .params_bytes = sizeof(struct body),
    .parse = parse_map,
    .string_inputs = OP_ALL_INPUTS,
    .eval = eval_map,
    .eval_state_bytes = sizeof(size_t),
};

OP_ROWS({ "", "SequenceEmpty", 11, 29, &op_empty, "dtype" },
        { "", "SequenceConstruct", 11, 29, &op_construct }, { "", "SequenceInsert", 11, 29, &op_insert },
        { "", "SequenceErase", 11, 29, &op_erase }, { "", "SequenceAt", 11, 29, &op_at },
        { "", "SequenceLength", 11, 29, &op_length }, { "", "SequenceMap", 17, 29, &op_map, "body" });
