/* ONNX Runtime's operators on weights of a few bits, with a scale for each block of them. The weights are
 * widened to f32 once, while loading, and the operator becomes a plain MatMul or Gather. */
#include "engine/ops/formula.h"
#include "engine/ops/real.h"

#include <inttypes.h>

enum {
    MAX_SIDE = 1 << 30,
    ROWS_AT_ONCE = 16, /* So that a transposed result is written in whole cache lines. */
};

struct block_weights {
    int64_t rows;
    int64_t depth;
    int64_t block_size;
    int64_t bits;
    int64_t row_codes;   /* The depth with its padding. */
    const float *levels; /* What each code stands for, if not for itself. Then the high half comes first. */
    struct tensor codes;
    struct tensor scales;
    struct tensor zero_points; /* Optional: f32, or packed like the codes. */
};

static int packed_code(const uint8_t *bytes, int64_t index, int64_t bits)
{
    return bytes[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
}

static int64_t packed_bytes(int64_t count, int64_t bits)
{
    return divide_up(count * bits, 8);
}

static float zero_point_of(const struct block_weights *weights, int64_t row, int64_t block)
{
    const struct tensor *zero_points = &weights->zero_points;
    int64_t blocks = divide_up(weights->depth, weights->block_size);

    if (zero_points->dtype == DTYPE_NONE)
        return weights->levels ? 0 : (float)(1 << (weights->bits - 1));
    if (zero_points->dtype == DTYPE_F32)
        return ((const float *)zero_points->data)[row * blocks + block];
    return (float)packed_code(tensor_at(zero_points, row * packed_bytes(blocks, weights->bits)), block,
                              weights->bits);
}

/* Widens a row from column `first` to the end of that block, or of the span. Returns where it stopped. */
static int64_t widen_block(const struct block_weights *weights, int64_t row, int64_t first, int64_t end,
                           float *out, int64_t stride)
{
    int64_t start = row * weights->row_codes;
    int64_t block = (start + first) / weights->block_size;
    float scale = ((const float *)weights->scales.data)[block];
    float zero_point = zero_point_of(weights, row, first / weights->block_size);

    end = MIN(end, (block + 1) * weights->block_size - start);
    for (int64_t column = first; column < end; column++) {
        int64_t index = start + column;
        float level = weights->levels ? weights->levels[packed_code(weights->codes.data, index ^ 1, 4)]
                                      : (float)packed_code(weights->codes.data, index, weights->bits);

        out[column * stride] = (level - zero_point) * scale;
    }
    return end;
}

static void widen(const struct block_weights *weights, float *out, int64_t row_stride, int64_t column_stride)
{
    for (int64_t top = 0; top < weights->rows; top += ROWS_AT_ONCE) {
        for (int64_t left = 0; left < weights->depth; left += weights->block_size) {
            int64_t end = MIN(left + weights->block_size, weights->depth);

            for (int64_t row = top; row < MIN(top + ROWS_AT_ONCE, weights->rows); row++) {
                for (int64_t column = left; column < end;)
                    column = widen_block(weights, row, column, end, out + row * row_stride, column_stride);
            }
        }
    }
}

static status *check_sizes(const struct block_weights *weights)
{
    REQUIRE(weights->bits == 2 || weights->bits == 4 || weights->bits == 8, "bits must be 2, 4 or 8");
    REQUIRE(weights->rows > 0 && weights->rows <= MAX_SIDE / 16 && weights->depth > 0 &&
                weights->depth <= MAX_SIDE,
            "weights of %" PRId64 " by %" PRId64 " are out of range", weights->rows, weights->depth);
    REQUIRE(weights->block_size >= 8 && weights->block_size <= MAX_SIDE &&
                (weights->block_size & (weights->block_size - 1)) == 0,
            "block_size must be a power of two, and at least 8");
    return NULL;
}

/* Operators expand before constants are folded, and exporters put a Reshape between a shared table and its
 * readers. */
static status *read_constant(const struct node *node, size_t input, struct tensor *out_tensor)
{
    const struct node *reshape = value_producer(node_input(node, input), "Reshape");
    const struct constant *constant = reshape ? node_constant(reshape, 0) : node_constant(node, input);
    struct ints dims = { 0 };

    if (!node_input(node, input))
        return NULL;
    if (!constant || (reshape && !node_constant_ints(reshape, "shape", 1, &dims)))
        return UNSUPPORTED("input %zu must be a constant", input);
    *out_tensor = tensor_of_view(&constant->view);
    if (!reshape)
        return NULL;

    struct shape shape = { .rank = (int)dims.count };
    REQUIRE(dims.count <= SHAPE_MAX_RANK, "input %zu has too many axes", input);
    for (int axis = 0; axis < shape.rank; axis++) {
        bool copies =
            dims.items[axis] == 0 && axis < out_tensor->shape.rank && !node_int(reshape, "allowzero", 0);

        shape.dims[axis] = copies ? out_tensor->shape.dims[axis] : dims.items[axis];
    }
    TRY(shape_resolve(&shape, tensor_count(out_tensor)));
    *out_tensor = tensor_dense(out_tensor->dtype, &shape, out_tensor->data);
    return NULL;
}

/* The scales and the zero points are inputs 2 and 3. */
static status *read_tensors(const struct node *node, size_t codes, struct block_weights *weights)
{
    int64_t count = weights->rows * weights->row_codes;
    int64_t row_blocks = divide_up(weights->depth, weights->block_size);

    TRY(read_constant(node, codes, &weights->codes));
    TRY(read_constant(node, 2, &weights->scales));
    TRY(read_constant(node, 3, &weights->zero_points));
    TRY(expect_dtype(&weights->codes, "the weights", DTYPE_U8));
    TRY(expect_count(&weights->codes, "the weights", packed_bytes(count, weights->bits)));
    TRY(expect_dtype(&weights->scales, "the scales", DTYPE_F32));
    TRY(expect_count(&weights->scales, "the scales", divide_up(count, weights->block_size)));
    if (weights->zero_points.dtype == DTYPE_NONE)
        return NULL;
    if (weights->zero_points.dtype == DTYPE_F32)
        return expect_count(&weights->zero_points, "the zero points", weights->rows * row_blocks);
    TRY(expect_dtype(&weights->zero_points, "the zero points", DTYPE_U8));
    return expect_count(&weights->zero_points, "the zero points",
                        weights->rows * packed_bytes(row_blocks, weights->bits));
}

static status *replace_product(struct node *node, struct block_weights *weights)
{
    SCOPED(constant_unref) struct constant *matrix = NULL;

    TRY(read_tensors(node, 1, weights));
    TRY(constant_new(DTYPE_F32, &SHAPE(weights->depth, weights->rows), &matrix));
    widen(weights, constant_data(matrix), 1, weights->rows);

    struct builder builder = builder_at(node);
    struct value *product = BUILD(&builder, "MatMul", node->inputs[0], build_constant(&builder, matrix));
    return BUILD_REPLACE(&builder, build_optional_add(&builder, product, node_input(node, 5)));
}

static struct block_weights product_sizes(const struct node *node)
{
    return (struct block_weights){ node_int(node, "N", 0), node_int(node, "K", 0),
                                   node_int(node, "block_size", 0), node_int(node, "bits", 4) };
}

static status *expand_n_bits(struct node *node)
{
    struct block_weights weights = product_sizes(node);

    if (node_input(node, 4))
        return UNSUPPORTED("g_idx is not supported");
    TRY(check_sizes(&weights));
    weights.row_codes = divide_up(weights.depth, weights.block_size) * weights.block_size;
    return replace_product(node, &weights);
}

/* bitsandbytes' two formats, FP4 and NF4. Their blocks run on from one row into the next. */
static status *expand_bnb4(struct node *node)
{
    static const float levels[2][16] = {
        { 0, 1 / 192.F, 2 / 3.F, 1, 1 / 3.F, 0.5F, 1 / 6.F, 0.25F, -0.F, -1 / 192.F, -2 / 3.F, -1, -1 / 3.F,
          -0.5F, -1 / 6.F, -0.25F },
        { -1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
          0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1 },
    };
    struct block_weights weights = product_sizes(node);
    int64_t format = node_int(node, "quant_type", -1);

    REQUIRE(format == 0 || format == 1, "quant_type must be 0 or 1");
    if (!node_int(node, "transB", 1))
        return UNSUPPORTED("transB must be 1");
    weights.bits = 4;
    TRY(check_sizes(&weights));
    weights.row_codes = weights.depth;
    weights.levels = levels[format];
    return replace_product(node, &weights);
}

/* Bytes that each hold one or several codes. */
static status *widen_packed_table(const struct node *node, const struct shape *shape,
                                  struct constant **out_table)
{
    struct block_weights weights = { .block_size = node_int(node, "block_size", 128),
                                     .bits = node_int(node, "bits", 4) };
    int64_t axis = node_int(node, "quantize_axis", 1);

    if (shape->rank != 2 || (axis != 1 && axis != -1))
        return UNSUPPORTED("a table of bytes must be a matrix that is quantised along its rows");
    weights.rows = shape->dims[0];
    weights.depth = weights.row_codes = shape->dims[1] * (8 / CLAMP(weights.bits, 1, 8));
    TRY(check_sizes(&weights));
    if (weights.depth % weights.block_size != 0)
        return UNSUPPORTED("the rows of a table of bytes must hold whole blocks");
    TRY(read_tensors(node, 0, &weights));
    TRY(constant_new(DTYPE_F32, &SHAPE(weights.rows, weights.depth), out_table));
    widen(&weights, constant_data(*out_table), weights.depth, 1);
    return NULL;
}

static status *expand_gather(struct node *node)
{
    SCOPED(constant_unref) struct constant *widened = NULL;
    struct builder builder = builder_at(node);
    struct value *table;
    struct tensor codes = { 0 };

    TRY(read_constant(node, 0, &codes));
    if (codes.dtype == DTYPE_U8) {
        TRY(widen_packed_table(node, &codes.shape, &widened));
        table = build_constant(&builder, widened);
    } else {
        table = BUILD_ON_AXIS(&builder, "DequantizeLinear", node_int(node, "quantize_axis", 1),
                              node->inputs[0], node->inputs[2], node_input(node, 3));
        build_set_int(&builder, "block_size", node_int(node, "block_size", 128));
    }
    return BUILD_REPLACE(&builder, BUILD_ON_AXIS(&builder, "Gather", node_int(node, "gather_axis", 0), table,
                                                 node->inputs[1]));
}

OP_ROWS({ DOMAIN_MICROSOFT, "MatMulNBits", 1, 1, FORMULA(3, 6, expand_n_bits),
          "K N accuracy_level bits block_size weight_prepacked=0" },
        { DOMAIN_MICROSOFT, "MatMulBnb4", 1, 1, FORMULA(3, 3, expand_bnb4),
          "K N block_size quant_type training_mode transB" },
        { DOMAIN_MICROSOFT, "GatherBlockQuantized", 1, 1, FORMULA(3, 4, expand_gather),
          "bits block_size gather_axis quantize_axis" });
