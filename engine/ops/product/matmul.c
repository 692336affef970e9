/* Products of any two tensors. One with constant weights usually becomes a Dense node instead. */
#include "engine/ops/formula.h"
#include "engine/ops/product/product_shape.h"

#include <string.h>

enum {
    BLOCK_ROWS = 96,
    BLOCK_COLUMNS = 64,
    UNIT_PRODUCTS = 1 << 24,
    /* So many products of bytes less their zero points still sum exactly in an f32. */
    EXACT_DEPTH = 256,
};

struct matmul {
    struct product_shape shape;
    struct matrix_stack operands[2];
    struct matrix_stack zero_points[2];
    int64_t block_rows;
    int64_t block_columns;
    int64_t row_blocks;
    int64_t column_blocks;
};

/* One unit's part of the result. */
struct block {
    int64_t index; /* In the stack. */
    int64_t row;
    int64_t column;
    int64_t rows;
    int64_t columns;
    void *out;
};

static struct block find_block(const struct op_call *call, int64_t unit)
{
    const struct matmul *matmul = call->state;
    const struct product_shape *shape = &matmul->shape;
    struct block block = {
        .index = unit / matmul->column_blocks / matmul->row_blocks,
        .row = unit / matmul->column_blocks % matmul->row_blocks * matmul->block_rows,
        .column = unit % matmul->column_blocks * matmul->block_columns,
    };

    block.rows = MIN(matmul->block_rows, shape->m - block.row);
    block.columns = MIN(matmul->block_columns, shape->n - block.column);
    block.out = tensor_at(&call->outputs[0], (block.index * shape->m + block.row) * shape->n + block.column);
    return block;
}

static void multiply_floats(const struct op_call *call, const struct block *block, void *scratch)
{
    const struct matmul *matmul = call->state;
    const struct shape *stack = &matmul->shape.stack;
    struct gemm gemm = {
        .m = block->rows,
        .n = block->columns,
        .k = matmul->shape.k,
        .a = matrix_at(matrix_stack_at(&matmul->operands[0], stack, call->inputs[0].data, block->index),
                       block->row, 0),
        .b = matrix_at(matrix_stack_at(&matmul->operands[1], stack, call->inputs[1].data, block->index), 0,
                       block->column),
        .c = block->out,
        .c_row_stride = matmul->shape.n,
        .alpha = 1,
    };

    SIMD_PICK(gemm_f32)(&gemm, scratch);
}

/* Integers wrap, so the unsigned types serve the signed ones too. */
#define DEFINE_PLAIN_PRODUCT(name, type)                                                                \
    static void name(const struct op_call *call, const struct block *block)                             \
    {                                                                                                   \
        typedef type element;                                                                           \
        const struct matmul *matmul = call->state;                                                      \
        const struct matrix_stack *a = &matmul->operands[0];                                            \
        const struct matrix_stack *b = &matmul->operands[1];                                            \
        const struct shape *stack = &matmul->shape.stack;                                               \
        const element *left =                                                                           \
            tensor_at(&call->inputs[0], matrix_stack_offset(a, stack, block->index, block->row, 0));    \
        const element *right =                                                                          \
            tensor_at(&call->inputs[1], matrix_stack_offset(b, stack, block->index, 0, block->column)); \
                                                                                                        \
        for (int64_t row = 0; row < block->rows; row++) {                                               \
            element *out = (element *)block->out + row * matmul->shape.n;                               \
                                                                                                        \
            memset(out, 0, (size_t)block->columns * sizeof *out);                                       \
            for (int64_t step = 0; step < matmul->shape.k; step++) {                                    \
                element factor = left[row * a->row_stride + step * a->column_stride];                   \
                                                                                                        \
                for (int64_t column = 0; column < block->columns; column++)                             \
                    out[column] += factor * right[step * b->row_stride + column * b->column_stride];    \
            }                                                                                           \
        }                                                                                               \
    }

DEFINE_PLAIN_PRODUCT(multiply_doubles, double)
DEFINE_PLAIN_PRODUCT(multiply_words, uint32_t)
DEFINE_PLAIN_PRODUCT(multiply_long_words, uint64_t)

static int byte_at(const struct tensor *tensor, int64_t offset)
{
    const void *at = tensor_at(tensor, offset);

    return tensor->dtype == DTYPE_U8 ? *(const uint8_t *)at : *(const int8_t *)at;
}

/* Writes a part of an operand, less its zero points, as a dense matrix. */
static struct matrix centre_bytes(const struct op_call *call, size_t side, int64_t index, int64_t row,
                                  int64_t column, int64_t rows, int64_t columns, float *to)
{
    const struct matmul *matmul = call->state;
    const struct matrix_stack *bytes = &matmul->operands[side];
    const struct matrix_stack *zeroes = &matmul->zero_points[side];
    const struct tensor *zero_point = op_input(call, 2 + side);
    int64_t first = matrix_stack_offset(bytes, &matmul->shape.stack, index, row, column);
    int64_t first_zero = matrix_stack_offset(zeroes, &matmul->shape.stack, index, row, column);

    for (int64_t down = 0; down < rows; down++) {
        for (int64_t across = 0; across < columns; across++) {
            int value = byte_at(&call->inputs[side],
                                first + down * bytes->row_stride + across * bytes->column_stride);

            if (zero_point)
                value -= byte_at(zero_point,
                                 first_zero + down * zeroes->row_stride + across * zeroes->column_stride);
            to[down * columns + across] = (float)value;
        }
    }
    return (struct matrix){ to, columns, 1 };
}

struct byte_scratch {
    char for_gemm[GEMM_SCRATCH_BYTES];
    float a[BLOCK_ROWS * EXACT_DEPTH];
    float b[EXACT_DEPTH * BLOCK_COLUMNS];
    float c[BLOCK_ROWS * BLOCK_COLUMNS];
};

static void multiply_bytes(const struct op_call *call, const struct block *block,
                           struct byte_scratch *scratch)
{
    const struct product_shape *shape = &((const struct matmul *)call->state)->shape;
    struct gemm gemm = { block->rows, block->columns, .c = scratch->c, .c_row_stride = BLOCK_COLUMNS,
                         .alpha = 1 };

    for (int64_t step = 0; step == 0 || step < shape->k; step += EXACT_DEPTH) {
        gemm.k = MIN(EXACT_DEPTH, shape->k - step);
        gemm.a = centre_bytes(call, 0, block->index, block->row, step, gemm.m, gemm.k, scratch->a);
        gemm.b = centre_bytes(call, 1, block->index, step, block->column, gemm.k, gemm.n, scratch->b);
        SIMD_PICK(gemm_f32)(&gemm, scratch->for_gemm);
        for (int64_t row = 0; row < gemm.m; row++) {
            int32_t *out = (int32_t *)block->out + row * shape->n;

            for (int64_t column = 0; column < gemm.n; column++)
                out[column] = (step ? out[column] : 0) + (int32_t)scratch->c[row * BLOCK_COLUMNS + column];
        }
    }
}

static status *run_matmul(const struct op_call *call, const struct op_work *work)
{
    enum dtype dtype = call->inputs[0].dtype;

    for (int64_t unit = work->begin; unit < work->end; unit++) {
        struct block block = find_block(call, unit);

        if (dtype == DTYPE_F32)
            multiply_floats(call, &block, work->scratch);
        else if (dtype == DTYPE_F64)
            multiply_doubles(call, &block);
        else if (dtype_size(dtype) == 1)
            multiply_bytes(call, &block, work->scratch);
        else if (dtype_size(dtype) == sizeof(uint32_t))
            multiply_words(call, &block);
        else
            multiply_long_words(call, &block);
    }
    return NULL;
}

static status *infer_product(struct op_call *call, enum dtype result)
{
    struct matmul *matmul = op_new_state(call, sizeof *matmul);

    TRY_ALLOC(matmul);
    TRY(product_shape_find(&call->inputs[0].shape, &call->inputs[1].shape, &matmul->shape));
    op_set_output(call, 0, result, &matmul->shape.result);
    return NULL;
}

static status *infer_matmul(struct op_call *call)
{
    TRY(require_type(call->inputs[0].dtype,
                     TYPES_FLOAT | TYPES_INDEX | TYPE_BIT(DTYPE_U32) | TYPE_BIT(DTYPE_U64), "A"));
    TRY(require_same_type(call->inputs[0].dtype, call->inputs[1].dtype));
    return infer_product(call, call->inputs[0].dtype);
}

/* One for all, or one for each row of A or column of B. */
static status *find_zero_points(const struct tensor *tensor, bool is_left,
                                const struct product_shape *product, struct matrix_stack *out_zeroes)
{
    struct shape full = product->stack;
    struct shape joint;

    if (!tensor || tensor_count(tensor) == 1)
        return NULL;
    if (tensor->shape.rank == 1 && tensor->shape.dims[0] == (is_left ? product->m : product->n)) {
        *out_zeroes = matrix_stack_of_operand(tensor, !is_left, &product->stack);
        return NULL;
    }
    full.dims[full.rank++] = is_left ? product->m : 1;
    full.dims[full.rank++] = is_left ? 1 : product->n;
    TRY(shape_broadcast(&tensor->shape, &full, &joint));
    REQUIRE(tensor->shape.rank >= 2 && shape_equal(&joint, &full),
            "the zero point has shape %s; expected one element or %s", shape_text(&tensor->shape).text,
            shape_text(&full).text);
    *out_zeroes = matrix_stack_of(tensor, &product->stack);
    out_zeroes->row_stride *= tensor_dim_from_end(tensor, 2) > 1;
    out_zeroes->column_stride *= tensor_dim_from_end(tensor, 1) > 1;
    return NULL;
}

static status *infer_matmul_integer(struct op_call *call)
{
    TRY(infer_product(call, DTYPE_I32));

    struct matmul *matmul = (struct matmul *)call->state;
    for (size_t side = 0; side < 2; side++) {
        const struct tensor *zero_point = op_input(call, 2 + side);

        TRY(require_type(call->inputs[side].dtype, TYPE_BIT(DTYPE_U8) | TYPE_BIT(DTYPE_I8),
                         side ? "B" : "A"));
        if (zero_point)
            TRY(require_same_type(call->inputs[side].dtype, zero_point->dtype));
        TRY(find_zero_points(zero_point, side == 0, &matmul->shape, &matmul->zero_points[side]));
    }
    return NULL;
}

static status *lower_matmul(struct op_call *call)
{
    struct matmul *matmul = (struct matmul *)call->state;
    const struct product_shape *shape = &matmul->shape;
    bool is_float = call->inputs[0].dtype == DTYPE_F32;
    bool is_bytes = dtype_size(call->inputs[0].dtype) == 1;
    int64_t rows =
        CLAMP(UNIT_PRODUCTS / BLOCK_COLUMNS / MAX(1, shape->k) / (is_float ? 1 : 8), 1, BLOCK_ROWS);

    for (size_t side = 0; side < 2; side++)
        matmul->operands[side] = matrix_stack_of_operand(&call->inputs[side], side == 0, &shape->stack);
    matmul->row_blocks = divide_up(shape->m, rows);
    matmul->block_rows = divide_up(shape->m, matmul->row_blocks);
    matmul->row_blocks = divide_up(shape->m, matmul->block_rows);
    /* Few rows read B once, so they want long runs of it. */
    matmul->block_columns = MIN(shape->n, is_float && shape->m < 4 ? 4 * BLOCK_COLUMNS : BLOCK_COLUMNS);
    matmul->column_blocks = divide_up(shape->n, matmul->block_columns);

    /* A thin block costs as much as a whole tile. */
    double unit_flops = 2.0 * (double)(matmul->block_rows + 4) * (double)MAX(matmul->block_columns, 16) *
                        (double)(shape->k + 1);
    call->scratch_bytes = is_bytes ? sizeof(struct byte_scratch) : is_float ? GEMM_SCRATCH_BYTES : 0;
    call->flops = 2.0 * (double)tensor_count(&call->outputs[0]) * (double)shape->k;
    call->implementation = is_float || is_bytes ? "gemm" : "loops";
    op_add_phase(call, OP_PARALLEL, shape_count(&shape->stack) * matmul->row_blocks * matmul->column_blocks,
                 unit_flops * (is_float ? COST_FLOP_NS : COST_SCALAR_NS / 4));
    return NULL;
}

static struct value *build_gemm_term(struct builder *builder, struct value *term, const char *factor_name)
{
    float factor = node_float(builder->anchor, factor_name, 1);

    return !term || factor == 1 ? term
                                : BUILD(builder, "Mul", term, build_scalar_like(builder, factor, term));
}

static status *expand_gemm(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *a =
        node_int(node, "transA", 0) ? BUILD(&builder, "SwapLastAxes", node->inputs[0]) : node->inputs[0];
    struct value *b = node_int(node, "transB", 0) ? build_transpose(&builder, node->inputs[1], INTS(1, 0))
                                                  : node->inputs[1];
    struct value *product = build_gemm_term(&builder, BUILD(&builder, "MatMul", a, b), "alpha");
    struct value *addend =
        node_float(node, "beta", 1) == 0 ? NULL : build_gemm_term(&builder, node_input(node, 2), "beta");

    return BUILD_REPLACE(&builder, build_optional_add(&builder, product, addend));
}

#define PRODUCT(most_inputs, infer_function)              \
    (&(const struct op){ .min_inputs = 2,                 \
                         .max_inputs = (most_inputs),     \
                         .strided_inputs = OP_ALL_INPUTS, \
                         .infer = (infer_function),       \
                         .lower = lower_matmul,           \
                         .run = run_matmul })

OP_ROWS({ "", "MatMul", 1, 29, PRODUCT(2, infer_matmul) },
        { "", "MatMulInteger", 10, 29, PRODUCT(4, infer_matmul_integer) },
        { "", "Gemm", 1, 29, FORMULA(2, 3, expand_gemm), "alpha beta broadcast transA transB" });
