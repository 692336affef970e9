/* Col2Im adds the blocks of a sliding window back onto the image that they were cut from. */
#include "engine/ops/real.h"
#include "engine/ops/window.h"

#include <inttypes.h>
#include <string.h>

static status *parse(const struct node *node, void *params)
{
    return window_parse(node, false, params);
}

static status *infer(struct op_call *call)
{
    const struct tensor *columns = &call->inputs[0];
    struct int_list image;
    struct int_list block;
    struct shape block_shape;
    struct window *window;

    TRY(require_type(columns->dtype, TYPES_NUMBER | TYPES_BOOL, "the input"));
    TRY(expect_rank(columns, "the input", 3, 3));
    TRY(op_int_list(call, 1, (struct ints){ 0 }, "image_shape", &image));
    TRY(op_int_list(call, 2, (struct ints){ 0 }, "block_shape", &block));
    REQUIRE(image.count >= 1 && image.count <= WINDOW_AXES, "image_shape has %d axes; expected 1 to %d",
            image.count, WINDOW_AXES);
    TRY(int_list_shape(&block, &block_shape));
    TRY_CONTEXT(shape_check(&block_shape), "block_shape");

    int64_t taps = shape_count(&block_shape);
    REQUIRE(taps > 0 && columns->shape.dims[1] % taps == 0,
            "an input of shape %s does not hold blocks of shape %s", shape_text(&columns->shape).text,
            shape_text(&block_shape).text);

    struct shape shape = { image.count + 2, { columns->shape.dims[0], columns->shape.dims[1] / taps } };
    memcpy(shape.dims + 2, image.items, (size_t)image.count * sizeof *image.items);
    TRY_CONTEXT(shape_check(&shape), "image_shape");
    TRY_ALLOC(window = op_new_state(call, sizeof *window));
    TRY(window_resolve(call->params, &shape, (struct ints){ block.items, (size_t)block.count }, window));

    struct shape positions = window_output_shape(window, 1);
    TRY(shape_check(&positions));
    REQUIRE(window_outputs(window) == columns->shape.dims[2],
            "the input has %" PRId64 " blocks, but the image has room for %" PRId64, columns->shape.dims[2],
            window_outputs(window));
    op_set_output(call, 0, columns->dtype, &shape);
    return NULL;
}

static status *lower(struct op_call *call)
{
    int64_t planes = shape_product(&call->outputs[0].shape, 0, 2);
    int64_t elements = tensor_count(&call->inputs[0]) + tensor_count(&call->outputs[0]);

    op_add_phase(call, OP_PARALLEL, planes, (double)elements / (double)planes * COST_SCALAR_NS);
    return NULL;
}

/* Integers wrap, and booleans are joined by "or". */
static void add_element(const struct tensor *y, int64_t to, const struct tensor *x, int64_t from)
{
    uint64_t sum = 0;
    uint64_t term = 0;

    if (dtype_is_float(y->dtype)) {
        real_store(y, to, real_load(y, to) + real_load(x, from));
        return;
    }
    memcpy(&sum, tensor_at(y, to), dtype_size(y->dtype));
    memcpy(&term, tensor_at(x, from), dtype_size(y->dtype));
    sum = y->dtype == DTYPE_BOOL ? sum || term : sum + term;
    memcpy(tensor_at(y, to), &sum, dtype_size(y->dtype));
}

/* Adds one row of blocks' values at one tap, whose first lies at `start` along the image's last axis. */
static void add_row(const struct op_call *call, int64_t from, int64_t to, int64_t start)
{
    const struct window_axis *axis = &((const struct window *)call->state)->axes[WINDOW_AXES - 1];
    const struct tensor *y = &call->outputs[0];
    int64_t first = divide_up(MAX(-start, 0), axis->stride);
    int64_t end = MIN(divide_up(MAX(axis->input - start, 0), axis->stride), axis->output);

    if (y->dtype == DTYPE_F32 && axis->stride == 1) {
        const float *values = call->inputs[0].data;
        float *image = y->data;

#pragma omp simd
        for (int64_t block = first; block < end; block++)
            image[to + start + block] += values[from + block];
        return;
    }
    for (int64_t block = first; block < end; block++)
        add_element(y, to + start + block * axis->stride, &call->inputs[0], from + block);
}

static void add_plane(const struct op_call *call, int64_t plane)
{
    const struct window *window = call->state;
    const struct window_axis *axes = window->axes;
    int64_t taps = axes[0].taps * axes[1].taps * axes[2].taps;
    int64_t from = plane * taps * window_outputs(window);

    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t depth_shift = tap / axes[2].taps / axes[1].taps * axes[0].dilation;
        int64_t row_shift = tap / axes[2].taps % axes[1].taps * axes[1].dilation;
        int64_t start = window_start(&axes[2], 0) + tap % axes[2].taps * axes[2].dilation;

        for (int64_t row = 0; row < axes[0].output * axes[1].output; row++, from += axes[2].output) {
            int64_t z = window_start(&axes[0], row / axes[1].output) + depth_shift;
            int64_t y = window_start(&axes[1], row % axes[1].output) + row_shift;

            if (window_is_inside(&axes[0], z) && window_is_inside(&axes[1], y))
                add_row(call, from, window_input_row(window, plane, z, y), start);
        }
    }
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    const struct tensor *y = &call->outputs[0];
    int64_t pixels = window_inputs(call->state);

    for (int64_t plane = work->begin; plane < work->end; plane++) {
        memset(tensor_at(y, plane * pixels), 0, (size_t)pixels * dtype_size(y->dtype));
        add_plane(call, plane);
    }
    return NULL;
}

static const struct op op_col2im = {
    .min_inputs = 3,
    .max_inputs = 3,
    .value_inputs = OP_INPUTS_FROM(1),
    .params_bytes = sizeof(struct window_attributes),
    .parse = parse,
    .infer = infer,
    .lower = lower,
    .run = run,
};

OP_ROWS({ "", "Col2Im", 18, 29, &op_col2im, "dilations pads strides" });
