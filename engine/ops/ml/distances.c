/* CDist, by way of SquaredDistances, which takes the rows of one matrix and the columns of another. */
#include "engine/kernels/reduce/distance.h"
#include "engine/ops/ml/ml.h"

#include <inttypes.h>
#include <string.h>

/* A unit is one row against this many points. Units that follow each other have the same points. */
enum {
    TILE_POINTS = 256
};

static status *infer(struct op_call *call)
{
    const struct tensor *x = &call->inputs[0];
    const struct tensor *points = &call->inputs[1];

    TRY(expect_real(x, "the input"));
    TRY(require_same_type(x->dtype, points->dtype));
    TRY(expect_rank(x, "the input", 2, 2));
    REQUIRE(x->shape.dims[1] == points->shape.dims[0],
            "the input has %" PRId64 " features, expected %" PRId64, x->shape.dims[1], points->shape.dims[0]);
    op_set_output(call, 0, x->dtype, &SHAPE(x->shape.dims[0], points->shape.dims[1]));
    return NULL;
}

static status *lower(struct op_call *call)
{
    const int64_t *dims = call->outputs[0].shape.dims;
    double terms = (double)MIN(dims[1], TILE_POINTS) * (double)(call->inputs[0].shape.dims[1] + 1);

    op_add_phase(call, OP_PARALLEL, dims[0] * divide_up(dims[1], TILE_POINTS),
                 terms * (call->inputs[0].dtype == DTYPE_F32 ? 4 * COST_FLOP_NS : COST_SCALAR_NS / 2));
    return NULL;
}

static void distances_f64(const double *x, int64_t dimensions, const double *points, int64_t stride,
                          int64_t count, double *out_distances)
{
    memset(out_distances, 0, (size_t)count * sizeof *out_distances);
    for (int64_t dimension = 0; dimension < dimensions; dimension++, points += stride) {
        for (int64_t point = 0; point < count; point++) {
            double difference = points[point] - x[dimension];

            out_distances[point] += difference * difference;
        }
    }
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    const int64_t rows = call->inputs[0].shape.dims[0];
    const int64_t dimensions = call->inputs[0].shape.dims[1];
    const int64_t stride = call->inputs[1].shape.dims[1];

    for (int64_t unit = work->begin; unit < work->end; unit++) {
        int64_t first = unit / rows * TILE_POINTS;
        int64_t count = MIN(TILE_POINTS, stride - first);
        const void *x = tensor_at(&call->inputs[0], unit % rows * dimensions);
        const void *points = tensor_at(&call->inputs[1], first);
        void *distances = tensor_at(&call->outputs[0], unit % rows * stride + first);

        if (call->inputs[0].dtype == DTYPE_F32)
            SIMD_PICK(squared_distances)(x, dimensions, points, stride, count, distances);
        else
            distances_f64(x, dimensions, points, stride, count, distances);
    }
    return NULL;
}

static status *expand(struct node *node)
{
    struct builder builder = builder_at(node);
    int takes_root;

    TRY(node_choice(node, "metric", (const char *[]){ "sqeuclidean", "euclidean", NULL }, &takes_root));
    struct value *squares = BUILD(&builder, "SquaredDistances", node->inputs[0],
                                  build_transpose(&builder, node->inputs[1], INTS(1, 0)));

    return BUILD_REPLACE(&builder, takes_root ? BUILD(&builder, "Sqrt", squares) : squares);
}

static const struct op op_distances = {
    .min_inputs = 2,
    .max_inputs = 2,
    .infer = infer,
    .lower = lower,
    .run = run,
};

OP_ROWS({ DOMAIN_MICROSOFT, "CDist", 1, 1, FORMULA(2, 2, expand), "metric" },
        { DOMAIN_INTERNAL, "SquaredDistances", 1, OPSET_MAX, &op_distances });
