/* The tables of signal processing: cosine windows and the mel filter bank. */
#include "engine/kernels/map/convert.h"
#include "engine/ops/real.h"

#include <math.h>
#include <string.h>

struct params {
    enum dtype dtype;
    bool periodic;
    double terms[3]; /* Of a window: the weights of 1, -cos(x) and cos(2x). */
};

enum {
    MEL_BANDS,
    MEL_LENGTH,
    MEL_SAMPLE_RATE,
    MEL_LOWEST_HERTZ,
    MEL_HIGHEST_HERTZ,
};

static status *parse(const struct node *node, void *storage)
{
    struct params *params = storage;

    params->periodic = node_int(node, "periodic", 1) != 0;
    return node_widened_dtype(node, "output_datatype", DTYPE_F32, &params->dtype);
}

static status *parse_window(const struct node *node, void *storage)
{
    struct params *params = storage;

    memcpy(params->terms, node->op->variant, sizeof params->terms);
    if (node_attribute(node, "alpha"))
        params->terms[0] = node_float(node, "alpha", 0);
    if (node_attribute(node, "beta"))
        params->terms[1] = node_float(node, "beta", 0);
    return parse(node, params);
}

static void store_number(const struct tensor *tensor, int64_t index, double number)
{
    convert_elements(tensor_at(tensor, index), tensor->dtype, &number, DTYPE_F64, 1);
}

static status *lower(struct op_call *call)
{
    op_add_phase(call, OP_PARALLEL, tensor_count(&call->outputs[0]), 60 * COST_SCALAR_NS);
    return NULL;
}

static status *infer_window(struct op_call *call)
{
    int64_t size = 0;

    TRY(expect_integer(&call->inputs[0], "size", 0, &size));
    op_set_output(call, 0, ((const struct params *)call->params)->dtype, &SHAPE(size));
    return NULL;
}

static status *run_window(const struct op_call *call, const struct op_work *work)
{
    const struct params *params = call->params;
    const double *terms = params->terms;
    int64_t period = tensor_count(&call->outputs[0]) - !params->periodic;

    for (int64_t index = work->begin; index < work->end; index++) {
        double angle = period > 0 ? 2 * M_PI * (double)index / (double)period : M_PI;

        store_number(&call->outputs[0], index, terms[0] - terms[1] * cos(angle) + terms[2] * cos(2 * angle));
    }
    return NULL;
}

static status *infer_mel(struct op_call *call)
{
    int64_t bands = 0;
    int64_t length = 0;
    int64_t sample_rate = 0;

    TRY(expect_integer(&call->inputs[MEL_BANDS], "num_mel_bins", 0, &bands));
    TRY(expect_integer(&call->inputs[MEL_LENGTH], "dft_length", 0, &length));
    TRY(expect_integer(&call->inputs[MEL_SAMPLE_RATE], "sample_rate", 0, &sample_rate));
    REQUIRE(length > 0 && sample_rate > 0, "dft_length and sample_rate must be positive");
    for (size_t edge = MEL_LOWEST_HERTZ; edge <= MEL_HIGHEST_HERTZ; edge++) {
        TRY(expect_real(&call->inputs[edge], "an edge frequency"));
        TRY(expect_count(&call->inputs[edge], "an edge frequency", 1));
    }
    op_set_output(call, 0, ((const struct params *)call->params)->dtype, &SHAPE(length / 2 + 1, bands));
    return NULL;
}

/* The frequency bin of a triangle's corner. Corners are evenly spaced in mels, which count log(1 + hertz /
 * 700). */
static double corner_bin(const struct op_call *call, int64_t corner)
{
    double lowest = 700 + real_load(&call->inputs[MEL_LOWEST_HERTZ], 0);
    double highest = 700 + real_load(&call->inputs[MEL_HIGHEST_HERTZ], 0);
    double hertz =
        lowest * pow(highest / lowest, (double)corner / (double)(call->outputs[0].shape.dims[1] + 2)) - 700;

    return floor((tensor_real(&call->inputs[MEL_LENGTH], 0) + 1) * hertz /
                 tensor_real(&call->inputs[MEL_SAMPLE_RATE], 0));
}

static status *run_mel(const struct op_call *call, const struct op_work *work)
{
    int64_t bands = call->outputs[0].shape.dims[1];

    for (int64_t index = work->begin; index < work->end; index++) {
        int64_t bin = index / bands;
        double peak = corner_bin(call, index % bands + 1);
        double foot = corner_bin(call, index % bands + ((double)bin < peak ? 0 : 2));
        double weight = (double)bin == peak ? 1 : 1 - fabs(((double)bin - peak) / (foot - peak));

        store_number(&call->outputs[0], index, weight > 0 ? weight : 0);
    }
    return NULL;
}

#define TABLE_OP(inputs, ...)                                   \
    (&(const struct op){ .min_inputs = (inputs),                \
                         .max_inputs = (inputs),                \
                         .value_inputs = OP_ALL_INPUTS,         \
                         .params_bytes = sizeof(struct params), \
                         .lower = lower,                        \
                         __VA_ARGS__ })
#define WINDOW(...)                                                                                        \
    TABLE_OP(1, .variant = (const double[3]){ __VA_ARGS__ }, .parse = parse_window, .infer = infer_window, \
             .run = run_window)

OP_ROWS({ "", "HannWindow", 17, 29, WINDOW(0.5, 0.5), "output_datatype periodic" },
        { "", "HammingWindow", 17, 28, WINDOW(25.0 / 46, 21.0 / 46), "output_datatype periodic" },
        { "", "HammingWindow", 29, 29, WINDOW(0.54, 0.46), "alpha beta output_datatype periodic" },
        { "", "BlackmanWindow", 17, 29, WINDOW(0.42, 0.5, 0.08), "output_datatype periodic" },
        { "", "MelWeightMatrix", 17, 29, TABLE_OP(5, .parse = parse, .infer = infer_mel, .run = run_mel),
          "output_datatype" });
