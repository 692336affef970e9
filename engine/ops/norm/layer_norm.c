/* LayerNormalization, and LayerNorm, which stands for the same spelled out in small operators. */
#include "engine/kernels/norm/rows.h"
#include "engine/ops/norm/long_rows.h"
#include "engine/ops/norm/stash.h"

#include <math.h>

struct layer_norm_params {
    int64_t axis;
    float epsilon;
};

/* The scale or the bias, broadcast to the input. */
struct affine_term {
    int64_t strides[SHAPE_MAX_RANK];
    bool by_rows; /* Each row of the input meets one contiguous row of it. */
};

struct layer_norm {
    int axis;
    int64_t size;
    struct affine_term terms[2];
};

static status *parse_layer_norm(const struct node *node, void *params)
{
    *(struct layer_norm_params *)params =
        (struct layer_norm_params){ node_int(node, "axis", -1), node_float(node, "epsilon", 1e-5F) };
    return NULL;
}

static bool accepts_spelled(const struct op_call *call)
{
    const struct layer_norm_params *params = call->params;
    const struct tensor *input = &call->inputs[0];

    for (size_t index = 1; index <= 2; index++) {
        const struct tensor *term = op_input(call, index);

        if (term &&
            (term->shape.rank > input->shape.rank || tensor_count(term) != tensor_dim_from_end(term, 1) ||
             tensor_count(term) != tensor_dim_from_end(input, 1)))
            return false;
    }
    return input->dtype == DTYPE_F32 && input->shape.rank > 0 &&
           (params->axis == -1 || params->axis == input->shape.rank - 1);
}

static status *find_term(const struct tensor *input, const struct tensor *tensor, int first_axis,
                         struct affine_term *out_term)
{
    struct shape joint;
    int64_t stride = 1;

    out_term->by_rows = true;
    if (!tensor)
        return NULL;
    TRY(require_same_type(input->dtype, tensor->dtype));
    TRY(shape_broadcast(&input->shape, &tensor->shape, &joint));
    REQUIRE(shape_equal(&joint, &input->shape), "shape %s does not broadcast to the input's, %s",
            shape_text(&tensor->shape).text, shape_text(&input->shape).text);
    tensor_broadcast_strides(tensor, &input->shape, out_term->strides);
    for (int axis = joint.rank - 1; axis >= first_axis; stride *= joint.dims[axis--])
        out_term->by_rows &= joint.dims[axis] == 1 || out_term->strides[axis] == stride;
    return NULL;
}

static status *infer_layer_norm(struct op_call *call)
{
    const struct tensor *input = &call->inputs[0];
    struct layer_norm *norm = op_new_state(call, sizeof *norm);
    struct shape reduced = input->shape;

    TRY_ALLOC(norm);
    TRY(expect_real(input, "the input"));
    TRY(shape_axis(input->shape.rank, ((const struct layer_norm_params *)call->params)->axis, &norm->axis));
    TRY_CONTEXT(find_term(input, op_input(call, 1), norm->axis, &norm->terms[0]), "the scale");
    TRY_CONTEXT(find_term(input, op_input(call, 2), norm->axis, &norm->terms[1]), "the bias");
    norm->size = shape_product(&input->shape, norm->axis, input->shape.rank);
    for (int axis = norm->axis; axis < reduced.rank; axis++)
        reduced.dims[axis] = 1;
    op_set_output(call, 0, input->dtype, &input->shape);
    op_set_output(call, 1, DTYPE_F32, &reduced);
    op_set_output(call, 2, DTYPE_F32, &reduced);
    return NULL;
}

static bool is_vectorised(const struct op_call *call)
{
    const struct layer_norm *norm = call->state;

    return call->inputs[0].dtype == DTYPE_F32 && norm->terms[0].by_rows && norm->terms[1].by_rows;
}

static status *lower_layer_norm(struct op_call *call)
{
    const struct layer_norm *norm = call->state;
    double element_ns = is_vectorised(call) ? 8 * COST_BYTE_NS : 10 * COST_SCALAR_NS;

    call->implementation = is_vectorised(call) ? "layer norm" : "loops";
    op_allow_in_place(call, 0);
    if (norm->size > LONG_ROW_ELEMENTS) {
        standardize_long_lower(call, norm->size, element_ns);
        return NULL;
    }
    op_add_phase(call, OP_PARALLEL, shape_product(&call->inputs[0].shape, 0, norm->axis),
                 (double)(norm->size + 100) * element_ns);
    return NULL;
}

/* The term's element for a position among the first `rank` axes; NULL if the node has no such term. */
static const void *term_at(const struct op_call *call, size_t term, int rank, int64_t position)
{
    const struct layer_norm *norm = call->state;
    const struct tensor *tensor = op_input(call, 1 + term);

    if (!tensor || (tensor_count(tensor) == norm->size && norm->terms[term].by_rows && rank == norm->axis))
        return tensor ? tensor->data : NULL;
    return tensor_at(tensor,
                     strided_offset(call->inputs[0].shape.dims, norm->terms[term].strides, rank, position));
}

static double term_value(const struct op_call *call, size_t term, int64_t position, double absent)
{
    const void *at = term_at(call, term, call->inputs[0].shape.rank, position);

    if (!at)
        return absent;
    return call->inputs[0].dtype == DTYPE_F32 ? *(const float *)at : *(const double *)at;
}

static void write_slowly(const struct op_call *call, int64_t first, int64_t count, double mean, double factor)
{
    for (int64_t index = first; index < first + count; index++)
        real_store(&call->outputs[0], index,
                   (real_load(&call->inputs[0], index) - mean) * factor * term_value(call, 0, index, 1) +
                       term_value(call, 1, index, 0));
}

static void write_statistics(const struct op_call *call, int64_t row, struct row_statistics statistics)
{
    if (op_output(call, 1))
        real_store(&call->outputs[1], row, statistics.mean);
    if (op_output(call, 2))
        real_store(&call->outputs[2], row, statistics.inverse_deviation);
}

static void write_piece(const struct op_call *call, int64_t row, int64_t first, int64_t count, double mean,
                        double factor)
{
    const struct layer_norm *norm = call->state;
    int64_t column = first - row * norm->size;

    if (column == 0)
        write_statistics(call, row, (struct row_statistics){ (float)mean, (float)factor });
    if (!is_vectorised(call)) {
        write_slowly(call, first, count, mean, factor);
        return;
    }

    const float *scale = term_at(call, 0, norm->axis, row);
    const float *bias = term_at(call, 1, norm->axis, row);
    standardize_floats(tensor_at(&call->outputs[0], first), tensor_at(&call->inputs[0], first), count, mean,
                       factor, scale ? scale + column : NULL, bias ? bias + column : NULL);
}

static struct row_statistics normalize_slowly(const struct op_call *call, int64_t first, int64_t size,
                                              float epsilon)
{
    const struct tensor *input = &call->inputs[0];
    double mean = 0;
    double variance = 0;

    for (int64_t index = first; index < first + size; index++)
        mean += real_load(input, index) / (double)size;
    for (int64_t index = first; index < first + size; index++)
        variance += pow(real_load(input, index) - mean, 2) / (double)size;
    double factor = 1 / sqrt(variance + epsilon);
    write_slowly(call, first, size, mean, factor);
    return (struct row_statistics){ (float)mean, (float)factor };
}

static status *run_layer_norm(const struct op_call *call, const struct op_work *work)
{
    const struct layer_norm *norm = call->state;
    float epsilon = ((const struct layer_norm_params *)call->params)->epsilon;

    if (has_long_rows(call)) {
        standardize_long_run(call, work, &(struct standardizer){ norm->size, epsilon, true, write_piece });
        return NULL;
    }
    for (int64_t row = work->begin; row < work->end; row++) {
        int64_t first = row * norm->size;
        struct row_statistics statistics;

        if (is_vectorised(call))
            statistics = SIMD_PICK(normalize_row)(
                tensor_at(&call->outputs[0], first), tensor_at(&call->inputs[0], first), norm->size,
                term_at(call, 0, norm->axis, row), term_at(call, 1, norm->axis, row), epsilon);
        else
            statistics = normalize_slowly(call, first, norm->size, epsilon);
        write_statistics(call, row, statistics);
    }
    return NULL;
}

#define LAYER_NORM(...)                                                    \
    (&(const struct op){ .max_inputs = 3,                                  \
                         .params_bytes = sizeof(struct layer_norm_params), \
                         .parse = parse_layer_norm,                        \
                         .infer = infer_layer_norm,                        \
                         .lower = lower_layer_norm,                        \
                         .run = run_layer_norm,                            \
                         __VA_ARGS__ })

/* ONNX Runtime's optimiser writes LayerNormalization into files of opsets that do not have it. */
OP_ROWS({ "", "LayerNormalization", 1, 29,
          LAYER_NORM(.min_inputs = 2, .max_outputs = 3, .expand = expand_stash_type),
          "axis epsilon stash_type" },
        { DOMAIN_INTERNAL, "LayerNorm", 1, OPSET_MAX,
          LAYER_NORM(.min_inputs = 1, .accepts = accepts_spelled) });
