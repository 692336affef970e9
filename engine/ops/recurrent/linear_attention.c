/* LinearAttention. A lane is some columns of one head's state, and goes through the tokens by itself. A unit
 * is one token for a group of lanes, which the threads share out. */
#include "base/parallel.h"
#include "engine/kernels/attention/linear.h"
#include "engine/ops/real.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    QUERY,
    KEY,
    VALUE,
    PAST,
    DECAY,
    RATE,
};

enum {
    RESULTS,
    PRESENT,
    TRAJECTORY,
};

enum {
    PHASE_START,
    PHASE_TOKENS,
};

enum {
    GROUP_LANES = 32
};

struct params {
    bool decays;
    bool corrects;
    float scale;
};

struct geometry {
    int64_t batch;
    int64_t tokens;
    int64_t query_heads;
    int64_t key_heads;
    int64_t state_heads;
    int64_t key_size;
    int64_t value_size;
    int64_t result_heads;
    int64_t head_lanes;
    int64_t lanes;
    struct shape state;
};

static status *parse(const struct node *node, void *storage)
{
    static const char *const rules[] = { "gated_delta", "gated", "delta", "linear", NULL };
    struct params *params = storage;
    int rule = 0;

    TRY(node_choice(node, "update_rule", rules, &rule));
    *params = (struct params){
        .decays = strstr(rules[rule], "gated") != NULL,
        .corrects = strstr(rules[rule], "delta") != NULL,
        .scale = node_float(node, "scale", 0),
    };
    REQUIRE(!params->decays || node_input(node, DECAY), "the rule \"%s\" needs decay", rules[rule]);
    REQUIRE(!params->corrects || node_input(node, RATE), "the rule \"%s\" needs beta", rules[rule]);
    return NULL;
}

static int64_t width_of(const struct op_call *call, size_t input)
{
    return tensor_dim_from_end(&call->inputs[input], 1);
}

/* LinearAttentionByState has no attributes for them. */
static status *count_heads(const struct op_call *call, struct geometry *out)
{
    const struct node *node = call->node;

    out->query_heads = node_int(node, "q_num_heads", 0);
    out->state_heads = node_int(node, "v_num_heads", 0) ?: node_int(node, "kv_num_heads", 0);
    if (node_is(node, "LinearAttentionByState")) {
        out->query_heads = width_of(call, QUERY) / MAX(tensor_dim_from_end(&call->inputs[PAST], 2), 1);
        out->state_heads = tensor_dim_from_end(&call->inputs[PAST], 3);
    }
    REQUIRE(out->query_heads > 0 && out->state_heads > 0, "the numbers of heads must be positive");
    REQUIRE(out->query_heads % out->state_heads == 0 || out->state_heads % out->query_heads == 0,
            "%" PRId64 " query heads cannot share %" PRId64 " states", out->query_heads, out->state_heads);
    return NULL;
}

static status *find_geometry(const struct op_call *call, struct geometry *out)
{
    static const char *const roles[] = { "query", "key", "value", "past_state", "decay", "beta" };

    TRY(count_heads(call, out));

    int64_t heads = out->state_heads;
    out->batch = tensor_dim_from_end(&call->inputs[QUERY], 3);
    out->tokens = tensor_dim_from_end(&call->inputs[QUERY], 2);
    for (size_t index = 0; index < call->input_count; index++) {
        TRY(expect_dtype(op_input(call, index), roles[index], DTYPE_F32));
        if (index != PAST)
            TRY(expect_shape(op_input(call, index), roles[index],
                             SHAPE(out->batch, out->tokens, width_of(call, index))));
    }
    out->key_size = width_of(call, QUERY) / out->query_heads;
    out->value_size = width_of(call, VALUE) / heads;
    REQUIRE(out->key_size > 0 && width_of(call, QUERY) % out->query_heads == 0,
            "a query of %" PRId64 " features has no %" PRId64 " heads", width_of(call, QUERY),
            out->query_heads);
    REQUIRE(out->value_size > 0 && width_of(call, VALUE) % heads == 0,
            "a value of %" PRId64 " features has no %" PRId64 " heads", width_of(call, VALUE), heads);
    out->key_heads = width_of(call, KEY) / out->key_size;
    REQUIRE(out->key_heads > 0 && width_of(call, KEY) % out->key_size == 0 && heads % out->key_heads == 0,
            "a key of %" PRId64 " features does not fit %" PRId64 " heads of %" PRId64, width_of(call, KEY),
            heads, out->key_size);
    out->result_heads = MAX(out->query_heads, heads);
    out->state = SHAPE(out->batch, heads, out->key_size, out->value_size);
    TRY(shape_check(&out->state));
    TRY(shape_check(&SHAPE(out->result_heads, out->value_size)));
    TRY(shape_check(&SHAPE(heads, out->key_size)));
    out->head_lanes = divide_up(out->value_size, LINEAR_MAX_COLUMNS);
    out->lanes = out->batch * heads * out->head_lanes;
    return NULL;
}

static status *infer(struct op_call *call)
{
    const struct params *params = call->params;
    struct geometry sizes;

    TRY(find_geometry(call, &sizes));

    int64_t heads = sizes.state_heads;
    TRY(expect_shape(op_input(call, PAST), "past_state", sizes.state));
    REQUIRE(!params->decays || width_of(call, DECAY) == heads ||
                width_of(call, DECAY) == heads * sizes.key_size,
            "decay has %" PRId64 " features; expected one for each head, or for each of its rows",
            width_of(call, DECAY));
    REQUIRE(!params->corrects || width_of(call, RATE) == heads || width_of(call, RATE) == 1,
            "beta has %" PRId64 " features; expected 1, or one for each head", width_of(call, RATE));
    op_set_output(call, RESULTS, DTYPE_F32,
                  &SHAPE(sizes.batch, sizes.tokens, sizes.result_heads * sizes.value_size));
    op_set_output(call, PRESENT, DTYPE_F32, &sizes.state);
    op_set_output(call, TRAJECTORY, DTYPE_F32,
                  &SHAPE(sizes.batch, sizes.tokens, heads, sizes.key_size, sizes.value_size));
    return NULL;
}

static status *lower(struct op_call *call)
{
    struct geometry *geometry;

    TRY_ALLOC(geometry = op_new_state(call, sizeof *geometry));
    TRY(find_geometry(call, geometry));

    int64_t elements = shape_count(&geometry->state);
    int64_t groups = divide_up(geometry->lanes, GROUP_LANES);
    double token_flops =
        (double)elements * (5 + 2 * (double)geometry->result_heads / (double)geometry->state_heads);
    call->flops = token_flops * (double)geometry->tokens;
    call->temporary_bytes = op_output(call, PRESENT) ? 0 : (size_t)elements * sizeof(float);
    op_add_phase(call, OP_PARALLEL, elements, 8 * COST_BYTE_NS);
    op_add_phase(call, OP_OWN_THREADS, groups * geometry->tokens,
                 3 * COST_FLOP_NS * token_flops / (double)groups);
    return NULL;
}

/* The features that a state's head reads of a token, in an input that has `heads` of its own. */
static const float *find_head(const struct op_call *call, size_t input, int64_t token, int64_t head,
                              int64_t heads)
{
    int64_t state_heads = ((const struct geometry *)call->state)->state_heads;
    int64_t own = heads >= state_heads ? head * (heads / state_heads) : head / (state_heads / heads);

    return tensor_at(&call->inputs[input], (token * heads + own) * (width_of(call, input) / heads));
}

static void advance_lane(const struct op_call *call, float *states, int64_t lane, int64_t time)
{
    const struct params *params = call->params;
    const struct geometry *geometry = call->state;
    int64_t heads = geometry->state_heads;
    int64_t matrix = lane / geometry->head_lanes;
    int64_t matrix_size = geometry->key_size * geometry->value_size;
    int64_t column = lane % geometry->head_lanes * LINEAR_MAX_COLUMNS;
    int64_t head = matrix % heads;
    int64_t token = matrix / heads * geometry->tokens + time;
    int64_t queries = geometry->result_heads / heads;
    struct linear_token step = {
        .state = states + matrix * matrix_size + column,
        .rows = geometry->key_size,
        .columns = MIN(geometry->value_size - column, LINEAR_MAX_COLUMNS),
        .width = geometry->value_size,
        .key = find_head(call, KEY, token, head, geometry->key_heads),
        .value = find_head(call, VALUE, token, head, heads) + column,
        .decay = params->decays ? find_head(call, DECAY, token, head, heads) : NULL,
        .decay_stride = params->decays && width_of(call, DECAY) > heads,
        .rate = params->corrects ? find_head(call, RATE, token, head, width_of(call, RATE)) : NULL,
        .queries = find_head(call, QUERY, token, head, geometry->query_heads),
        .query_count = queries,
        .scale = params->scale != 0 ? params->scale : 1 / sqrtf((float)geometry->key_size),
        .results = tensor_at(&call->outputs[RESULTS],
                             (token * heads + head) * queries * geometry->value_size + column),
    };

    SIMD_PICK(linear_attend)(&step);
    for (int64_t row = 0; op_output(call, TRAJECTORY) && row < step.rows; row++)
        memcpy(tensor_at(&call->outputs[TRAJECTORY],
                         (token * heads + head) * matrix_size + row * step.width + column),
               step.state + row * step.width, (size_t)step.columns * sizeof(float));
}

/* Some tokens, for one group of lanes. */
struct stretch {
    const struct op_call *call;
    float *states;
    int64_t first_lane;
    int64_t lanes;
    int64_t first_token;
    int64_t tokens;
};

static void run_share(const struct stretch *stretch, int thread, int threads)
{
    int64_t begin = stretch->first_lane + share_start(stretch->lanes, threads, thread);
    int64_t end = stretch->first_lane + share_start(stretch->lanes, threads, thread + 1);

    for (int64_t lane = begin; lane < end; lane++) {
        for (int64_t token = 0; token < stretch->tokens; token++)
            advance_lane(stretch->call, stretch->states, lane, stretch->first_token + token);
    }
}

static void run_own_share(void *stretch)
{
    run_share(stretch, omp_get_thread_num(), omp_get_num_threads());
}

static void run_tokens(const struct op_call *call, const struct op_work *work, float *states)
{
    const struct geometry *geometry = call->state;
    struct stretch stretch = { call, states };

    for (int64_t unit = work->begin; unit < work->end; unit += stretch.tokens) {
        stretch.first_lane = unit / geometry->tokens * GROUP_LANES;
        stretch.lanes = MIN(GROUP_LANES, geometry->lanes - stretch.first_lane);
        stretch.first_token = unit % geometry->tokens;
        stretch.tokens = MIN(geometry->tokens - stretch.first_token, work->end - unit);
        if (work->width > 1)
            parallel_run(work->width, run_own_share, &stretch);
        else
            run_share(&stretch, 0, 1);
    }
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    float *states = op_output(call, PRESENT) ? call->outputs[PRESENT].data : work->temporary;
    size_t bytes = (size_t)(work->end - work->begin) * sizeof(float);

    if (work->phase == PHASE_TOKENS)
        run_tokens(call, work, states);
    else if (op_input(call, PAST))
        memcpy(states + work->begin, tensor_at(&call->inputs[PAST], work->begin), bytes);
    else
        memset(states + work->begin, 0, bytes);
    return NULL;
}

static const struct op op_linear_attention = {
    .min_inputs = 3,
    .max_inputs = 6,
    .max_outputs = 3,
    .params_bytes = sizeof(struct params),
    .parse = parse,
    .infer = infer,
    .lower = lower,
    .run = run,
};

OP_ROWS({ DOMAIN_INTERNAL, "LinearAttentionByState", 1, OPSET_MAX, &op_linear_attention },
        { "", "LinearAttention", 27, 29, &op_linear_attention,
          "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads" },
        { DOMAIN_MICROSOFT, "LinearAttention", 1, 1, &op_linear_attention,
          "chunk_size kv_num_heads q_num_heads scale state_window=0 update_rule" });
