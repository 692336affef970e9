/* LRN, which divides each element by a power of the energy in the channels around it. */
#include "engine/kernels/norm/standardize.h"
#include "engine/ops/real.h"
#include "engine/ops/window.h"

#include <math.h>

static status *parse(const struct node *node, void *params)
{
    int64_t size = node_int(node, "size", 0);

    REQUIRE(size > 0, "size must be positive");
    *(struct response *)params = (struct response){
        .before = (size - 1) / 2,
        .after = size / 2,
        .bias = node_float(node, "bias", 1),
        .alpha = node_float(node, "alpha", 1e-4F) / (float)size,
        .beta = node_float(node, "beta", 0.75F),
    };
    return NULL;
}

static status *infer(struct op_call *call)
{
    TRY(expect_real(&call->inputs[0], "the input"));
    op_set_output(call, 0, call->inputs[0].dtype, &call->inputs[0].shape);
    return expect_rank(&call->inputs[0], "the input", 2, SHAPE_MAX_RANK);
}

static status *lower(struct op_call *call)
{
    int64_t channels = call->inputs[0].shape.dims[1];
    struct response *response;

    TRY_ALLOC(response = op_new_state(call, sizeof *response));
    *response = *(const struct response *)call->params;
    response->channels = channels;
    response->before = MIN(response->before, channels);
    response->after = MIN(response->after, channels);
    TRY(op_require_pixels(call, 0, false));
    tensor_set_channels_last(&call->outputs[0]);
    call->scratch_bytes = (size_t)(response->before + channels + response->after) * sizeof(float);
    op_add_phase(call, OP_PARALLEL, tensor_count(&call->inputs[0]) / channels,
                 (double)channels * (1 + (double)(response->before + response->after) * 4 * COST_BYTE_NS));
    return NULL;
}

static void normalize_f64(const struct response *response, const double *x, double *y)
{
    for (int64_t channel = 0; channel < response->channels; channel++) {
        int64_t last = MIN(channel + response->after, response->channels - 1);
        double sum = 0;

        for (int64_t near = MAX(channel - response->before, 0); near <= last; near++)
            sum += x[near] * x[near];
        y[channel] = x[channel] / pow(response->bias + response->alpha * sum, response->beta);
    }
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    const struct response *response = call->state;

    for (int64_t pixel = work->begin; pixel < work->end; pixel++) {
        const void *x = tensor_at(&call->inputs[0], pixel * response->channels);
        void *y = tensor_at(&call->outputs[0], pixel * response->channels);

        if (call->inputs[0].dtype == DTYPE_F32)
            SIMD_PICK(normalize_response)(response, x, y, work->scratch);
        else
            normalize_f64(response, x, y);
    }
    return NULL;
}

static const struct op op_response_norm = {
    .min_inputs = 1,
    .max_inputs = 1,
    .strided_inputs = OP_INPUT(0),
    .params_bytes = sizeof(struct response),
    .parse = parse,
    .infer = infer,
    .lower = lower,
    .run = run,
};

OP_ROWS({ "", "LRN", 1, 29, &op_response_norm, "alpha beta bias size" });
