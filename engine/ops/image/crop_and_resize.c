/* CropAndResize samples each box of an image on a grid whose corners are the box's. A unit is some of one
 * point's channels. */
#include "engine/ops/image/taps.h"
#include "engine/ops/real.h"
#include "engine/ops/window.h"

#include <inttypes.h>

enum {
    IMAGES,
    BOXES,
    IMAGE_INDICES,
    CROP_SIZE,
};

enum {
    UNIT_CHANNELS = 4096
};

struct params {
    int nearest;
    float outside;
};

static status *parse(const struct node *node, void *storage)
{
    struct params *params = storage;

    params->outside = node_float(node, "extrapolation_value", 0);
    return node_choice(node, "mode", (const char *[]){ "bilinear", "nearest", NULL }, &params->nearest);
}

static status *infer(struct op_call *call)
{
    const struct tensor *x = &call->inputs[IMAGES];
    int64_t boxes = tensor_dim_from_end(&call->inputs[BOXES], 2);
    struct int_list size;

    TRY(expect_real(x, "the input"));
    TRY(expect_rank(x, "the input", 4, 4));
    TRY(expect_real(&call->inputs[BOXES], "rois"));
    TRY(expect_shape(&call->inputs[BOXES], "rois", SHAPE(boxes, 4)));
    TRY(expect_index_dtype(&call->inputs[IMAGE_INDICES], "batch_indices"));
    TRY(expect_count(&call->inputs[IMAGE_INDICES], "batch_indices", boxes));
    TRY(op_int_list(call, CROP_SIZE, (struct ints){ 0 }, "crop_size", &size));
    REQUIRE(size.count == 2 && size.items[0] > 0 && size.items[1] > 0,
            "crop_size must be two positive sizes");
    op_set_output(call, 0, x->dtype, &SHAPE(boxes, x->shape.dims[1], size.items[0], size.items[1]));
    return NULL;
}

static status *lower(struct op_call *call)
{
    int64_t channels = call->outputs[0].shape.dims[1];

    TRY(op_require_pixels(call, IMAGES, false));
    tensor_set_channels_last(&call->outputs[0]);
    op_add_phase(call, OP_PARALLEL,
                 tensor_count(&call->outputs[0]) / channels * divide_up(channels, UNIT_CHANNELS),
                 40 * COST_SCALAR_NS + 20 * (double)MIN(channels, UNIT_CHANNELS) * COST_BYTE_NS);
    return NULL;
}

/* In f32 and with exact ends, so that a box that touches the image's edge stays on the image. */
static float place_point(const struct op_call *call, int64_t box, int axis, int64_t position)
{
    float start = (float)real_load(&call->inputs[BOXES], 4 * box + axis);
    float end = (float)real_load(&call->inputs[BOXES], 4 * box + 2 + axis);
    float span = (float)(call->inputs[IMAGES].shape.dims[2 + axis] - 1);
    int64_t last = call->outputs[0].shape.dims[2 + axis] - 1;

    if (last == 0)
        return (start + end) / 2 * span;
    if (position == last)
        return end * span;
    return start * span + (float)position * ((end - start) * span / (float)last);
}

/* A point that is off the image loses all its taps. */
static void spread_along(const struct op_call *call, int axis, double at, struct point_taps *taps)
{
    int64_t size = call->inputs[IMAGES].shape.dims[2 + axis];
    int64_t stride = call->inputs[IMAGES].strides[2 + axis];
    struct axis_taps along = { 0 };

    if (at >= 0 && at <= (double)(size - 1)) {
        if (((const struct params *)call->params)->nearest)
            at = round(at);
        axis_taps_add(&along, floor(at), size, stride, 1 - (at - floor(at)));
        if (at > floor(at))
            axis_taps_add(&along, ceil(at), size, stride, at - floor(at));
    }
    point_taps_spread(taps, &along);
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    const struct tensor *x = &call->inputs[IMAGES];
    const struct tensor *y = &call->outputs[0];
    const int64_t *dims = y->shape.dims;
    int64_t pieces = divide_up(dims[1], UNIT_CHANNELS);
    struct point_taps taps;

    for (int64_t unit = work->begin; unit < work->end; unit++) {
        int64_t point = unit / pieces;
        int64_t channel = unit % pieces * UNIT_CHANNELS;
        int64_t count = MIN(dims[1] - channel, UNIT_CHANNELS);
        int64_t first = point * dims[1] + channel;
        int64_t box = point / (dims[2] * dims[3]);
        int64_t image = tensor_int(&call->inputs[IMAGE_INDICES], box);

        REQUIRE(image >= 0 && image < x->shape.dims[0], "box %" PRId64 " is on image %" PRId64 " of %" PRId64,
                box, image, x->shape.dims[0]);
        point_taps_init(&taps, image * x->strides[0] + channel, 1);
        spread_along(call, 0, place_point(call, box, 0, point / dims[3] % dims[2]), &taps);
        spread_along(call, 1, place_point(call, box, 1, point % dims[3]), &taps);
        if (taps.count > 0) {
            struct blend blend = { x->dtype, x->data, tensor_at(y, first), count, taps.items, taps.count, 1 };

            SIMD_PICK(blend_taps)(&blend);
        }
        for (int64_t index = 0; taps.count == 0 && index < count; index++)
            real_store(y, first + index, ((const struct params *)call->params)->outside);
    }
    return NULL;
}

static const struct op op_crop_and_resize = {
    .min_inputs = 4,
    .max_inputs = 4,
    .value_inputs = OP_INPUT(CROP_SIZE),
    .strided_inputs = OP_INPUT(IMAGES),
    .private_inputs = OP_INPUT(IMAGE_INDICES),
    .params_bytes = sizeof(struct params),
    .parse = parse,
    .infer = infer,
    .lower = lower,
    .run = run,
};

OP_ROWS({ DOMAIN_MICROSOFT, "CropAndResize", 1, 1, &op_crop_and_resize, "extrapolation_value mode" });
