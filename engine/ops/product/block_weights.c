/* ONNX Runtime's operators on weights of a few bits, with a scale for each block of them. Constant weights
 * stay packed, in a BlockDense or a BlockGather. The rest are widened to f32 for a plain MatMul or Gather:
 * once if they are constants, and else in each run. */
#include "engine/ops/formula.h"
#include "engine/ops/indexing/index.h"
#include "engine/ops/product/dense.h"
#include "engine/ops/real.h"

enum {
    MAX_SIDE = 1 << 30,
    ACCURACY_INT8 = 4,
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
    return (float)block_code(tensor_at(zero_points, row * packed_bytes(blocks, weights->bits)), block,
                             weights->bits);
}

/* Widens a row from column `first` to the end of that block, or of the row. Returns where it stopped. */
static int64_t widen_block(const struct block_weights *weights, int64_t row, int64_t first, float *out)
{
    int64_t start = row * weights->row_codes;
    int64_t block = (start + first) / weights->block_size;
    int64_t end = MIN(weights->depth, (block + 1) * weights->block_size - start);
    float scale = ((const float *)weights->scales.data)[block];
    float zero_point = zero_point_of(weights, row, first / weights->block_size);

    for (int64_t column = first; column < end; column++) {
        int64_t index = start + column;
        float level = weights->levels ? weights->levels[block_code(weights->codes.data, index ^ 1, 4)]
                                      : (float)block_code(weights->codes.data, index, weights->bits);

        out[column] = (level - zero_point) * scale;
    }
    return end;
}

static status *widen_scattered(const struct block_weights *weights, const struct tensor *blocks, int64_t row,
                               float *out)
{
    int64_t count = weights->row_codes / weights->block_size;
    const float *scales = tensor_at(&weights->scales, row * count);

    for (int64_t column = 0; column < weights->depth; column++) {
        int64_t block = read_integer_once(blocks, column);
        int code = block_code(weights->codes.data, row * weights->row_codes + column, weights->bits);

        REQUIRE(block >= 0 && block < count, "g_idx holds %" PRId64 ", but there are %" PRId64 " blocks",
                block, count);
        out[column] = ((float)code - zero_point_of(weights, row, block)) * scales[block];
    }
    return NULL;
}

/* `blocks` is the optional g_idx, which names each code's block. */
static status *widen_rows(const struct block_weights *weights, const struct tensor *blocks, int64_t begin,
                          int64_t end, float *matrix)
{
    for (int64_t row = begin; row < end; row++) {
        float *out = matrix + row * weights->depth;

        if (blocks)
            TRY(widen_scattered(weights, blocks, row, out));
        for (int64_t column = 0; !blocks && column < weights->depth;)
            column = widen_block(weights, row, column, out);
    }
    return NULL;
}

static status *check_blocks(const struct block_weights *weights, const struct tensor *blocks)
{
    TRY(expect_index_dtype(blocks, "g_idx"));
    return blocks && tensor_count(blocks) != weights->row_codes
               ? expect_count(blocks, "g_idx", weights->depth)
               : NULL;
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

/* The value that holds a constant input's bytes; NULL if there is none. */
static struct value *constant_source(const struct node *node, size_t input)
{
    const struct node *reshape = value_producer(node_input(node, input), "Reshape");
    struct value *source = reshape ? node_input(reshape, 0) : node_input(node, input);

    return source && source->constant && (!reshape || node_constant(reshape, 1)) ? source : NULL;
}

/* The scales and the zero points are inputs 2 and 3. */
static bool has_constant_weights(const struct node *node, size_t codes)
{
    return constant_source(node, codes) && constant_source(node, 2) &&
           (!node_input(node, 3) || constant_source(node, 3));
}

static status *check_tensors(const struct block_weights *weights)
{
    int64_t count = weights->rows * weights->row_codes;
    int64_t row_blocks = divide_up(weights->depth, weights->block_size);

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

static status *read_tensors(const struct node *node, size_t codes, struct block_weights *weights)
{
    TRY(read_constant(node, codes, &weights->codes));
    TRY(read_constant(node, 2, &weights->scales));
    TRY(read_constant(node, 3, &weights->zero_points));
    return check_tensors(weights);
}

/* On the node built last. */
static void set_sizes(struct builder *builder, const struct block_weights *weights)
{
    build_set_int(builder, "N", weights->rows);
    build_set_int(builder, "K", weights->depth);
    build_set_int(builder, "bits", weights->bits);
    build_set_int(builder, "block_size", weights->block_size);
}

/* A quant_type names one of bitsandbytes' formats, FP4 or NF4. Their blocks run on from one row into the
 * next. */
static status *parse_product(const struct node *node, void *params)
{
    static const float levels[2][16] = {
        { 0, 1 / 192.F, 2 / 3.F, 1, 1 / 3.F, 0.5F, 1 / 6.F, 0.25F, -0.F, -1 / 192.F, -2 / 3.F, -1, -1 / 3.F,
          -0.5F, -1 / 6.F, -0.25F },
        { -1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
          0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1 },
    };
    struct block_weights *weights = params;
    int64_t format = node_int(node, "quant_type", -1);

    *weights = (struct block_weights){ node_int(node, "N", 0), node_int(node, "K", 0),
                                       node_int(node, "block_size", 0), node_int(node, "bits", 4) };
    TRY(check_sizes(weights));
    weights->levels = format == 0 || format == 1 ? levels[format] : NULL;
    weights->row_codes = weights->levels ? weights->depth : round_up(weights->depth, weights->block_size);
    return NULL;
}

static struct value *build_packed_product(struct builder *builder, const struct block_weights *weights)
{
    const struct node *node = builder->anchor;
    const struct constant *bias = node_constant(node, 5);
    bool takes_bias =
        bias && bias->view.dtype == DTYPE_F32 && shape_equal(&bias->view.shape, &SHAPE(weights->rows));
    struct value *inputs[DENSE_INPUT_COUNT] = {
        [DENSE_ROWS] = node->inputs[0],
        [DENSE_WEIGHTS] = constant_source(node, 1),
        [DENSE_BIAS] = takes_bias ? node->inputs[5] : NULL,
        [DENSE_WEIGHT_SCALE] = constant_source(node, 2),
        [DENSE_WEIGHT_ZERO] = constant_source(node, 3),
    };
    struct value *product = build_node(builder, "BlockDense", inputs, DENSE_INPUT_COUNT, 1);

    set_sizes(builder, weights);
    build_set_int(builder, "quantizes", node_int(node, "accuracy_level", 0) == ACCURACY_INT8);
    return build_optional_add(builder, product, takes_bias ? NULL : node_input(node, 5));
}

/* The weights as [N, K]. Constants are widened here, since folding would decline to let large ones grow. */
static status *build_widened(struct builder *builder, struct block_weights *weights, struct value **out_rows)
{
    const struct node *node = builder->anchor;
    SCOPED(constant_unref) struct constant *matrix = NULL;
    struct tensor constant_blocks = { 0 };
    const struct tensor *blocks = node_input(node, 4) ? &constant_blocks : NULL;

    if (!has_constant_weights(node, 1) || (blocks && !constant_source(node, 4))) {
        *out_rows = BUILD(builder, "WidenBlocks", node->inputs[1], node->inputs[2], node_input(node, 3),
                          node_input(node, 4));
        set_sizes(builder, weights);
        build_set_int(builder, "quant_type", node_int(node, "quant_type", -1));
        return NULL;
    }
    TRY(read_tensors(node, 1, weights));
    TRY(read_constant(node, 4, &constant_blocks));
    TRY(check_blocks(weights, blocks));
    TRY(constant_new(DTYPE_F32, &SHAPE(weights->rows, weights->depth), &matrix));
    TRY(widen_rows(weights, blocks, 0, weights->rows, constant_data(matrix)));
    *out_rows = build_constant(builder, matrix);
    return NULL;
}

static status *expand_n_bits(struct node *node)
{
    struct builder builder = builder_at(node);
    struct block_weights weights;
    struct value *rows;

    TRY(parse_product(node, &weights));
    if (has_constant_weights(node, 1) && !node_input(node, 4)) {
        TRY(read_tensors(node, 1, &weights));
        return BUILD_REPLACE(&builder, build_packed_product(&builder, &weights));
    }
    TRY(build_widened(&builder, &weights, &rows));

    struct value *product =
        BUILD(&builder, "MatMul", node->inputs[0], build_transpose(&builder, rows, INTS(1, 0)));
    return BUILD_REPLACE(&builder, build_optional_add(&builder, product, node_input(node, 5)));
}

/* WidenBlocks(codes, scales, zero points, g_idx): the weights as [N, K]. */
static struct block_weights weights_of_call(const struct op_call *call)
{
    struct block_weights weights = *(const struct block_weights *)call->params;

    weights.codes = call->inputs[0];
    weights.scales = call->inputs[1];
    if (op_input(call, 2))
        weights.zero_points = call->inputs[2];
    return weights;
}

static status *infer_widen(struct op_call *call)
{
    struct block_weights weights = weights_of_call(call);

    TRY(check_tensors(&weights));
    TRY(check_blocks(&weights, op_input(call, 3)));
    op_set_output(call, 0, DTYPE_F32, &SHAPE(weights.rows, weights.depth));
    return NULL;
}

static status *lower_widen(struct op_call *call)
{
    const struct block_weights *weights = call->params;

    op_add_phase(call, OP_PARALLEL, weights->rows, 2 * COST_SCALAR_NS * (double)weights->depth);
    return NULL;
}

static status *run_widen(const struct op_call *call, const struct op_work *work)
{
    struct block_weights weights = weights_of_call(call);

    return widen_rows(&weights, op_input(call, 3), work->begin, work->end, call->outputs[0].data);
}

static status *expand_bnb4(struct node *node)
{
    struct builder builder = builder_at(node);
    struct block_weights weights;
    struct value *rows;

    TRY(parse_product(node, &weights));
    REQUIRE(weights.levels, "quant_type must be 0 or 1");
    if (!node_int(node, "transB", 1))
        return UNSUPPORTED("transB must be 1");
    TRY(build_widened(&builder, &weights, &rows));
    return BUILD_REPLACE(
        &builder, BUILD(&builder, "MatMul", node->inputs[0], build_transpose(&builder, rows, INTS(1, 0))));
}

static bool is_by_rows(const struct node *node, const struct shape *shape)
{
    int64_t axis = node_int(node, "quantize_axis", 1);

    return shape->rank == 2 && (axis == 1 || axis == -1);
}

static bool gathers_rows(const struct node *node)
{
    return node_int(node, "gather_axis", 0) == 0 || node_int(node, "gather_axis", 0) == -2;
}

static status *replace_gather(struct builder *builder, const struct block_weights *weights,
                              struct value *codes, struct value *zero_points)
{
    const struct node *node = builder->anchor;
    struct value *inputs[DENSE_INPUT_COUNT] = {
        [DENSE_ROWS] = node->inputs[1],
        [DENSE_WEIGHTS] = codes,
        [DENSE_WEIGHT_SCALE] = constant_source(node, 2),
        [DENSE_WEIGHT_ZERO] = zero_points,
    };
    struct value *rows = build_node(builder, "BlockGather", inputs, DENSE_INPUT_COUNT, 1);

    set_sizes(builder, weights);
    return BUILD_REPLACE(builder, rows);
}

/* Bytes that each hold one or several codes. */
static status *expand_byte_table(struct node *node, const struct shape *shape)
{
    struct block_weights weights = { .block_size = node_int(node, "block_size", 128),
                                     .bits = node_int(node, "bits", 4) };
    struct builder builder = builder_at(node);

    if (!is_by_rows(node, shape) || !gathers_rows(node))
        return UNSUPPORTED(
            "a table of bytes must be a matrix that is quantised along its rows, and read by rows");
    weights.rows = shape->dims[0];
    weights.depth = shape->dims[1] * (8 / CLAMP(weights.bits, 1, 8));
    TRY(check_sizes(&weights));
    if (weights.depth % weights.block_size != 0)
        return UNSUPPORTED("the rows of a table of bytes must hold whole blocks");
    weights.row_codes = weights.depth;
    TRY(read_tensors(node, 0, &weights));
    return replace_gather(&builder, &weights, constant_source(node, 0), constant_source(node, 3));
}

/* Packs rows of 4-bit integers, a byte each, as unsigned codes. A tensor without data is all zeroes. */
static status *pack_halves(const struct tensor *halves, int64_t row_bytes, struct constant **out_packed)
{
    const uint8_t *from = halves->data;
    int64_t rows = halves->shape.dims[0];
    int64_t columns = halves->shape.dims[1];
    int flip = halves->dtype == DTYPE_I4 ? 8 : 0;

    TRY(constant_new(DTYPE_U8, &SHAPE(rows, row_bytes), out_packed));

    uint8_t *to = memset(constant_data(*out_packed), 0, (size_t)(rows * row_bytes));
    for (int64_t row = 0; row < rows; row++, to += row_bytes) {
        for (int64_t column = 0; column < columns; column++)
            to[column / 2] |= (uint8_t)((((from ? *from++ : 0) & 15) ^ flip) << column % 2 * 4);
    }
    return NULL;
}

static status *expand_int4_table(struct node *node, const struct tensor *codes)
{
    struct block_weights weights = { codes->shape.dims[0], codes->shape.dims[1],
                                     node_int(node, "block_size", 128), 4 };
    SCOPED(constant_unref) struct constant *packed_codes = NULL;
    SCOPED(constant_unref) struct constant *packed_zeros = NULL;
    struct builder builder = builder_at(node);

    TRY(check_sizes(&weights));

    struct shape blocks = SHAPE(weights.rows, divide_up(weights.depth, weights.block_size));
    weights.zero_points = tensor_dense(codes->dtype, &blocks, NULL);
    TRY(read_constant(node, 2, &weights.scales));
    TRY(read_constant(node, 3, &weights.zero_points));
    TRY(expect_dtype(&weights.scales, "the scales", DTYPE_F32));
    TRY(expect_shape(&weights.scales, "the scales", blocks));
    TRY(expect_dtype(&weights.zero_points, "the zero points", codes->dtype));
    TRY(expect_shape(&weights.zero_points, "the zero points", blocks));
    TRY(pack_halves(codes, blocks.dims[1] * weights.block_size / 2, &packed_codes));
    if (node_input(node, 3) || codes->dtype == DTYPE_U4)
        TRY(pack_halves(&weights.zero_points, packed_bytes(blocks.dims[1], 4), &packed_zeros));
    return replace_gather(&builder, &weights, build_constant(&builder, packed_codes),
                          packed_zeros ? build_constant(&builder, packed_zeros) : NULL);
}

static status *expand_gather(struct node *node)
{
    struct builder builder = builder_at(node);
    struct tensor codes = { 0 };

    TRY(read_constant(node, 0, &codes));
    if (codes.dtype == DTYPE_U8)
        return expand_byte_table(node, &codes.shape);
    if ((codes.dtype == DTYPE_I4 || codes.dtype == DTYPE_U4) && has_constant_weights(node, 0) &&
        is_by_rows(node, &codes.shape) && gathers_rows(node))
        return expand_int4_table(node, &codes);

    struct value *table = BUILD_ON_AXIS(&builder, "DequantizeLinear", node_int(node, "quantize_axis", 1),
                                        node->inputs[0], node->inputs[2], node_input(node, 3));
    build_set_int(&builder, "block_size", node_int(node, "block_size", 128));
    return BUILD_REPLACE(&builder, BUILD_ON_AXIS(&builder, "Gather", node_int(node, "gather_axis", 0), table,
                                                 node->inputs[1]));
}

static const struct op op_widen = {
    .min_inputs = 2,
    .max_inputs = 4,
    .params_bytes = sizeof(struct block_weights),
    .parse = parse_product,
    .infer = infer_widen,
    .lower = lower_widen,
    .run = run_widen,
};

OP_ROWS({ DOMAIN_MICROSOFT, "MatMulNBits", 1, 1, FORMULA(3, 6, expand_n_bits),
          "K N accuracy_level bits block_size weight_prepacked=0" },
        { DOMAIN_MICROSOFT, "MatMulBnb4", 1, 1, FORMULA(3, 3, expand_bnb4),
          "K N block_size quant_type training_mode transB" },
        { DOMAIN_MICROSOFT, "GatherBlockQuantized", 1, 1, FORMULA(3, 4, expand_gather),
          "bits block_size gather_axis quantize_axis" },
        { DOMAIN_INTERNAL, "WidenBlocks", 1, OPSET_MAX, &op_widen });
