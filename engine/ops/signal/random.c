/* The operators that draw from a distribution. A node's nth run uses the nth stream of its seed, so a seeded
 * model repeats its sequence of results each time that it is loaded. */
#include "engine/kernels/signal/random.h"

#include "base/clock.h"
#include "base/half.h"
#include "engine/ops/real.h"

#include <math.h>
#include <sys/random.h>

enum {
    UNIT_SAMPLES = 1024
};

enum {
    PHASE_PICK_STREAM,
    PHASE_DRAW,
};

struct params {
    struct random_stream stream; /* Its key is the seed. */
    atomic_uint_fast64_t runs;   /* The one thing in a node that changes. */
    enum dtype dtype;
    struct ints shape;
    int64_t sample_size;
};

static status *parse_seed(const struct node *node, struct params *params)
{
    uint64_t *key = &params->stream.key;

    if (node_attribute(node, "seed"))
        *key = f32_bits(node_float(node, "seed", 0));
    else if (getrandom(key, sizeof *key, GRND_NONBLOCK) != sizeof *key)
        *key = (uint64_t)clock_now_ns();
    params->shape = node_ints(node, "shape");
    return node_widened_dtype(node, "dtype", DTYPE_NONE, &params->dtype);
}

static status *parse_normal(const struct node *node, void *storage)
{
    struct params *params = storage;

    params->stream =
        (struct random_stream){ 0, true, node_float(node, "scale", 1), node_float(node, "mean", 0) };
    return parse_seed(node, params);
}

static status *parse_uniform(const struct node *node, void *storage)
{
    struct params *params = storage;
    float low = node_float(node, "low", 0);

    params->stream = (struct random_stream){ 0, false, node_float(node, "high", 1) - low, low };
    return parse_seed(node, params);
}

static status *parse_multinomial(const struct node *node, void *storage)
{
    struct params *params = storage;

    params->stream.scale = 1;
    params->sample_size = node_int(node, "sample_size", 1);
    REQUIRE(params->sample_size >= 0, "sample_size is negative");
    return parse_seed(node, params);
}

static status *infer_samples(struct op_call *call)
{
    const struct params *params = call->params;
    struct tensor like = { .dtype = DTYPE_F32 };

    if (op_input(call, 0)) {
        like = call->inputs[0];
    } else {
        struct int_list list;

        TRY(op_int_list(call, 0, params->shape, "shape", &list));
        TRY(int_list_shape(&list, &like.shape));
    }
    op_set_output(call, 0, params->dtype ? params->dtype : like.dtype, &like.shape);
    return expect_real(&call->outputs[0], "the output");
}

static void add_phases(struct op_call *call, int64_t units, double unit_ns)
{
    call->temporary_bytes = sizeof(struct random_stream);
    op_add_phase(call, OP_SERIAL, 1, COST_SCALAR_NS);
    op_add_phase(call, OP_PARALLEL, units, unit_ns);
}

static status *lower_samples(struct op_call *call)
{
    /* Noise is added to the tensor that it is like, which is fastest when the two lie alike. */
    if (op_input(call, 0))
        tensor_set_order_like(&call->outputs[0], &call->inputs[0]);
    add_phases(call, divide_up(tensor_count(&call->outputs[0]), UNIT_SAMPLES),
               2 * UNIT_SAMPLES * COST_SCALAR_NS);
    return NULL;
}

static status *pick_stream(const struct op_call *call, const struct op_work *work)
{
    struct params *params = call->node->params;
    struct random_stream *stream = work->temporary;

    *stream = params->stream;
    stream->key += atomic_fetch_add(&params->runs, 1) * UINT64_C(0x9e3779b97f4a7c15);
    return NULL;
}

static status *run_samples(const struct op_call *call, const struct op_work *work)
{
    const struct tensor *y = &call->outputs[0];
    float narrow[UNIT_SAMPLES];

    if (work->phase == PHASE_PICK_STREAM)
        return pick_stream(call, work);
    for (int64_t first = work->begin * UNIT_SAMPLES; first < work->end * UNIT_SAMPLES;
         first += UNIT_SAMPLES) {
        int64_t count = MIN(tensor_count(y) - first, UNIT_SAMPLES);

        SIMD_PICK(random_draw)
        (work->temporary, first, y->dtype == DTYPE_F32 ? tensor_at(y, first) : narrow, count);
        for (int64_t index = 0; y->dtype == DTYPE_F64 && index < count; index++)
            real_store(y, first + index, narrow[index]);
    }
    return NULL;
}

static status *infer_multinomial(struct op_call *call)
{
    const struct params *params = call->params;
    const struct tensor *logits = &call->inputs[0];

    TRY(expect_real(logits, "the input"));
    TRY(expect_rank(logits, "the input", 2, 2));
    REQUIRE(logits->shape.dims[1] > 0, "there are no classes to draw from");
    op_set_output(call, 0, params->dtype ? params->dtype : DTYPE_I32,
                  &SHAPE(logits->shape.dims[0], params->sample_size));
    return expect_index_dtype(&call->outputs[0], "the output");
}

static status *lower_multinomial(struct op_call *call)
{
    const struct shape *shape = &call->outputs[0].shape;
    int64_t classes = call->inputs[0].shape.dims[1];

    call->scratch_bytes = (size_t)classes * sizeof(double);
    add_phases(call, shape->dims[0] * divide_up(shape->dims[1], UNIT_SAMPLES),
               (double)(10 * classes + 30 * MIN(shape->dims[1], UNIT_SAMPLES)) * COST_SCALAR_NS);
    return NULL;
}

static void accumulate_odds(const struct tensor *logits, int64_t row, double *out_sums)
{
    int64_t classes = logits->shape.dims[1];
    double highest = -INFINITY;
    double sum = 0;

    for (int64_t index = 0; index < classes; index++)
        highest = fmax(highest, real_load(logits, row * classes + index));
    for (int64_t index = 0; index < classes; index++) {
        sum += exp(real_load(logits, row * classes + index) - highest);
        out_sums[index] = sum;
    }
}

/* The first class whose running sum is above `fraction` of the whole. */
static int64_t find_class(const double *sums, int64_t classes, double fraction)
{
    int64_t low = 0;

    for (int64_t high = classes - 1; low < high;) {
        int64_t middle = (low + high) / 2;

        if (sums[middle] > fraction * sums[classes - 1])
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static status *run_multinomial(const struct op_call *call, const struct op_work *work)
{
    const struct tensor *y = &call->outputs[0];
    int64_t row_units = divide_up(y->shape.dims[1], UNIT_SAMPLES);
    float fractions[UNIT_SAMPLES];

    if (work->phase == PHASE_PICK_STREAM)
        return pick_stream(call, work);
    for (int64_t unit = work->begin; unit < work->end; unit++) {
        int64_t column = unit % row_units * UNIT_SAMPLES;
        int64_t first = unit / row_units * y->shape.dims[1] + column;
        int64_t count = MIN(y->shape.dims[1] - column, UNIT_SAMPLES);

        if (unit == work->begin || column == 0)
            accumulate_odds(&call->inputs[0], unit / row_units, work->scratch);
        SIMD_PICK(random_draw)(work->temporary, first, fractions, count);
        for (int64_t index = 0; index < count; index++) {
            int64_t drawn = find_class(work->scratch, call->inputs[0].shape.dims[1], fractions[index]);

            if (y->dtype == DTYPE_I32)
                *(int32_t *)tensor_at(y, first + index) = (int32_t)drawn;
            else
                *(int64_t *)tensor_at(y, first + index) = drawn;
        }
    }
    return NULL;
}

#define RANDOM_OP(inputs, ...)                                  \
    (&(const struct op){ .min_inputs = (inputs),                \
                         .max_inputs = (inputs),                \
                         .impure = true,                        \
                         .params_bytes = sizeof(struct params), \
                         __VA_ARGS__ })
#define SAMPLER(inputs, parse_function)                                                                 \
    RANDOM_OP(inputs, .shape_inputs = OP_ALL_INPUTS, .parse = (parse_function), .infer = infer_samples, \
              .lower = lower_samples, .run = run_samples)

OP_ROWS({ "", "RandomNormal", 1, 29, SAMPLER(0, parse_normal), "dtype mean scale seed shape" },
        { "", "RandomNormalLike", 1, 29, SAMPLER(1, parse_normal), "dtype mean scale seed" },
        { "", "RandomUniform", 1, 29, SAMPLER(0, parse_uniform), "dtype high low seed shape" },
        { "", "RandomUniformLike", 1, 29, SAMPLER(1, parse_uniform), "dtype high low seed" },
        { "", "Multinomial", 7, 29,
          RANDOM_OP(1, .parse = parse_multinomial, .infer = infer_multinomial, .lower = lower_multinomial,
                    .run = run_multinomial),
          "dtype sample_size seed" });
