/* GridSample reads an image at the points of a grid, and AffineGrid makes such a grid. A grid's coordinates
 * run from -1 to 1 across the image, and list the innermost axis first. */
#include "engine/ops/image/taps.h"
#include "engine/ops/real.h"
#include "engine/ops/window.h"

#include <inttypes.h>

enum mode {
    MODE_LINEAR,
    MODE_NEAREST,
    MODE_CUBIC,
};

enum grid_padding {
    GRID_PADDING_ZEROS,
    GRID_PADDING_BORDER,
    GRID_PADDING_REFLECTION,
};

struct params {
    int mode;
    int padding;
    bool align_corners;
};

static status *parse(const struct node *node, void *storage)
{
    static const char *const modes[] = { "linear", "nearest", "cubic", NULL };
    static const char *const old_modes[] = { "bilinear", "nearest", "bicubic", NULL };
    struct params *params = storage;

    params->align_corners = node_int(node, "align_corners", 0) != 0;
    TRY(node_choice(node, "mode", node->opset < 20 ? old_modes : modes, &params->mode));
    return node_choice(node, "padding_mode", (const char *[]){ "zeros", "border", "reflection", NULL },
                       &params->padding);
}

static status *infer_sample(struct op_call *call)
{
    const struct tensor *x = &call->inputs[0];
    const struct tensor *grid = &call->inputs[1];
    struct shape shape = x->shape;

    TRY(expect_real(x, "the input"));
    TRY(expect_real(grid, "the grid"));
    TRY(expect_rank(x, "the input", 3, 2 + SAMPLING_MAX_AXES));
    REQUIRE(grid->shape.rank == shape.rank && grid->shape.dims[0] == shape.dims[0] &&
                tensor_dim_from_end(grid, 1) == shape.rank - 2,
            "a grid of shape %s does not fit an input of shape %s", shape_text(&grid->shape).text,
            shape_text(&shape).text);
    for (int axis = 2; axis < shape.rank; axis++)
        shape.dims[axis] = grid->shape.dims[axis - 1];
    op_set_output(call, 0, x->dtype, &shape);
    return NULL;
}

static status *lower_sample(struct op_call *call)
{
    const struct tensor *y = &call->outputs[0];
    int mode = ((const struct params *)call->params)->mode;
    double taps = pow(mode == MODE_CUBIC ? 4 : 2, y->shape.rank - 2);

    TRY(op_require_pixels(call, 0, false));
    tensor_set_channels_last(&call->outputs[0]);
    op_add_phase(call, OP_PARALLEL, tensor_count(y) / y->shape.dims[1],
                 taps * (5 * COST_SCALAR_NS + (double)y->shape.dims[1] * sizeof(float) * COST_BYTE_NS));
    return NULL;
}

/* Brings a coordinate back over the image, as the padding mode says. */
static double fold_back(const struct params *params, double x, int64_t size)
{
    double low = params->align_corners ? 0 : -0.5;
    double span = (double)(params->align_corners ? size - 1 : size);

    if (params->padding == GRID_PADDING_ZEROS || (x >= low && x <= low + span))
        return x;
    if (params->padding == GRID_PADDING_BORDER || span <= 0)
        return x > 0 ? (double)(size - 1) : 0;
    return low + span - fabs(fmod(fabs(x - low), 2 * span) - span);
}

static void find_axis_taps(const struct params *params, double coordinate, int64_t size, int64_t stride,
                           struct axis_taps *out_taps)
{
    double x = params->align_corners ? (coordinate + 1) / 2 * (double)(size - 1)
                                     : ((coordinate + 1) * (double)size - 1) / 2;
    int count = params->mode == MODE_NEAREST ? 1 : params->mode == MODE_LINEAR ? 2 : 4;

    /* As in PyTorch, a cubic goes on across the border until all its taps have passed it. */
    if (params->mode == MODE_CUBIC && params->padding == GRID_PADDING_BORDER)
        x = CLAMP(x, -1, (double)size);
    else
        x = fold_back(params, params->mode == MODE_NEAREST ? __builtin_rint(x) : x, size);
    out_taps->count = 0;

    double first = __builtin_floor(x) - (count == 4);
    for (int tap = 0; tap < count; tap++) {
        double pixel = first + tap;
        double weight =
            params->mode == MODE_CUBIC ? cubic_weight(pixel - x, -0.75) : linear_weight(pixel - x);

        axis_taps_add(out_taps, fold_back(params, pixel, size), size, stride, weight);
    }
}

static status *run_sample(const struct op_call *call, const struct op_work *work)
{
    const struct tensor *x = &call->inputs[0];
    const struct tensor *y = &call->outputs[0];
    int axes = x->shape.rank - 2;
    int64_t channels = x->shape.dims[1];
    int64_t points = shape_product(&y->shape, 2, y->shape.rank);
    struct point_taps taps;

    for (int64_t point = work->begin; point < work->end; point++) {
        point_taps_init(&taps, point / points * x->strides[0], 1);
        for (int axis = 0; axis < axes; axis++) {
            struct axis_taps along;

            find_axis_taps(call->params, real_load(&call->inputs[1], (point + 1) * axes - 1 - axis),
                           x->shape.dims[2 + axis], x->strides[2 + axis], &along);
            point_taps_spread(&taps, &along);
        }
        SIMD_PICK(blend_taps)
        (&(struct blend){ x->dtype, x->data, tensor_at(y, point * channels), channels, taps.items, taps.count,
                          1 });
    }
    return NULL;
}

static status *infer_affine(struct op_call *call)
{
    const struct tensor *theta = &call->inputs[0];
    struct int_list size;

    TRY(expect_real(theta, "theta"));
    TRY(op_int_list(call, 1, (struct ints){ 0 }, "size", &size));
    REQUIRE(size.count == 4 || size.count == 5, "size has %d items; expected 4 or 5", size.count);

    int axes = size.count - 2;
    struct shape shape = { size.count, { size.items[0] } };
    TRY(expect_shape(theta, "theta", SHAPE(size.items[0], axes, axes + 1)));
    for (int axis = 0; axis < axes; axis++)
        shape.dims[1 + axis] = size.items[2 + axis];
    shape.dims[1 + axes] = axes;
    op_set_output(call, 0, theta->dtype, &shape);
    return NULL;
}

static status *lower_affine(struct op_call *call)
{
    const struct shape *shape = &call->outputs[0].shape;

    op_add_phase(call, OP_PARALLEL, shape_product(shape, 0, shape->rank - 2),
                 (30 + (double)shape_product(shape, shape->rank - 2, shape->rank)) * COST_SCALAR_NS);
    return NULL;
}

static double grid_coordinate(bool align_corners, int64_t position, int64_t size)
{
    if (align_corners)
        return size > 1 ? 2 * (double)position / (double)(size - 1) - 1 : -1;
    return (2 * (double)position + 1) / (double)size - 1;
}

static status *run_affine(const struct op_call *call, const struct op_work *work)
{
    const struct tensor *theta = &call->inputs[0];
    const struct tensor *grid = &call->outputs[0];
    bool align_corners = ((const struct params *)call->params)->align_corners;
    int axes = grid->shape.rank - 2;
    int64_t width = grid->shape.dims[axes];

    for (int64_t row = work->begin; row < work->end; row++) {
        double point[SAMPLING_MAX_AXES + 1] = { 0 };
        int64_t sample = row;

        for (int axis = 1; axis < axes; sample /= grid->shape.dims[axes - axis++])
            point[axis] = grid_coordinate(align_corners, sample % grid->shape.dims[axes - axis],
                                          grid->shape.dims[axes - axis]);
        point[axes] = 1;
        for (int result = 0; result < axes; result++) {
            int64_t factors = (sample * axes + result) * (axes + 1);
            double slope = real_load(theta, factors);
            double rest = 0;

            for (int axis = 1; axis <= axes; axis++)
                rest += real_load(theta, factors + axis) * point[axis];
            for (int64_t column = 0; column < width; column++)
                real_store(grid, (row * width + column) * axes + result,
                           slope * grid_coordinate(align_corners, column, width) + rest);
        }
    }
    return NULL;
}

#define GRID_OP(...)                                            \
    (&(const struct op){ .min_inputs = 2,                       \
                         .max_inputs = 2,                       \
                         .params_bytes = sizeof(struct params), \
                         .parse = parse,                        \
                         __VA_ARGS__ })

OP_ROWS(
    { "", "GridSample", 16, 29,
      GRID_OP(.strided_inputs = OP_INPUT(0), .infer = infer_sample, .lower = lower_sample, .run = run_sample),
      "align_corners mode padding_mode" },
    { "", "AffineGrid", 20, 29,
      GRID_OP(.value_inputs = OP_INPUT(1), .infer = infer_affine, .lower = lower_affine, .run = run_affine),
      "align_corners" });
