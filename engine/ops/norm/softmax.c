/* Softmax and LogSoftmax. Before opset 13 they treat all axes from `axis` on as one. */
#include "engine/ops/norm/softmax.h"

#include "engine/kernels/norm/rows.h"
#include "engine/ops/norm/long_rows.h"

#include <math.h>

struct softmax_params {
    int64_t axis;
    bool flattens;
    bool logarithm;
};

static status *parse_softmax(const struct node *node, void *params)
{
    bool flattens = node->opset < 13;

    *(struct softmax_params *)params = (struct softmax_params){ node_int(node, "axis", flattens ? 1 : -1),
                                                                flattens, node_is(node, "LogSoftmax") };
    return NULL;
}

bool softmax_is_along_last_axis(const struct node *node, int rank)
{
    const struct softmax_params *params = node->params;

    return params->axis == -1 || params->axis == rank - 1;
}

static status *infer_softmax(struct op_call *call)
{
    const struct softmax_params *params = call->params;
    const struct tensor *input = &call->inputs[0];
    struct axis_split *split = op_new_state(call, sizeof *split);
    int axis;

    TRY_ALLOC(split);
    TRY(expect_real(input, "the input"));
    TRY(shape_axis(input->shape.rank, params->axis, &axis));
    *split = split_at_axis(&input->shape, axis);
    if (params->flattens)
        *split = (struct axis_split){ split->outer, split->size * split->inner, 1 };
    op_set_output(call, 0, input->dtype, &input->shape);
    return NULL;
}

static status *lower_softmax(struct op_call *call)
{
    const struct axis_split *split = call->state;
    double element_ns = call->inputs[0].dtype == DTYPE_F32 ? COST_SCALAR_NS / 2 : 10 * COST_SCALAR_NS;

    call->implementation = "softmax";
    op_allow_in_place(call, 0);
    if (split->size * MIN(split->inner, SOFTMAX_STRIP) > LONG_ROW_ELEMENTS) {
        softmax_long_lower(call, split, element_ns);
        return NULL;
    }
    op_add_phase(call, OP_PARALLEL, split->outer * divide_up(split->inner, SOFTMAX_STRIP),
                 (double)(split->size * MIN(split->inner, SOFTMAX_STRIP) + 32) * element_ns);
    return NULL;
}

static void softmax_doubles(double *to, const double *from, int64_t count, int64_t stride, bool logarithm)
{
    double peak = -INFINITY;
    double peaks = 0;
    double rest = 0; /* Apart from the peaks, so that a log-probability near 0 keeps its digits. */

    for (int64_t index = 0; index < count; index++)
        peak = fmax(peak, from[index * stride]);
    for (int64_t index = 0; index < count; index++) {
        double shifted = from[index * stride] - peak;

        peaks += shifted == 0;
        rest += shifted == 0 ? 0 : exp(shifted);
    }
    for (int64_t index = 0; index < count; index++) {
        double shifted = from[index * stride] - peak;

        to[index * stride] = logarithm ? shifted - log1p(peaks - 1 + rest) : exp(shifted) / (peaks + rest);
    }
}

static status *run_softmax(const struct op_call *call, const struct op_work *work)
{
    const struct axis_split *split = call->state;
    bool logarithm = ((const struct softmax_params *)call->params)->logarithm;
    int64_t strips = divide_up(split->inner, SOFTMAX_STRIP);

    if (has_long_rows(call)) {
        softmax_long_run(call, work, split, logarithm);
        return NULL;
    }
    for (int64_t unit = work->begin; unit < work->end; unit++) {
        int64_t column = unit % strips * SOFTMAX_STRIP;
        int64_t columns = MIN(SOFTMAX_STRIP, split->inner - column);
        int64_t offset = unit / strips * split->size * split->inner + column;
        void *to = tensor_at(&call->outputs[0], offset);
        const void *from = tensor_at(&call->inputs[0], offset);

        if (call->inputs[0].dtype == DTYPE_F64) {
            for (int64_t index = 0; index < columns; index++)
                softmax_doubles((double *)to + index, (const double *)from + index, split->size, split->inner,
                                logarithm);
        } else if (split->inner == 1) {
            SIMD_PICK(softmax_row)(to, from, split->size, logarithm);
        } else {
            SIMD_PICK(softmax_columns)(to, from, split->size, columns, split->inner, logarithm);
        }
    }
    return NULL;
}

static const struct op op_softmax = {
    .min_inputs = 1,
    .max_inputs = 1,
    .params_bytes = sizeof(struct softmax_params),
    .parse = parse_softmax,
    .infer = infer_softmax,
    .lower = lower_softmax,
    .run = run_softmax,
};

OP_ROWS({ "", "Softmax", 1, 29, &op_softmax, "axis" }, { "", "LogSoftmax", 1, 29, &op_softmax, "axis" });
