/* ONNX Runtime's SparseAttention: GroupQueryAttention in which a block of queries sees only some blocks of
 * keys. A layout lists them as compressed sparse rows, and the heads take the layouts in turn. */
#include "engine/ops/formula.h"
#include "engine/ops/real.h"

#include <inttypes.h>
#include <math.h>

enum {
    INPUT_ROW_STARTS = 5,
    INPUT_COLUMNS,
    INPUT_TOTAL_LENGTH,
    INPUT_LENGTHS,
    INPUT_COSINES,
    INPUT_SINES,
};

static status *expand(struct node *node)
{
    REQUIRE(node_input(node, INPUT_LENGTHS), "key_total_sequence_lengths is required");

    struct builder builder = builder_at(node);
    struct value *const *inputs = node->inputs;
    struct value *lengths = inputs[INPUT_LENGTHS];
    struct value *last = BUILD(&builder, "Sub", lengths, build_scalar_like(&builder, 1, lengths));
    struct value *bias = BUILD(&builder, "BlockBias", inputs[0], inputs[INPUT_ROW_STARTS],
                               inputs[INPUT_COLUMNS], inputs[INPUT_TOTAL_LENGTH], lengths);

    build_inherit_attributes(&builder);

    struct value *result = build_node(&builder, "GroupQueryAttention",
                                      VALUES(inputs[0], inputs[1], inputs[2], inputs[3], inputs[4], last,
                                             inputs[INPUT_TOTAL_LENGTH], node_input(node, INPUT_COSINES),
                                             node_input(node, INPUT_SINES), NULL, bias),
                                      3);
    build_inherit_attributes(&builder);
    return BUILD_REPLACE(&builder, result, build_output(&builder, 1), build_output(&builder, 2));
}

/* BlockBias(query, row starts, columns, total length, lengths): [batch, heads, queries, total length]. */
static status *infer_bias(struct op_call *call)
{
    const struct shape *query = &call->inputs[0].shape;
    const struct tensor *starts = &call->inputs[1];
    int64_t total;

    TRY(expect_rank(&call->inputs[0], "the query", 3, 3));
    TRY(expect_dtype(starts, "block_row_indices", DTYPE_I32));
    TRY(expect_rank(starts, "block_row_indices", 2, 2));
    TRY(expect_dtype(&call->inputs[2], "block_col_indices", DTYPE_I32));
    TRY(expect_shape(&call->inputs[2], "block_col_indices",
                     SHAPE(starts->shape.dims[0], tensor_dim_from_end(&call->inputs[2], 1))));
    TRY(expect_integer(&call->inputs[3], "total_sequence_length", 0, &total));
    TRY(expect_dtype(&call->inputs[4], "key_total_sequence_lengths", DTYPE_I32));
    TRY(expect_count(&call->inputs[4], "key_total_sequence_lengths", query->dims[0]));
    REQUIRE(starts->shape.dims[0] > 0, "there is no layout");
    REQUIRE(node_int(call->node, "sparse_block_size", 0) > 0 &&
                node_int(call->node, "sparse_block_size", 0) <= INT32_MAX,
            "sparse_block_size is out of range");
    op_set_output(call, 0, DTYPE_F32,
                  &SHAPE(query->dims[0], node_int(call->node, "num_heads", 0), query->dims[1], total));
    return NULL;
}

static status *lower_bias(struct op_call *call)
{
    const struct shape *bias = &call->outputs[0].shape;

    op_add_phase(call, OP_PARALLEL, shape_product(bias, 0, 3),
                 20 + 16 * COST_BYTE_NS * (double)bias->dims[3]);
    return NULL;
}

static void fill(float *row, int64_t begin, int64_t end, float number)
{
    for (int64_t key = begin; key < end; key++)
        row[key] = number;
}

static status *show_blocks(const struct op_call *call, int64_t layout, int64_t position, float *row)
{
    const struct tensor *starts = &call->inputs[1];
    const struct tensor *columns = &call->inputs[2];
    int64_t block_size = node_int(call->node, "sparse_block_size", 0);
    int64_t blocks = starts->shape.dims[1] - 1;
    int64_t keys = call->outputs[0].shape.dims[3];

    REQUIRE(position >= 0 && position / block_size < blocks,
            "position %" PRId64 " is outside the layout's %" PRId64 " blocks", position, blocks);

    int64_t first = tensor_int(starts, layout * (blocks + 1) + position / block_size);
    int64_t end = tensor_int(starts, layout * (blocks + 1) + position / block_size + 1);

    REQUIRE(first >= 0 && first <= end && end <= columns->shape.dims[1] && end - first <= blocks,
            "block_row_indices holds %" PRId64 " and then %" PRId64 ", which is no row of the layout", first,
            end);
    fill(row, 0, keys, -INFINITY);
    for (int64_t index = first; index < end; index++) {
        int64_t block = tensor_int(columns, layout * columns->shape.dims[1] + index);

        REQUIRE(block >= 0 && block < blocks,
                "block_col_indices holds %" PRId64 ", but there are %" PRId64 " blocks", block, blocks);
        fill(row, block * block_size, MIN((block + 1) * block_size, keys), 0);
    }
    return NULL;
}

static status *run_bias(const struct op_call *call, const struct op_work *work)
{
    const int64_t *dims = call->outputs[0].shape.dims;

    for (int64_t row = work->begin; row < work->end; row++) {
        int64_t head = row / dims[2] % dims[1];
        /* A prompt starts at 0 even if it is padded. */
        int64_t past =
            dims[3] == dims[2] ? 0 : tensor_int(&call->inputs[4], row / dims[2] / dims[1]) - dims[2];

        TRY(show_blocks(call, head % call->inputs[1].shape.dims[0], past + row % dims[2],
                        tensor_at(&call->outputs[0], row * dims[3])));
    }
    return NULL;
}

static const struct op op_block_bias = {
    .min_inputs = 5,
    .max_inputs = 5,
    .value_inputs = OP_INPUT(3),
    .shape_inputs = OP_INPUT(0),
    .strided_inputs = OP_INPUT(0),
    .bf16_inputs = OP_INPUT(0),
    .private_inputs = OP_INPUT(1) | OP_INPUT(2) | OP_INPUT(4),
    .infer = infer_bias,
    .lower = lower_bias,
    .run = run_bias,
};

OP_ROWS({ DOMAIN_MICROSOFT, "SparseAttention", 1, 1, FORMULA(1, 11, expand, .max_outputs = 3),
          "do_rotary kv_num_heads num_heads rotary_interleaved scale sparse_block_size" },
        { DOMAIN_INTERNAL, "BlockBias", 1, OPSET_MAX, &op_block_bias });
