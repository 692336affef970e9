/* NGramHashMapping hashes the n-grams that end at each token, for n from 2 on, into the tables of several
 * heads. A unit is one hash. */
#include "engine/ops/real.h"

#include <inttypes.h>

enum {
    TOKENS,
    MULTIPLIERS,
    TABLE_SIZES,
    PAST,
    OFFSETS,
    END_TOKEN,
    SEGMENTS,
};

enum {
    PHASE_HASH,
    PHASE_REMEMBER,
};

enum {
    MAX_SIZE = 1 << 16
};

struct params {
    int64_t history;
    int64_t heads; /* For each n. */
    int64_t pad;
    bool resets_at_end;
};

static status *parse(const struct node *node, void *storage)
{
    int64_t longest = node_int(node, "max_ngram_size", 0);
    int64_t heads = node_int(node, "n_head_per_ngram", 0);

    REQUIRE(longest >= 2 && longest <= MAX_SIZE, "max_ngram_size must be from 2 to %d", MAX_SIZE);
    REQUIRE(heads >= 1 && heads <= MAX_SIZE, "n_head_per_ngram must be from 1 to %d", MAX_SIZE);
    *(struct params *)storage =
        (struct params){ longest - 1, heads, node_int(node, "pad_id", 0),
                         node_int(node, "reset_on_eos", 0) && node_input(node, END_TOKEN) };
    return NULL;
}

static status *infer(struct op_call *call)
{
    static const char *const roles[] = { "input_ids",    "multipliers",  "vocab_sizes", "past_ids",
                                         "head_offsets", "eos_token_id", "segment_ids" };
    const struct params *params = call->params;
    const struct tensor *tokens = &call->inputs[TOKENS];
    int64_t hashes = params->history * params->heads;

    for (size_t index = 0; index < ARRAY_COUNT(roles); index++)
        TRY(expect_index_dtype(op_input(call, index), roles[index]));
    TRY(expect_rank(tokens, "input_ids", 2, 2));
    REQUIRE(tensor_count(&call->inputs[MULTIPLIERS]) > params->history,
            "there are fewer multipliers than max_ngram_size");
    TRY(expect_count(&call->inputs[TABLE_SIZES], "vocab_sizes", hashes));
    TRY(expect_shape(op_input(call, PAST), "past_ids", SHAPE(tokens->shape.dims[0], params->history)));
    TRY(expect_count(op_input(call, OFFSETS), "head_offsets", hashes));
    TRY(expect_count(op_input(call, END_TOKEN), "eos_token_id", 1));
    TRY(expect_shape(op_input(call, SEGMENTS), "segment_ids", tokens->shape));
    op_set_output(call, 0, tokens->dtype, &SHAPE(tokens->shape.dims[0], tokens->shape.dims[1], hashes));
    op_set_output(call, 1, tokens->dtype, &SHAPE(tokens->shape.dims[0], params->history));
    return NULL;
}

static status *lower(struct op_call *call)
{
    op_add_phase(call, OP_PARALLEL, tensor_count(&call->outputs[0]),
                 30 * (double)((const struct params *)call->params)->history * COST_SCALAR_NS);
    if (op_output(call, 1))
        op_add_phase(call, OP_PARALLEL, tensor_count(&call->outputs[1]), 20 * COST_SCALAR_NS);
    return NULL;
}

/* What stands before a text. */
static int64_t filler(const struct op_call *call)
{
    return op_input(call, END_TOKEN) ? tensor_int(&call->inputs[END_TOKEN], 0)
                                     : ((const struct params *)call->params)->pad;
}

/* A negative position is in the past. */
static int64_t token_at(const struct op_call *call, int64_t row, int64_t position)
{
    int64_t history = ((const struct params *)call->params)->history;

    if (position >= 0)
        return tensor_int(&call->inputs[TOKENS], row * call->inputs[TOKENS].shape.dims[1] + position);
    return op_input(call, PAST) ? tensor_int(&call->inputs[PAST], (row + 1) * history + position)
                                : filler(call);
}

static bool text_ends_at(const struct op_call *call, int64_t row, int64_t position)
{
    const struct tensor *segments = position >= 0 ? op_input(call, SEGMENTS) : NULL;
    int64_t index = row * call->inputs[TOKENS].shape.dims[1] + position;

    if (segments && tensor_int(segments, index) != tensor_int(segments, index + 1))
        return true;
    return ((const struct params *)call->params)->resets_at_end &&
           token_at(call, row, position) == filler(call);
}

/* The products wrap, in the width of the tokens' type. */
static int64_t mix(const struct op_call *call, int64_t row, int64_t position, int64_t size)
{
    uint64_t bits = 0;
    bool ended = false;

    for (int64_t age = 0; age < size; age++) {
        ended = ended || (age > 0 && text_ends_at(call, row, position - age));

        int64_t token = ended ? filler(call) : token_at(call, row, position - age);
        bits ^= (uint64_t)token * (uint64_t)tensor_int(&call->inputs[MULTIPLIERS], age);
    }
    return call->inputs[TOKENS].dtype == DTYPE_I32 ? (int32_t)bits : (int64_t)bits;
}

static void store(const struct tensor *output, int64_t index, uint64_t bits)
{
    if (output->dtype == DTYPE_I32)
        ((uint32_t *)output->data)[index] = (uint32_t)bits;
    else
        ((uint64_t *)output->data)[index] = bits;
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    const struct params *params = call->params;
    const int64_t *dims = call->outputs[0].shape.dims;

    for (int64_t unit = work->begin; unit < work->end; unit++) {
        if (work->phase == PHASE_REMEMBER) {
            int64_t position = dims[1] - params->history + unit % params->history;

            store(&call->outputs[1], unit, (uint64_t)token_at(call, unit / params->history, position));
            continue;
        }

        int64_t head = unit % dims[2];
        int64_t size = tensor_int(&call->inputs[TABLE_SIZES], head);
        REQUIRE(size > 0, "vocab_sizes holds %" PRId64, size);

        int64_t rest =
            mix(call, unit / dims[2] / dims[1], unit / dims[2] % dims[1], 2 + head / params->heads) % size;
        int64_t offset = op_input(call, OFFSETS) ? tensor_int(&call->inputs[OFFSETS], head) : 0;
        store(&call->outputs[0], unit, (uint64_t)(rest < 0 ? rest + size : rest) + (uint64_t)offset);
    }
    return NULL;
}

static const struct op op_ngram_hash = {
    .min_inputs = 3,
    .max_inputs = 7,
    .max_outputs = 2,
    .private_inputs = OP_INPUT(TABLE_SIZES),
    .params_bytes = sizeof(struct params),
    .parse = parse,
    .infer = infer,
    .lower = lower,
    .run = run,
};

OP_ROWS({ DOMAIN_MICROSOFT, "NGramHashMapping", 1, 1, &op_ngram_hash,
          "max_ngram_size n_head_per_ngram pad_id reset_on_eos" });
