/* GroupedMatMul multiplies each row by the matrices that it selects, as the experts of a mixture do. The
 * selections are first sorted by matrix, so that the rows of one share a product. A unit is then a block of
 * sorted selections and a block of columns.
 *
 * ExpertProduct is the same on matrices of [columns, depth] whose weights may be codes of a few bits. Those
 * stay packed, and are widened a tile at a time. */
#include "engine/kernels/gemm/sgemm.h"
#include "engine/kernels/quantize/widen_codes.h"
#include "engine/ops/real.h"

#include <inttypes.h>
#include <string.h>

enum {
    ROWS,
    WEIGHTS,
    SELECTIONS,
    BIAS,
    SCALES,
    ZERO_POINTS,
};

enum {
    PHASE_SORT,
    PHASE_MULTIPLY,
};

enum {
    BLOCK_ROWS = 96,
    BLOCK_COLUMNS = 64,
    BLOCK_DEPTH = 512,
    UNIT_PRODUCTS = 1 << 24,
    F64_SLOWDOWN = 32,
};

struct geometry {
    int64_t groups;
    int64_t depth;
    int64_t columns;
    int64_t selections;
    int64_t bits;   /* 0 for f32. */
    int64_t blocks; /* The scales of one column. */
    int64_t block_rows;
    int64_t block_columns;
    bool transposed;
};

struct scratch {
    char gemm[GEMM_SCRATCH_BYTES];
    float rows[BLOCK_ROWS * BLOCK_DEPTH];
    float weights[BLOCK_COLUMNS * BLOCK_DEPTH];
    float results[BLOCK_ROWS * BLOCK_COLUMNS];
};

/* Some selections of one group, and some columns. */
struct tile {
    const int64_t *selections;
    int64_t rows;
    int64_t group;
    int64_t column;
    int64_t columns;
};

static status *check_codes(const struct op_call *call, struct geometry *sizes)
{
    const struct tensor *scales = op_input(call, SCALES);

    REQUIRE(scales, "the scales are missing");
    TRY(expect_dtype(&call->inputs[WEIGHTS], "the weights", DTYPE_U8));
    TRY(expect_dtype(scales, "the scales", DTYPE_F32));
    TRY(expect_dtype(op_input(call, ZERO_POINTS), "the zero points", DTYPE_U8));
    sizes->depth *= 8 / sizes->bits;
    if (scales->shape.rank == 2) {
        sizes->blocks = 1;
        TRY(expect_shape(scales, "the scales", SHAPE(sizes->groups, sizes->columns)));
        return expect_shape(op_input(call, ZERO_POINTS), "the zero points",
                            SHAPE(sizes->groups, divide_up(sizes->columns, 8 / sizes->bits)));
    }
    sizes->blocks = tensor_dim_from_end(scales, 1);
    TRY(expect_shape(scales, "the scales", SHAPE(sizes->groups, sizes->columns, sizes->blocks)));
    REQUIRE(sizes->blocks > 0 && sizes->depth % (sizes->blocks * (8 / sizes->bits)) == 0,
            "%" PRId64 " weights do not divide into %" PRId64 " blocks of whole bytes", sizes->depth,
            sizes->blocks);
    return expect_shape(op_input(call, ZERO_POINTS), "the zero points",
                        SHAPE(sizes->groups, sizes->columns, divide_up(sizes->blocks, 8 / sizes->bits)));
}

static status *infer(struct op_call *call)
{
    const struct tensor *selections = &call->inputs[SELECTIONS];
    const int64_t *dims = call->inputs[WEIGHTS].shape.dims;
    bool transposed = node_int(call->node, "transB", 0) != 0;
    struct geometry *sizes;

    TRY(expect_rank(&call->inputs[WEIGHTS], "the weights", 3, 3));
    TRY(expect_rank(selections, "group_indices", 2, 2));
    TRY(expect_index_dtype(selections, "group_indices"));
    TRY_ALLOC(sizes = op_new_state(call, sizeof *sizes));
    *sizes = (struct geometry){ dims[0],
                                dims[1 + transposed],
                                dims[2 - transposed],
                                tensor_count(selections),
                                node_int(call->node, "bits", 0),
                                .transposed = transposed };
    TRY(sizes->bits ? check_codes(call, sizes) : expect_real(&call->inputs[WEIGHTS], "the weights"));

    enum dtype dtype = sizes->bits ? DTYPE_F32 : call->inputs[WEIGHTS].dtype;
    TRY(expect_dtype(&call->inputs[ROWS], "the input", dtype));
    TRY(expect_shape(&call->inputs[ROWS], "the input", SHAPE(selections->shape.dims[0], sizes->depth)));
    TRY(expect_dtype(op_input(call, BIAS), "the bias", dtype));
    TRY(expect_shape(op_input(call, BIAS), "the bias", SHAPE(sizes->groups, sizes->columns)));
    op_set_output(call, 0, dtype,
                  &SHAPE(selections->shape.dims[0], selections->shape.dims[1], sizes->columns));

    int64_t dots = (dtype == DTYPE_F64 ? UNIT_PRODUCTS / F64_SLOWDOWN : UNIT_PRODUCTS) / MAX(sizes->depth, 1);
    sizes->block_columns = CLAMP(dots, 1, BLOCK_COLUMNS);
    sizes->block_rows = CLAMP(dots / BLOCK_COLUMNS, 1, BLOCK_ROWS);
    return NULL;
}

/* The temporary has the selections in sorted order, and then a count or a place for each group. */
static status *lower(struct op_call *call)
{
    const struct geometry *sizes = call->state;
    int64_t rows = MIN(sizes->selections, sizes->block_rows);
    int64_t row_blocks = divide_up(sizes->selections, sizes->block_rows);
    double matrices = (double)MIN(rows, 1 + sizes->groups / row_blocks);
    double flop_ns = COST_FLOP_NS * (call->outputs[0].dtype == DTYPE_F64 ? F64_SLOWDOWN : 1);
    double weights = (double)sizes->block_columns * (double)(sizes->depth + 1);

    call->flops = 2 * (double)tensor_count(&call->outputs[0]) * (double)sizes->depth;
    call->scratch_bytes = sizeof(struct scratch);
    call->temporary_bytes = (size_t)(sizes->selections + sizes->groups + 1) * sizeof(int64_t);
    op_add_phase(call, OP_SERIAL, 2 * (sizes->groups + sizes->selections), 5 * COST_SCALAR_NS);
    op_add_phase(call, OP_PARALLEL, row_blocks * divide_up(sizes->columns, sizes->block_columns),
                 weights * (2 * (double)rows * flop_ns + 8 * matrices * COST_BYTE_NS));
    return NULL;
}

/* One step of a counting sort, whose four passes clear, count, add up and place. */
static status *sort_step(const struct op_call *call, int64_t *order, int64_t step)
{
    const struct geometry *sizes = call->state;
    int64_t *places = order + sizes->selections;
    int64_t half = sizes->groups + sizes->selections;
    int64_t index = step % half;

    if (index < sizes->groups) {
        places[0] = 0;
        places[index + 1] = step < half ? 0 : places[index + 1] + places[index];
        return NULL;
    }

    int64_t group = tensor_int(&call->inputs[SELECTIONS], index - sizes->groups);
    REQUIRE(group >= 0 && group < sizes->groups, "group %" PRId64 " is not among the %" PRId64, group,
            sizes->groups);
    if (step < half)
        places[group + 1]++;
    else
        order[places[group]++] = index - sizes->groups;
    return NULL;
}

static float zero_point(const struct op_call *call, int64_t group, int64_t column, int64_t block)
{
    const struct geometry *sizes = call->state;
    const struct tensor *points = op_input(call, ZERO_POINTS);

    if (!points)
        return (float)(1 << (sizes->bits - 1));

    bool by_column = points->shape.rank == 2;
    int64_t row = by_column ? group : group * sizes->columns + column;
    int64_t bit = (by_column ? column : block) * sizes->bits;
    const uint8_t *bytes = tensor_at(points, row * tensor_dim_from_end(points, 1));
    return (float)(bytes[bit / 8] >> (bit % 8) & ((1 << sizes->bits) - 1));
}

/* As [depth, columns], for the stretch of the depth from `first` to `end`. */
static struct matrix find_weights(const struct op_call *call, const struct tile *tile, int64_t first,
                                  int64_t end, float *widened)
{
    const struct geometry *sizes = call->state;
    const struct tensor *weights = &call->inputs[WEIGHTS];

    if (!sizes->bits) {
        struct matrix whole = { tensor_at(weights, tile->group * sizes->depth * sizes->columns),
                                sizes->transposed ? 1 : sizes->columns,
                                sizes->transposed ? sizes->depth : 1 };

        return matrix_at(whole, first, tile->column);
    }

    int64_t block_size = sizes->depth / sizes->blocks;
    code_widener *widen = SIMD_PICK(widen_codes);
    for (int64_t index = 0; index < tile->columns; index++) {
        int64_t column = tile->group * sizes->columns + tile->column + index;
        const uint8_t *codes = tensor_at(weights, column * weights->shape.dims[2]);
        const float *scales = tensor_at(&call->inputs[SCALES], column * sizes->blocks);

        for (int64_t block = first / block_size, at = first; at < end; at = ++block * block_size) {
            float zero = zero_point(call, tile->group, tile->column + index, block);
            int64_t count = MIN(end, (block + 1) * block_size) - at;

            widen(widened + index * BLOCK_DEPTH + at - first, codes + at * sizes->bits / 8, count,
                  (int)sizes->bits, zero, scales[block]);
        }
    }
    return (struct matrix){ widened, 1, BLOCK_DEPTH };
}

static void multiply_tile(const struct op_call *call, const struct tile *tile, struct scratch *scratch)
{
    const struct geometry *sizes = call->state;
    int64_t per_row = call->inputs[SELECTIONS].shape.dims[1];
    size_t result_bytes = (size_t)tile->columns * sizeof(float);

    for (int64_t row = 0; row < tile->rows; row++) {
        float *results = scratch->results + row * BLOCK_COLUMNS;

        if (op_input(call, BIAS))
            memcpy(results, tensor_at(&call->inputs[BIAS], tile->group * sizes->columns + tile->column),
                   result_bytes);
        else
            memset(results, 0, result_bytes);
    }
    for (int64_t first = 0; first < sizes->depth; first += BLOCK_DEPTH) {
        int64_t depth = MIN(sizes->depth - first, BLOCK_DEPTH);
        struct gemm gemm = { tile->rows,
                             tile->columns,
                             depth,
                             { scratch->rows, depth, 1 },
                             find_weights(call, tile, first, first + depth, scratch->weights),
                             scratch->results,
                             BLOCK_COLUMNS,
                             1,
                             .accumulate = true };

        for (int64_t row = 0; row < tile->rows; row++)
            memcpy(scratch->rows + row * depth,
                   tensor_at(&call->inputs[ROWS], tile->selections[row] / per_row * sizes->depth + first),
                   (size_t)depth * sizeof(float));
        SIMD_PICK(gemm_f32)(&gemm, scratch->gemm);
    }
    for (int64_t row = 0; row < tile->rows; row++)
        memcpy(tensor_at(&call->outputs[0], tile->selections[row] * sizes->columns + tile->column),
               scratch->results + row * BLOCK_COLUMNS, result_bytes);
}

static void multiply_f64_tile(const struct op_call *call, const struct tile *tile)
{
    const struct geometry *sizes = call->state;
    int64_t depth_stride = sizes->transposed ? 1 : sizes->columns;
    int64_t column_stride = sizes->transposed ? sizes->depth : 1;
    const double *matrix = tensor_at(&call->inputs[WEIGHTS], tile->group * sizes->depth * sizes->columns);

    for (int64_t row = 0; row < tile->rows; row++) {
        int64_t selection = tile->selections[row];
        const double *x =
            tensor_at(&call->inputs[ROWS], selection / call->inputs[SELECTIONS].shape.dims[1] * sizes->depth);

        for (int64_t column = tile->column; column < tile->column + tile->columns; column++) {
            double sum = op_input(call, BIAS)
                             ? real_load(&call->inputs[BIAS], tile->group * sizes->columns + column)
                             : 0;

            for (int64_t index = 0; index < sizes->depth; index++)
                sum += x[index] * matrix[index * depth_stride + column * column_stride];
            real_store(&call->outputs[0], selection * sizes->columns + column, sum);
        }
    }
}

static void multiply_unit(const struct op_call *call, const struct op_work *work, int64_t unit)
{
    const struct geometry *sizes = call->state;
    const int64_t *order = work->temporary;
    const int64_t *group_ends = order + sizes->selections;
    int64_t column_blocks = divide_up(sizes->columns, sizes->block_columns);
    int64_t first = unit / column_blocks * sizes->block_rows;
    int64_t end = MIN(first + sizes->block_rows, sizes->selections);
    struct tile tile = { .column = unit % column_blocks * sizes->block_columns };

    tile.columns = MIN(sizes->columns - tile.column, sizes->block_columns);
    for (; first < end; first += tile.rows) {
        tile.selections = order + first;
        tile.group = tensor_int(&call->inputs[SELECTIONS], order[first]);
        tile.rows = MIN(group_ends[tile.group], end) - first;
        if (call->outputs[0].dtype == DTYPE_F64)
            multiply_f64_tile(call, &tile);
        else
            multiply_tile(call, &tile, work->scratch);
    }
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    for (int64_t unit = work->begin; unit < work->end; unit++) {
        if (work->phase == PHASE_SORT)
            TRY(sort_step(call, work->temporary, unit));
        else
            multiply_unit(call, work, unit);
    }
    return NULL;
}

#define GROUPED(most_inputs)                                     \
    (&(const struct op){ .min_inputs = 3,                        \
                         .max_inputs = (most_inputs),            \
                         .private_inputs = OP_INPUT(SELECTIONS), \
                         .infer = infer,                         \
                         .lower = lower,                         \
                         .run = run })

OP_ROWS({ "", "GroupedMatMul", 29, 29, GROUPED(4), "transB" },
        { DOMAIN_INTERNAL, "ExpertProduct", 1, OPSET_MAX, GROUPED(6) });
