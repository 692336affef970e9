/* Sizes and coordinates are computed in f32, the type of the scales. A scale of 0.7 then turns 10 into 7, as
 * its author meant and as ONNX's shape inference says. */
#include "engine/ops/image/resize.h"
#include "engine/ops/image/taps.h"
#include "engine/ops/real.h"

#include <inttypes.h>
#include <string.h>

enum {
    INPUT_REGION = 1,
    INPUT_SCALES,
    INPUT_SIZES,
};

/* The work for one result grows exponentially with their number. */
enum {
    MAX_INTERPOLATED_AXES = 4
};

enum transformation {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL_FOR_NN,
    TF_CROP_AND_RESIZE,
};

enum rounding {
    ROUND_PREFER_FLOOR,
    ROUND_PREFER_CEIL,
    ROUND_FLOOR,
    ROUND_CEIL,
    ROUND_BY_DIRECTION, /* Before opset 11: down when enlarging, up when shrinking. */
};

enum aspect_policy {
    STRETCH,
    NOT_LARGER,
    NOT_SMALLER,
};

static status *parse_old(const struct node *node, struct resize_params *params)
{
    params->transformation = ASYMMETRIC;
    params->rounding = ROUND_BY_DIRECTION;
    params->scales_input = 1;
    params->scales = node_floats(node, "scales");
    if (node->opset < 7) {
        float scales[] = { 1, 1, node_float(node, "height_scale", 0), node_float(node, "width_scale", 0) };

        memcpy(params->image_scales, scales, sizeof scales);
        params->scales = (struct floats){ params->image_scales, ARRAY_COUNT(scales) };
    }
    TRY(node_choice(node, "mode", (const char *[]){ "nearest", "linear", "bilinear", NULL }, &params->mode));
    params->mode = MIN(params->mode, RESIZE_LINEAR);
    return NULL;
}

status *resize_parse(const struct node *node, void *storage)
{
    static const char *const transformations[] = { "half_pixel",         "half_pixel_symmetric",
                                                   "pytorch_half_pixel", "align_corners",
                                                   "asymmetric",         "tf_half_pixel_for_nn",
                                                   "tf_crop_and_resize", NULL };
    static const char *const roundings[] = { "round_prefer_floor", "round_prefer_ceil", "floor", "ceil",
                                             NULL };
    static const char *const policies[] = { "stretch", "not_larger", "not_smaller", NULL };
    struct resize_params *params = storage;

    if (node->op->max_inputs <= 2)
        return parse_old(node, params);
    TRY(node_choice(node, "mode", (const char *[]){ "nearest", "linear", "cubic", NULL }, &params->mode));
    TRY(node_choice(node, "coordinate_transformation_mode", transformations, &params->transformation));
    TRY(node_choice(node, "nearest_mode", roundings, &params->rounding));
    TRY(node_choice(node, "keep_aspect_ratio_policy", policies, &params->aspect_policy));
    params->antialias = node_int(node, "antialias", 0) != 0;
    params->exclude_outside = node_int(node, "exclude_outside", 0) != 0;
    params->cubic_slope = node_float(node, "cubic_coeff_a", -0.75F);
    params->extrapolation = node_float(node, "extrapolation_value", 0);
    params->axes = node_ints(node, "axes");
    params->scales_input = INPUT_SCALES;
    return NULL;
}

/* Exporters pass an empty tensor for an input that they omit. */
static const struct tensor *given_input(const struct op_call *call, size_t index)
{
    const struct tensor *input = op_input(call, index);

    return input && tensor_count(input) > 0 ? input : NULL;
}

static status *apply_scales(const struct tensor *scales, const struct int_list *named,
                            struct resize_axis *axes)
{
    TRY(expect_real(scales, "scales"));
    TRY(expect_count(scales, "scales", named->count));
    for (int index = 0; index < named->count; index++) {
        struct resize_axis *axis = &axes[named->items[index]];

        axis->scale = (float)real_load(scales, index);
        axis->exact_size = axis->scale * (float)axis->from_size;
        REQUIRE(axis->scale > 0, "a scale is %g; it must be positive", axis->scale);
        if (!(axis->exact_size <= (float)SHAPE_MAX_ELEMENTS))
            return TOO_LARGE("a scale of %g gives too many elements", axis->scale);
        axis->to_size = axis->scale == 1 ? axis->from_size : (int64_t)axis->exact_size;
    }
    return NULL;
}

static status *apply_sizes(const struct tensor *sizes, const struct int_list *named, int policy,
                           struct resize_axis *axes)
{
    float common = policy == NOT_LARGER ? INFINITY : 0;

    TRY(expect_index_dtype(sizes, "sizes"));
    TRY(expect_count(sizes, "sizes", named->count));
    for (int index = 0; index < named->count; index++) {
        struct resize_axis *axis = &axes[named->items[index]];

        axis->to_size = tensor_int(sizes, index);
        REQUIRE(axis->to_size >= 0 && (axis->from_size > 0 || axis->to_size == 0),
                "an axis of size %" PRId64 " cannot be resized to %" PRId64, axis->from_size, axis->to_size);
        axis->exact_size = (float)axis->to_size;
        axis->scale = axis->from_size ? axis->exact_size / (float)axis->from_size : 1;
        common = policy == NOT_LARGER ? MIN(common, axis->scale) : MAX(common, axis->scale);
    }
    for (int index = 0; index < named->count && policy != STRETCH; index++) {
        struct resize_axis *axis = &axes[named->items[index]];

        axis->scale = common;
        axis->exact_size = common * (float)axis->from_size;
        axis->to_size = (int64_t)MIN(roundf(axis->exact_size), 2.0F * SHAPE_MAX_ELEMENTS);
    }
    return NULL;
}

static status *apply_region(const struct tensor *region, const struct int_list *named,
                            struct resize_axis *axes)
{
    REQUIRE(region, "tf_crop_and_resize needs the input roi");
    TRY(expect_real(region, "roi"));
    TRY(expect_count(region, "roi", 2 * (int64_t)named->count));
    for (int index = 0; index < named->count; index++) {
        axes[named->items[index]].start = (float)real_load(region, index);
        axes[named->items[index]].end = (float)real_load(region, named->count + index);
    }
    return NULL;
}

/* Antialiasing stretches the filter over all the pixels that shrink into one. */
static double filter_scale(const struct resize_params *params, const struct resize_axis *axis)
{
    return params->antialias && axis->scale < 1 && axis->to_size > 0 ? axis->scale : 1;
}

status *resize_measure(const struct op_call *call, struct resize_axis *out_axes)
{
    const struct resize_params *params = call->params;
    const struct shape *shape = &call->inputs[0].shape;
    struct tensor listed =
        tensor_dense(DTYPE_F32, &SHAPE((int64_t)params->scales.count), (void *)params->scales.items);
    const struct tensor *scales = params->scales.count ? &listed : given_input(call, params->scales_input);
    const struct tensor *sizes = given_input(call, INPUT_SIZES);
    struct int_list named;
    int interpolated = 0;

    TRY(op_int_list(call, SIZE_MAX, params->axes, "axes", &named));
    TRY(int_list_axes_or_first(&named, shape->rank, shape->rank));
    for (int axis = 0; axis < shape->rank; axis++)
        out_axes[axis] =
            (struct resize_axis){ shape->dims[axis], shape->dims[axis], 1, (float)shape->dims[axis], 0, 1 };
    REQUIRE(!scales != !sizes, "exactly one of scales and sizes must be given");
    TRY(scales ? apply_scales(scales, &named, out_axes)
               : apply_sizes(sizes, &named, params->aspect_policy, out_axes));
    if (params->transformation == TF_CROP_AND_RESIZE)
        TRY(apply_region(given_input(call, INPUT_REGION), &named, out_axes));
    for (struct resize_axis *axis = out_axes; axis < out_axes + shape->rank; axis++) {
        double reach = (params->mode == RESIZE_CUBIC ? 2 : 1) / filter_scale(params, axis);

        axis->changes =
            axis->scale != 1 || axis->to_size != axis->from_size || axis->start != 0 || axis->end != 1;
        axis->tap_count = axis->changes && params->mode != RESIZE_NEAREST ? 2 * (int64_t)ceil(reach) : 1;
        interpolated += axis->tap_count > 1;
    }
    if (interpolated > MAX_INTERPOLATED_AXES)
        return TOO_LARGE("it interpolates along %d axes, above the limit of %d", interpolated,
                         MAX_INTERPOLATED_AXES);
    return NULL;
}

static float source_coordinate(enum transformation transformation, const struct resize_axis *axis, float x)
{
    float last = (float)(axis->from_size - 1);

    switch (transformation) {
    case HALF_PIXEL:
        break;
    case HALF_PIXEL_SYMMETRIC:
        return (float)((float)axis->from_size / 2 * (1 - (float)axis->to_size / axis->exact_size) +
                       (x + 0.5) / axis->scale - 0.5);
    case PYTORCH_HALF_PIXEL:
        if (axis->to_size == 1)
            return 0;
        break;
    case ALIGN_CORNERS:
        return axis->to_size == 1 ? 0 : x * last / (float)(axis->to_size - 1);
    case ASYMMETRIC:
        return x / axis->scale;
    case TF_HALF_PIXEL_FOR_NN:
        return (x + 0.5F) / axis->scale;
    case TF_CROP_AND_RESIZE:
        if (axis->to_size == 1)
            return (axis->start + axis->end) / 2 * last;
        return axis->start * last + x * (axis->end - axis->start) * last / (float)(axis->to_size - 1);
    }
    return (x + 0.5F) / axis->scale - 0.5F;
}

static double nearest_pixel(enum rounding rounding, const struct resize_axis *axis, double x)
{
    if (rounding == ROUND_PREFER_FLOOR)
        return ceil(x - 0.5);
    if (rounding == ROUND_PREFER_CEIL)
        return floor(x + 0.5);
    return rounding == ROUND_CEIL || (rounding == ROUND_BY_DIRECTION && axis->scale < 1) ? ceil(x) : floor(x);
}

static int64_t clamp_pixel(const struct resize_axis *axis, double pixel)
{
    return pixel > 0 ? (int64_t)MIN(pixel, (double)(axis->from_size - 1)) : 0;
}

static void weigh_neighbours(const struct resize_params *params, const struct resize_axis *axis, double x,
                             int64_t stride, struct tap *out_taps)
{
    double first = floor(x) + 1 - (double)axis->tap_count / 2;
    double scale = filter_scale(params, axis);
    double total = 0;

    for (int64_t tap = 0; tap < axis->tap_count; tap++) {
        double pixel = first + (double)tap;
        double distance = (pixel - x) * scale;
        double weight = params->mode == RESIZE_CUBIC ? cubic_weight(distance, params->cubic_slope)
                                                     : linear_weight(distance);

        if (params->exclude_outside && !(pixel >= 0 && pixel < (double)axis->from_size))
            weight = 0;
        out_taps[tap] = (struct tap){ clamp_pixel(axis, pixel) * stride, weight };
        total += weight;
    }
    for (int64_t tap = 0; tap < axis->tap_count && total != 1 && total != 0; tap++)
        out_taps[tap].weight /= total;
}

void resize_find_taps(const struct resize_params *params, const struct resize_axis *axis, int64_t position,
                      int64_t stride, struct tap *out_taps)
{
    double x = source_coordinate(params->transformation, axis, (float)position);

    if (params->mode == RESIZE_NEAREST)
        *out_taps = (struct tap){ clamp_pixel(axis, nearest_pixel(params->rounding, axis, x)) * stride, 1 };
    else
        weigh_neighbours(params, axis, x, stride, out_taps);
    if (params->transformation == TF_CROP_AND_RESIZE && !(x >= 0 && x <= (float)(axis->from_size - 1)))
        out_taps->offset = RESIZE_OUTSIDE;
}
