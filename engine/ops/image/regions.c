/* RoiAlign and MaxRoiPool, which cut each region of an image into bins and pool each bin. */
#include "engine/ops/image/taps.h"
#include "engine/ops/real.h"
#include "engine/ops/window.h"

#include <inttypes.h>
#include <string.h>

enum {
    INPUT_REGIONS = 1,
    INPUT_IMAGE_INDICES,
};

enum {
    MAX_SAMPLING_RATIO = 256
};

struct params {
    int64_t bins[2]; /* Down and across, like everything below. */
    int64_t sampling_ratio;
    float spatial_scale;
    bool takes_maximum;
    bool half_pixel;
};

struct bin {
    int64_t region;
    int64_t position[2];
    int64_t image_offset;
    void *results;
};

/* A bin's samples along one axis, of which only those from `first` to `end` can lie on the image. */
struct samples {
    double start;
    double step;
    double count;
    int64_t first;
    int64_t end;
};

static status *parse_align(const struct node *node, void *storage)
{
    static const char *const transformations[] = { "half_pixel", "output_half_pixel", NULL };
    int mode = 0;
    int transformation = 0;

    TRY(node_choice(node, "mode", (const char *[]){ "avg", "max", NULL }, &mode));
    TRY(node_choice(node, "coordinate_transformation_mode", transformations, &transformation));

    struct params *params = storage;
    *params =
        (struct params){ { node_int(node, "output_height", 1), node_int(node, "output_width", 1) },
                         node_int(node, "sampling_ratio", 0),
                         node_float(node, "spatial_scale", 1),
                         mode == 1,
                         (node->opset >= 16 || node_attribute(node, "coordinate_transformation_mode")) &&
                             transformation == 0 };
    REQUIRE(params->bins[0] > 0 && params->bins[1] > 0, "output_height and output_width must be positive");
    if (params->sampling_ratio > MAX_SAMPLING_RATIO)
        return TOO_LARGE("sampling_ratio is above the limit of %d", MAX_SAMPLING_RATIO);
    return NULL;
}

static status *parse_pool(const struct node *node, void *storage)
{
    struct ints bins = node_ints(node, "pooled_shape");

    REQUIRE(bins.count == 2 && bins.items[0] > 0 && bins.items[1] > 0,
            "pooled_shape must be two positive sizes");
    *(struct params *)storage = (struct params){ { bins.items[0], bins.items[1] },
                                                 .spatial_scale = node_float(node, "spatial_scale", 1) };
    return NULL;
}

static status *infer(struct op_call *call)
{
    const struct params *params = call->params;
    const struct tensor *x = &call->inputs[0];
    const struct tensor *regions = &call->inputs[INPUT_REGIONS];
    const struct tensor *indices = op_input(call, INPUT_IMAGE_INDICES);
    int64_t count = tensor_dim_from_end(regions, 2);

    TRY(expect_real(x, "the input"));
    TRY(expect_rank(x, "the input", 4, 4));
    TRY(expect_real(regions, "rois"));
    TRY(expect_shape(regions, "rois", SHAPE(count, indices ? 4 : 5)));
    TRY(expect_index_dtype(indices, "batch_indices"));
    TRY(expect_count(indices, "batch_indices", count));
    op_set_output(call, 0, x->dtype, &SHAPE(count, x->shape.dims[1], params->bins[0], params->bins[1]));
    return NULL;
}

static status *lower(struct op_call *call)
{
    const struct params *params = call->params;
    const struct shape *image = &call->inputs[0].shape;
    double samples = params->sampling_ratio > 0 ? (double)(params->sampling_ratio * params->sampling_ratio)
                                                : 1 + (double)shape_product(image, 2, 4) /
                                                          (double)(params->bins[0] * params->bins[1]);

    TRY(op_require_pixels(call, 0, false));
    tensor_set_channels_last(&call->outputs[0]);
    op_add_phase(call, OP_PARALLEL, tensor_count(&call->outputs[0]) / image->dims[1],
                 samples * (20 + (double)image->dims[1]) * COST_SCALAR_NS);
    return NULL;
}

static status *find_bin(const struct op_call *call, int64_t unit, struct bin *out_bin)
{
    const int64_t *bins = ((const struct params *)call->params)->bins;
    const struct tensor *x = &call->inputs[0];
    int64_t region = unit / (bins[0] * bins[1]);
    int64_t image = op_input(call, INPUT_IMAGE_INDICES)
                        ? tensor_int(&call->inputs[INPUT_IMAGE_INDICES], region)
                        : tensor_int(&call->inputs[INPUT_REGIONS], region * 5);

    *out_bin = (struct bin){ region,
                             { unit / bins[1] % bins[0], unit % bins[1] },
                             image * x->strides[0],
                             tensor_at(&call->outputs[0], unit * x->shape.dims[1]) };
    REQUIRE(image >= 0 && image < x->shape.dims[0], "region %" PRId64 " is on image %" PRId64 " of %" PRId64,
            region, image, x->shape.dims[0]);
    memset(out_bin->results, 0, (size_t)x->shape.dims[1] * dtype_size(x->dtype));
    return NULL;
}

/* A region's row ends with left, top, right and bottom. */
static float region_edge(const struct op_call *call, const struct bin *bin, int axis, bool far)
{
    const struct tensor *regions = &call->inputs[INPUT_REGIONS];
    int64_t offset = (bin->region + 1) * regions->shape.dims[1] - (far ? 1 : 3) - axis;

    return (float)real_load(regions, offset) * ((const struct params *)call->params)->spatial_scale;
}

/* NaN becomes 0. */
static int64_t clamp_position(double position, double highest)
{
    return position > 0 ? (int64_t)MIN(position, MIN(highest, 0x1p62)) : 0;
}

static struct samples place_samples(const struct op_call *call, const struct bin *bin, int axis)
{
    const struct params *params = call->params;
    double size = (double)call->inputs[0].shape.dims[2 + axis];
    float start = region_edge(call, bin, axis, false);
    float extent = region_edge(call, bin, axis, true) - start;
    float bin_size = (params->half_pixel ? extent : fmaxf(extent, 1)) / (float)params->bins[axis];
    struct samples samples = { .count = params->sampling_ratio > 0 ? (double)params->sampling_ratio
                                                                   : ceilf(bin_size) };

    samples.step = bin_size / samples.count;
    samples.start =
        start - (params->half_pixel ? 0.5 : 0) + (double)bin->position[axis] * bin_size + samples.step / 2;
    samples.end = clamp_position(samples.count, samples.count);
    /* A huge region has few samples on the image, since they are then over half a pixel apart. */
    if (params->sampling_ratio <= 0) {
        samples.first = clamp_position((-1 - samples.start) / samples.step, samples.count);
        samples.end = MIN(samples.end, samples.first + 2 * (int64_t)size + 4);
    }
    return samples;
}

static struct axis_taps sample_taps(const struct tensor *x, int axis, const struct samples *samples,
                                    int64_t index)
{
    double at = samples->start + (double)index * samples->step;
    int64_t size = x->shape.dims[2 + axis];
    struct axis_taps taps = { 0 };

    if (!(at >= -1 && at <= (double)size))
        return taps;
    at = CLAMP(at, 0, (double)(size - 1));

    double low = floor(at);
    axis_taps_add(&taps, low, size, x->strides[2 + axis], 1 - (at - low));
    axis_taps_add(&taps, MIN(low + 1, (double)(size - 1)), size, x->strides[2 + axis], at - low);
    return taps;
}

/* Raises the bin's results to a weighted pixel, or sets them if it is the first. NaN wins. */
static void raise_results(const struct tensor *x, const struct bin *bin, struct tap tap, bool first)
{
    struct tensor results = { .dtype = x->dtype, .data = bin->results };

    for (int64_t channel = 0; channel < x->shape.dims[1]; channel++) {
        double candidate = tap.weight * real_load(x, tap.offset + channel);

        if (first || isnan(candidate) || candidate > real_load(&results, channel))
            real_store(&results, channel, candidate);
    }
}

/* ONNX's maximum is that of the samples' weighted corners, and not of their sums. A sample off the image
 * counts as zero in either mode. */
static void align_bin(const struct op_call *call, const struct bin *bin)
{
    const struct tensor *x = &call->inputs[0];
    bool takes_maximum = ((const struct params *)call->params)->takes_maximum;
    struct samples down = place_samples(call, bin, 0);
    struct samples across = place_samples(call, bin, 1);
    double share = takes_maximum ? 1 : 1 / (down.count * across.count);
    double taken = 0;
    struct point_taps taps;

    for (int64_t row = down.first; row < down.end; row++) {
        struct axis_taps rows = sample_taps(x, 0, &down, row);

        for (int64_t column = across.first; column < across.end && rows.count > 0; column++) {
            struct axis_taps columns = sample_taps(x, 1, &across, column);

            point_taps_init(&taps, bin->image_offset, share);
            point_taps_spread(&taps, &rows);
            point_taps_spread(&taps, &columns);
            for (int tap = 0; takes_maximum && tap < taps.count; tap++)
                raise_results(x, bin, taps.items[tap], taken == 0 && tap == 0);
            if (!takes_maximum)
                SIMD_PICK(blend_taps)
            (&(struct blend){ x->dtype, x->data, bin->results, x->shape.dims[1], taps.items, taps.count, 1,
                              .accumulate = true });
            taken += taps.count > 0;
        }
    }
    if (takes_maximum && taken > 0 && taken < down.count * across.count)
        raise_results(x, bin, (struct tap){ bin->image_offset, 0 }, false);
}

static void pool_bin(const struct op_call *call, const struct bin *bin)
{
    const struct tensor *x = &call->inputs[0];
    int64_t first[2];
    int64_t end[2];

    for (int axis = 0; axis < 2; axis++) {
        float start = roundf(region_edge(call, bin, axis, false));
        float extent = fmaxf(roundf(region_edge(call, bin, axis, true)) - start + 1, 1);
        float bin_size = extent / (float)((const struct params *)call->params)->bins[axis];
        double size = (double)x->shape.dims[2 + axis];

        first[axis] = clamp_position(start + floorf((float)bin->position[axis] * bin_size), size);
        end[axis] = clamp_position(start + ceilf((float)(bin->position[axis] + 1) * bin_size), size);
    }
    for (int64_t row = first[0]; row < end[0]; row++) {
        for (int64_t column = first[1]; column < end[1]; column++) {
            struct tap pixel = { bin->image_offset + row * x->strides[2] + column * x->strides[3], 1 };

            raise_results(x, bin, pixel, row == first[0] && column == first[1]);
        }
    }
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    for (int64_t unit = work->begin; unit < work->end; unit++) {
        struct bin bin;

        TRY(find_bin(call, unit, &bin));
        if (op_input(call, INPUT_IMAGE_INDICES))
            align_bin(call, &bin);
        else
            pool_bin(call, &bin);
    }
    return NULL;
}

#define REGION_OP(inputs, parse_function)                       \
    (&(const struct op){ .min_inputs = (inputs),                \
                         .max_inputs = (inputs),                \
                         .strided_inputs = OP_INPUT(0),         \
                         .private_inputs = OP_INPUTS_FROM(1),   \
                         .params_bytes = sizeof(struct params), \
                         .parse = (parse_function),             \
                         .infer = infer,                        \
                         .lower = lower,                        \
                         .run = run })

OP_ROWS({ "", "RoiAlign", 10, 29, REGION_OP(3, parse_align),
          "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale" },
        { "", "MaxRoiPool", 1, 29, REGION_OP(2, parse_pool), "pooled_shape spatial_scale" });
