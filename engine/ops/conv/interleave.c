/* InterleavePhases ends a ConvTranspose that runs as an ordinary convolution. Each input pixel holds a box
 * of `strides` output pixels; the boxes are laid side by side, and `crops` taken from the edges. */
#include "engine/kernels/gemm/tensor_pixels.h"
#include "engine/ops/window.h"

#include <string.h>

static status *parse_interleave(const struct node *node, void *params)
{
    struct window_attributes *attributes = params;

    attributes->transposed = true;
    attributes->kernel = attributes->strides = node_ints(node, "strides");
    attributes->pads = node_ints(node, "crops");
    return NULL;
}

static status *infer_interleave(struct op_call *call)
{
    const struct window_attributes *attributes = call->params;
    const struct tensor *input = &call->inputs[0];
    struct window *window = op_new_state(call, sizeof *window);

    TRY_ALLOC(window);
    TRY(window_resolve(attributes, &input->shape, attributes->kernel, window));

    int64_t phases = window->axes[0].stride * window->axes[1].stride * window->axes[2].stride;
    struct shape shape = window_output_shape(window, input->shape.dims[1] / phases);
    op_set_output(call, 0, input->dtype, &shape);
    return NULL;
}

/* Along one axis, channels-last pixels are already in order. */
static status *lower_interleave(struct op_call *call)
{
    const struct window *window = call->state;
    struct tensor *output = &call->outputs[0];
    int64_t row_elements = window->axes[2].output * output->shape.dims[1];

    TRY(op_require_pixels(call, 0, true));
    tensor_set_channels_last(output);
    output->is_bf16 = call->inputs[0].is_bf16;
    if (window->rank == 1) {
        output->strides[0] = window->axes[2].input * call->inputs[0].shape.dims[1];
        op_view(call, 0, 0, window->axes[2].pad_begin * output->shape.dims[1]);
        return NULL;
    }
    op_add_phase(call, OP_PARALLEL, tensor_count(output) / row_elements,
                 (double)row_elements * 8 * COST_BYTE_NS +
                     (double)window->axes[2].input * 4 * COST_SCALAR_NS);
    return NULL;
}

static status *run_interleave(const struct op_call *call, const struct op_work *work)
{
    const struct window *window = call->state;
    const struct window_axis *axes = window->axes;
    struct pixels from = tensor_pixels(&call->inputs[0]);
    struct pixels to = tensor_pixels(&call->outputs[0]);

    for (int64_t row = work->begin; row < work->end; row++) {
        struct window_place place = window_place_of(window, row * axes[2].output);
        int64_t z = place.at[0] + axes[0].pad_begin;
        int64_t y = place.at[1] + axes[1].pad_begin;
        int64_t first_phase = (z % axes[0].stride * axes[1].stride + y % axes[1].stride) * axes[2].stride;
        int64_t pixel = window_input_row(window, place.image, z / axes[0].stride, y / axes[1].stride) +
                        axes[2].pad_begin / axes[2].stride;
        int64_t phase = axes[2].pad_begin % axes[2].stride;

        for (int64_t x = 0; x < axes[2].output; pixel++, phase = 0) {
            int64_t count = MIN(axes[2].stride - phase, axes[2].output - x);

            memcpy(pixels_at(to, row * axes[2].output + x, 0).data,
                   pixels_at(from, pixel, (first_phase + phase) * to.stride).data,
                   (size_t)(count * to.stride * element_bytes(to.element)));
            x += count;
        }
    }
    return NULL;
}

static const struct op op_interleave = {
    .min_inputs = 1,
    .max_inputs = 1,
    .strided_inputs = OP_ALL_INPUTS,
    .bf16_inputs = OP_ALL_INPUTS,
    .params_bytes = sizeof(struct window_attributes),
    .parse = parse_interleave,
    .infer = infer_interleave,
    .lower = lower_interleave,
    .run = run_interleave,
};

OP_ROWS({ DOMAIN_INTERNAL, "InterleavePhases", 1, OPSET_MAX, &op_interleave });
