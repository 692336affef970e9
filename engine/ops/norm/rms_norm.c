/* RMSNormalization, and the node that engine/passes/fuse_rms_norm.c makes of one that is spelled out. */
#include "engine/kernels/norm/standardize.h"
#include "engine/ops/norm/long_rows.h"
#include "engine/ops/norm/stash.h"

#include <math.h>

struct params {
    int64_t axis;
    float epsilon;
    int64_t
        lowest_rank; /* That of the constants among a fused node's parts, which would raise the result's. */
};

struct geometry {
    int64_t columns;
    bool plain; /* f32, with no scale or with one for each column. */
    int64_t scale_strides[SHAPE_MAX_RANK];
};

static status *parse(const struct node *node, void *storage)
{
    *(struct params *)storage =
        (struct params){ node_int(node, "axis", -1), node_float(node, "epsilon", 1e-5F),
                         node_int(node, "lowest_rank", 1) };
    return NULL;
}

static bool scale_fits(const struct tensor *x, const struct tensor *scale)
{
    for (int from_end = 1; from_end <= scale->shape.rank; from_end++) {
        int64_t size = tensor_dim_from_end(scale, from_end);

        if (from_end > x->shape.rank || (size != 1 && size != tensor_dim_from_end(x, from_end)))
            return false;
    }
    return true;
}

static bool accepts(const struct op_call *call)
{
    const struct params *params = call->params;
    const struct tensor *x = &call->inputs[0];
    const struct tensor *scale = op_input(call, 1);

    if (x->dtype != DTYPE_F32 || x->shape.rank < params->lowest_rank)
        return false;
    if (params->axis != -1 && params->axis != x->shape.rank - 1)
        return false;
    return !scale || (scale->dtype == DTYPE_F32 && scale_fits(x, scale) &&
                      tensor_count(scale) == tensor_dim_from_end(x, 1) &&
                      tensor_count(scale) == tensor_dim_from_end(scale, 1));
}

static status *infer(struct op_call *call)
{
    const struct tensor *x = &call->inputs[0];
    const struct tensor *scale = op_input(call, 1);
    int axis = 0;

    TRY(expect_real(x, "the input"));
    TRY(expect_real(scale, "the scale"));
    TRY(shape_axis(x->shape.rank, ((const struct params *)call->params)->axis, &axis));
    REQUIRE(!scale || scale_fits(x, scale), "a scale of shape %s does not fit an input of shape %s",
            shape_text(&scale->shape).text, shape_text(&x->shape).text);
    op_set_output(call, 0, scale ? scale->dtype : x->dtype, &x->shape);
    return NULL;
}

static status *lower(struct op_call *call)
{
    const struct tensor *x = &call->inputs[0];
    const struct tensor *scale = op_input(call, 1);
    struct geometry *geometry;
    int axis = 0;

    TRY_ALLOC(geometry = op_new_state(call, sizeof *geometry));
    TRY(shape_axis(x->shape.rank, ((const struct params *)call->params)->axis, &axis));
    geometry->columns = shape_product(&x->shape, axis, x->shape.rank);
    geometry->plain = x->dtype == DTYPE_F32 && call->outputs[0].dtype == DTYPE_F32;
    if (scale) {
        tensor_broadcast_strides(scale, &x->shape, geometry->scale_strides);
        geometry->plain &= tensor_count(scale) == geometry->columns;
        for (int outer = 0; outer < axis; outer++)
            geometry->plain &= geometry->scale_strides[outer] == 0;
    }
    op_allow_in_place(call, 0);

    double element_ns = geometry->plain ? 8 * COST_BYTE_NS : 10 * COST_SCALAR_NS;
    if (geometry->columns > LONG_ROW_ELEMENTS)
        standardize_long_lower(call, geometry->columns, element_ns);
    else
        op_add_phase(call, OP_PARALLEL, tensor_count(x) / geometry->columns,
                     10 + (double)geometry->columns * element_ns);
    return NULL;
}

static void write_any(const struct op_call *call, int64_t first, int64_t end, double factor)
{
    const struct geometry *geometry = call->state;
    const struct tensor *x = &call->inputs[0];

    for (int64_t index = first; index < end; index++) {
        int64_t offset = strided_offset(x->shape.dims, geometry->scale_strides, x->shape.rank, index);

        real_store(&call->outputs[0], index,
                   real_load(x, index) * factor * real_load(&call->inputs[1], offset));
    }
}

static void normalize_any(const struct op_call *call, int64_t first, int64_t end, double epsilon)
{
    const struct tensor *x = &call->inputs[0];
    double squares = 0;

    for (int64_t index = first; index < end; index++)
        squares += real_load(x, index) * real_load(x, index);
    write_any(call, first, end, 1 / sqrt(squares / (double)(end - first) + epsilon));
}

static void write_piece(const struct op_call *call, int64_t row, int64_t first, int64_t count, double mean,
                        double factor)
{
    const struct geometry *geometry = call->state;
    const float *scale = op_input(call, 1) ? call->inputs[1].data : NULL;

    if (geometry->plain)
        standardize_floats(tensor_at(&call->outputs[0], first), tensor_at(&call->inputs[0], first), count,
                           mean, factor, scale ? scale + (first - row * geometry->columns) : NULL, NULL);
    else
        write_any(call, first, first + count, factor);
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    const struct geometry *geometry = call->state;
    const float *scale = op_input(call, 1) ? call->inputs[1].data : NULL;
    float epsilon = ((const struct params *)call->params)->epsilon;
    int64_t columns = geometry->columns;

    if (has_long_rows(call)) {
        standardize_long_run(call, work, &(struct standardizer){ columns, epsilon, false, write_piece });
        return NULL;
    }
    for (int64_t first = work->begin * columns; first < work->end * columns; first += columns) {
        if (geometry->plain)
            SIMD_PICK(rms_normalize_row)
        (tensor_at(&call->inputs[0], first), scale, tensor_at(&call->outputs[0], first), columns, epsilon);
        else normalize_any(call, first, first + columns, epsilon);
    }
    return NULL;
}

#define RMS_NORM(fewest_inputs, ...)                            \
    (&(const struct op){ .min_inputs = (fewest_inputs),         \
                         .max_inputs = 2,                       \
                         .params_bytes = sizeof(struct params), \
                         .parse = parse,                        \
                         .infer = infer,                        \
                         .lower = lower,                        \
                         .run = run,                            \
                         __VA_ARGS__ })

OP_ROWS({ "", "RMSNormalization", 23, 29, RMS_NORM(2, .expand = expand_stash_type),
          "axis epsilon stash_type" },
        { DOMAIN_INTERNAL, "RmsNorm", 1, OPSET_MAX, RMS_NORM(1, .accepts = accepts) });
