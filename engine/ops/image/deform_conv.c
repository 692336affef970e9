/* DeformConv: a convolution whose taps are each moved by a fractional offset. A block of output pixels
 * samples its taps into the rows of a matrix, which each group then multiplies by its weights. */
#include "engine/kernels/gemm/sgemm.h"
#include "engine/ops/image/taps.h"
#include "engine/ops/real.h"
#include "engine/ops/window.h"

#include <inttypes.h>
#include <string.h>

enum {
    INPUT_WEIGHTS = 1,
    INPUT_OFFSETS,
    INPUT_BIAS,
    INPUT_MASK,
};

enum {
    BLOCK_PIXELS = 96
};

struct params {
    struct window_attributes window;
    int64_t groups;
    int64_t offset_groups;
};

struct geometry {
    struct window window;
    int64_t taps;
    int64_t channels;
    int64_t pixels; /* Of the output, through the whole batch. */
};

static status *parse(const struct node *node, void *storage)
{
    struct params *params = storage;

    params->groups = node_int(node, "group", 1);
    params->offset_groups = node_int(node, "offset_group", 1);
    REQUIRE(params->groups > 0 && params->offset_groups > 0, "group and offset_group must be positive");
    return window_parse(node, false, &params->window);
}

static status *infer(struct op_call *call)
{
    static const char *const roles[] = { "X", "W", "offset", "B", "mask" };
    const struct params *params = call->params;
    const struct shape *input = &call->inputs[0].shape;
    const struct shape *weights = &call->inputs[INPUT_WEIGHTS].shape;
    struct geometry *geometry;

    TRY(expect_real(&call->inputs[0], "X"));
    for (size_t index = 0; index < ARRAY_COUNT(roles); index++)
        TRY(expect_dtype(op_input(call, index), roles[index], call->inputs[0].dtype));
    TRY(expect_rank(&call->inputs[INPUT_WEIGHTS], "W", 3, 2 + WINDOW_AXES));
    TRY_ALLOC(geometry = op_new_state(call, sizeof *geometry));
    TRY(window_resolve(&params->window, input, (struct ints){ weights->dims + 2, (size_t)weights->rank - 2 },
                       &geometry->window));
    geometry->taps = shape_product(weights, 2, weights->rank);
    geometry->channels = input->dims[1];
    geometry->pixels = input->dims[0] * window_outputs(&geometry->window);
    REQUIRE(geometry->channels > 0 && geometry->channels % params->groups == 0 &&
                geometry->channels / params->groups == weights->dims[1] &&
                weights->dims[0] % params->groups == 0,
            "weights of shape %s in %" PRId64 " groups do not fit an input of shape %s",
            shape_text(weights).text, params->groups, shape_text(input).text);
    REQUIRE(geometry->channels % params->offset_groups == 0,
            "%" PRId64 " channels do not divide into %" PRId64 " offset groups", geometry->channels,
            params->offset_groups);

    int64_t points = params->offset_groups * geometry->taps;
    struct shape output = window_output_shape(&geometry->window, weights->dims[0]);
    TRY(expect_shape(&call->inputs[INPUT_OFFSETS], "offset",
                     window_output_shape(&geometry->window, points * geometry->window.rank)));
    TRY(expect_shape(op_input(call, INPUT_MASK), "mask", window_output_shape(&geometry->window, points)));
    TRY(expect_count(op_input(call, INPUT_BIAS), "B", weights->dims[0]));
    op_set_output(call, 0, call->inputs[0].dtype, &output);
    return NULL;
}

static status *lower(struct op_call *call)
{
    const struct geometry *geometry = call->state;
    int64_t block = MIN(geometry->pixels, BLOCK_PIXELS);
    int64_t samples = block * geometry->taps * geometry->channels;
    double flop_ns = call->inputs[0].dtype == DTYPE_F64 ? COST_SCALAR_NS / 4 : COST_FLOP_NS;
    double pixel_flops = 2 * (double)tensor_count(&call->inputs[INPUT_WEIGHTS]);

    TRY(op_require_pixels(call, 0, false));
    TRY(op_require_pixels(call, INPUT_WEIGHTS, false));
    tensor_set_channels_last(&call->outputs[0]);
    call->flops = pixel_flops * (double)geometry->pixels;
    call->scratch_bytes = GEMM_SCRATCH_BYTES + (size_t)samples * dtype_size(call->inputs[0].dtype);
    op_add_phase(call, OP_PARALLEL, divide_up(geometry->pixels, BLOCK_PIXELS),
                 pixel_flops * (double)block * flop_ns + (double)samples * COST_SCALAR_NS);
    return NULL;
}

/* Of one channel of the offsets or the mask, at an output pixel. */
static double read_field(const struct op_call *call, size_t input, int64_t channel, int64_t pixel)
{
    const struct tensor *field = &call->inputs[input];
    int64_t pixels = window_outputs(&((const struct geometry *)call->state)->window);

    return real_load(field, (pixel / pixels * field->shape.dims[1] + channel) * pixels + pixel % pixels);
}

/* `point` counts the taps through all offset groups. */
static void find_taps(const struct op_call *call, int64_t pixel, const struct window_place *place,
                      int64_t point, struct point_taps *out_taps)
{
    const struct window *window = &((const struct geometry *)call->state)->window;
    const struct tensor *x = &call->inputs[0];
    int64_t tap = point;

    point_taps_init(out_taps, place->image * x->strides[0],
                    op_input(call, INPUT_MASK) ? read_field(call, INPUT_MASK, point, pixel) : 1);
    for (int index = window->rank - 1; index >= 0; index--) {
        int padded_index = WINDOW_AXES - window->rank + index;
        const struct window_axis *axis = &window->axes[padded_index];
        double at =
            (double)(window_start(axis, place->at[padded_index]) + tap % axis->taps * axis->dilation) +
            read_field(call, INPUT_OFFSETS, point * window->rank + index, pixel);
        double low = floor(at);
        struct axis_taps along = { 0 };

        axis_taps_add(&along, low, axis->input, x->strides[2 + index], 1 - (at - low));
        axis_taps_add(&along, low + 1, axis->input, x->strides[2 + index], at - low);
        point_taps_spread(out_taps, &along);
        tap /= axis->taps;
    }
}

/* A row holds, for each group and within that for each tap, the group's channels. */
static void sample_row(const struct op_call *call, int64_t pixel, char *row)
{
    const struct params *params = call->params;
    const struct geometry *geometry = call->state;
    struct window_place place = window_place_of(&geometry->window, pixel);
    int64_t per_group = geometry->channels / params->groups;
    int64_t per_offset = geometry->channels / params->offset_groups;
    enum dtype dtype = call->inputs[0].dtype;
    struct point_taps taps;

    for (int64_t first = 0, end; first < geometry->channels; first = end) {
        end = MIN(round_up(first + 1, per_group), round_up(first + 1, per_offset));
        for (int64_t tap = 0; tap < geometry->taps; tap++) {
            int64_t offset = (first / per_group * geometry->taps + tap) * per_group + first % per_group;
            char *to = row + (size_t)offset * dtype_size(dtype);

            find_taps(call, pixel, &place, first / per_offset * geometry->taps + tap, &taps);
            SIMD_PICK(blend_taps)
            (&(struct blend){ dtype, tensor_at(&call->inputs[0], first), to, end - first, taps.items,
                              taps.count, 1 });
        }
    }
}

static void convolve_block(const struct op_call *call, int64_t first, void *scratch)
{
    const struct geometry *geometry = call->state;
    const struct tensor *bias = op_input(call, INPUT_BIAS);
    int64_t groups = ((const struct params *)call->params)->groups;
    int64_t count = MIN(geometry->pixels - first, BLOCK_PIXELS);
    int64_t features = call->outputs[0].shape.dims[1];
    int64_t row_length = geometry->taps * geometry->channels;
    float *rows = (float *)((char *)scratch + GEMM_SCRATCH_BYTES);
    float *results = tensor_at(&call->outputs[0], first * features);

    for (int64_t pixel = 0; pixel < count; pixel++) {
        sample_row(call, first + pixel, (char *)(rows + pixel * row_length));
        if (bias)
            memcpy(results + pixel * features, bias->data, (size_t)features * sizeof *results);
    }
    for (int64_t group = 0; group < groups; group++) {
        struct gemm gemm = { count, features / groups, row_length / groups, .alpha = 1,
                             .accumulate = bias != NULL };

        gemm.a = (struct matrix){ rows + group * gemm.k, row_length, 1 };
        gemm.b =
            (struct matrix){ tensor_at(&call->inputs[INPUT_WEIGHTS], group * gemm.n * gemm.k), 1, gemm.k };
        gemm.c = results + group * gemm.n;
        gemm.c_row_stride = features;
        SIMD_PICK(gemm_f32)(&gemm, scratch);
    }
}

static void convolve_f64_pixel(const struct op_call *call, int64_t pixel, double *row)
{
    const struct tensor *weights = &call->inputs[INPUT_WEIGHTS];
    const struct tensor *bias = op_input(call, INPUT_BIAS);
    int64_t features = weights->shape.dims[0];
    int64_t per_group = features / ((const struct params *)call->params)->groups;
    int64_t length = tensor_count(weights) / features;

    sample_row(call, pixel, (char *)row);
    for (int64_t feature = 0; feature < features; feature++) {
        const double *filter = tensor_at(weights, feature * length);
        const double *samples = row + feature / per_group * length;
        double sum = bias ? real_load(bias, feature) : 0;

#pragma omp simd reduction(+ : sum)
        for (int64_t index = 0; index < length; index++)
            sum += filter[index] * samples[index];
        real_store(&call->outputs[0], pixel * features + feature, sum);
    }
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    if (call->inputs[0].dtype == DTYPE_F64) {
        int64_t end = MIN(work->end * BLOCK_PIXELS, ((const struct geometry *)call->state)->pixels);

        for (int64_t pixel = work->begin * BLOCK_PIXELS; pixel < end; pixel++)
            convolve_f64_pixel(call, pixel, work->scratch);
        return NULL;
    }
    for (int64_t block = work->begin; block < work->end; block++)
        convolve_block(call, block * BLOCK_PIXELS, work->scratch);
    return NULL;
}

static const struct op op_deform_conv = {
    .min_inputs = 3,
    .max_inputs = 5,
    .strided_inputs = OP_INPUT(0) | OP_INPUT(INPUT_WEIGHTS),
    .params_bytes = sizeof(struct params),
    .parse = parse,
    .infer = infer,
    .lower = lower,
    .run = run,
};

OP_ROWS({ "", "DeformConv", 19, 29, &op_deform_conv,
          "dilations group kernel_shape offset_group pads strides" });
