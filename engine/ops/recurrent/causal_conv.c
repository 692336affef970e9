/* CausalConvWithState: a depthwise convolution along time that looks back into a state, and hands on the
 * latest samples as the next one. A row is one channel of one sequence: its state, and then its input. */
#include "engine/ops/real.h"
#include "engine/ops/shape_formula.h"

#include <inttypes.h>

enum {
    INPUT,
    WEIGHTS,
    BIAS,
    PAST,
};

enum {
    PHASE_CONVOLVE,
    PHASE_REMEMBER,
};

/* A unit is a piece of a row with about so many multiplications. */
enum {
    UNIT_PRODUCTS = 8192
};

struct geometry {
    int64_t channels;
    int64_t length;
    int64_t taps;
    int64_t dilation;
    int64_t history;
    int64_t piece_length;
    int64_t pieces;
};

static status *infer(struct op_call *call)
{
    static const char *const roles[] = { "the input", "weight", "bias", "past_state" };
    const struct shape *shape = &call->inputs[INPUT].shape;
    int64_t taps = tensor_dim_from_end(&call->inputs[WEIGHTS], 1);
    int64_t dilation = node_int(call->node, "dilation", 1);
    int64_t history;

    for (size_t index = 0; index < ARRAY_COUNT(roles); index++)
        TRY(expect_dtype(op_input(call, index), roles[index], DTYPE_F32));
    TRY(expect_rank(&call->inputs[INPUT], "the input", 3, 3));
    TRY(expect_shape(&call->inputs[WEIGHTS], "weight", SHAPE(shape->dims[1], 1, MAX(taps, 1))));
    TRY(expect_count(op_input(call, BIAS), "bias", shape->dims[1]));
    REQUIRE(dilation > 0 && !__builtin_mul_overflow(taps - 1, dilation, &history),
            "a dilation of %" PRId64 " is out of range", dilation);

    struct shape state = SHAPE(shape->dims[0], shape->dims[1], history);
    TRY(expect_shape(op_input(call, PAST), "past_state", state));
    op_set_output(call, 0, DTYPE_F32, shape);
    op_set_output(call, 1, DTYPE_F32, &state);
    return NULL;
}

static status *lower(struct op_call *call)
{
    const int64_t *dims = call->inputs[INPUT].shape.dims;
    int64_t taps = call->inputs[WEIGHTS].shape.dims[2];
    int64_t dilation = node_int(call->node, "dilation", 1);
    int64_t piece_length = MAX(MIN(UNIT_PRODUCTS / taps, dims[2]), 1);
    struct geometry *geometry;

    TRY_ALLOC(geometry = op_new_state(call, sizeof *geometry));
    *geometry = (struct geometry){ dims[1],
                                   dims[2],
                                   taps,
                                   dilation,
                                   (taps - 1) * dilation,
                                   piece_length,
                                   divide_up(dims[2], piece_length) };
    call->flops = 2 * (double)tensor_count(&call->inputs[INPUT]) * (double)taps;
    op_add_phase(call, OP_PARALLEL, dims[0] * dims[1] * geometry->pieces,
                 (double)taps * (3 * COST_SCALAR_NS + 8 * (double)piece_length * COST_BYTE_NS));
    if (op_output(call, 1))
        op_add_phase(call, OP_PARALLEL, tensor_count(&call->outputs[1]), COST_SCALAR_NS);
    return NULL;
}

static void convolve_piece(const struct op_call *call, int64_t row, int64_t first, int64_t end)
{
    const struct geometry *geometry = call->state;
    int64_t channel = row % geometry->channels;
    const float *weights = (const float *)call->inputs[WEIGHTS].data + channel * geometry->taps;
    const float *x = (const float *)call->inputs[INPUT].data + row * geometry->length;
    const float *past = op_input(call, PAST) ? call->inputs[PAST].data : NULL;
    float *y = (float *)call->outputs[0].data + row * geometry->length;
    float bias = op_input(call, BIAS) ? ((const float *)call->inputs[BIAS].data)[channel] : 0;

    for (int64_t time = first; time < end; time++)
        y[time] = bias;
    for (int64_t tap = 0; tap < geometry->taps; tap++) {
        int64_t delay = geometry->history - tap * geometry->dilation;
        float weight = weights[tap];

        for (int64_t time = first; past && time < MIN(end, delay); time++)
            y[time] += weight * past[(row + 1) * geometry->history + time - delay];
#pragma omp simd
        for (int64_t time = MAX(first, delay); time < end; time++)
            y[time] += weight * x[time - delay];
    }
}

static void remember(const struct op_call *call, int64_t begin, int64_t end)
{
    const struct geometry *geometry = call->state;
    const float *x = call->inputs[INPUT].data;
    const float *past = op_input(call, PAST) ? call->inputs[PAST].data : NULL;
    float *present = call->outputs[1].data;
    int64_t row = begin / geometry->history;
    int64_t age = geometry->history - begin % geometry->history;

    for (int64_t index = begin; index < end; index++) {
        if (age <= geometry->length)
            present[index] = x[(row + 1) * geometry->length - age];
        else
            present[index] = past ? past[index + geometry->length] : 0;
        if (--age == 0) {
            age = geometry->history;
            row++;
        }
    }
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    const struct geometry *geometry = call->state;

    if (work->phase == PHASE_REMEMBER) {
        remember(call, work->begin, work->end);
        return NULL;
    }
    for (int64_t unit = work->begin; unit < work->end; unit++) {
        int64_t first = unit % geometry->pieces * geometry->piece_length;

        convolve_piece(call, unit / geometry->pieces, first,
                       MIN(first + geometry->piece_length, geometry->length));
    }
    return NULL;
}

/* From [batch, time, channels...], where the channels may have several axes. */
static struct value *to_channels_first(struct builder *builder, struct value *x)
{
    if (!x)
        return NULL;

    struct value *channels = build_dims(builder, builder->anchor->inputs[WEIGHTS], 0, 1);
    return build_transpose(builder, BUILD_RESHAPE_TO(builder, x, build_dims(builder, x, 0, 2), channels),
                           INTS(0, 2, 1));
}

static struct value *to_channels_last(struct builder *builder, struct value *x)
{
    struct value *channels = build_dims(builder, builder->anchor->inputs[INPUT], 2, AXES_END);

    x = build_transpose(builder, x, INTS(0, 2, 1));
    return BUILD_RESHAPE_TO(builder, x, build_dims(builder, x, 0, 2), channels);
}

static status *expand(struct node *node)
{
    struct builder builder = builder_at(node);
    bool channels_last = node_int(node, "channels_last", 0) != 0;
    struct value *x = node->inputs[INPUT];
    struct value *past = node_input(node, PAST);
    int activation = 0;

    TRY(node_choice(node, "activation", (const char *[]){ "none", "silu", "swish", NULL }, &activation));
    if (channels_last) {
        x = to_channels_first(&builder, x);
        past = to_channels_first(&builder, past);
    }

    struct value *y =
        build_node(&builder, "CausalConv", VALUES(x, node->inputs[WEIGHTS], node_input(node, BIAS), past), 2);
    struct value *present = build_output(&builder, 1);
    build_set_int(&builder, "dilation", node_int(node, "dilation", 1));
    if (activation != 0)
        y = BUILD(&builder, "Swish", y);
    if (channels_last) {
        y = to_channels_last(&builder, y);
        present = to_channels_last(&builder, present);
    }
    return BUILD_REPLACE(&builder, y, present);
}

static const struct op op_causal_conv = {
    .min_inputs = 2, .max_inputs = 4, .max_outputs = 2, .infer = infer, .lower = lower, .run = run
};

OP_ROWS({ DOMAIN_INTERNAL, "CausalConv", 1, OPSET_MAX, &op_causal_conv },
        { "", "CausalConvWithState", 27, 29, FORMULA(2, 4, expand, .max_outputs = 2), "activation dilation" },
        { DOMAIN_MICROSOFT, "CausalConvWithState", 1, 1, FORMULA(2, 4, expand, .max_outputs = 3),
          "activation channels_last dilation input_channel_offset=0 input_channels=0 ndim=1 "
          "state_channels_last=-1 state_length=0 state_update_capacity=0 state_window=0" });
