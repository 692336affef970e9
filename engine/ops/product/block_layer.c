#include "engine/ops/product/block_layer.h"

#include "engine/methods/gemm.h"
#include "engine/ops/indexing/index.h"

static status *pack_blocks(struct node *node, const struct op_env *env, struct packed_filter *packed)
{
    struct constant *codes = node_constant(node, DENSE_WEIGHTS);
    struct constant *scales = node_constant(node, DENSE_WEIGHT_SCALE);
    struct constant *zeros = node_constant(node, DENSE_WEIGHT_ZERO);
    struct filter_weights weights = {
        .blocks = { constant_data(codes), constant_data(scales), zeros ? constant_data(zeros) : NULL },
        .constant = true,
    };
    struct filter *filter = memset(&packed->filter, 0, sizeof *filter);
    uint8_t digests[3][DIGEST_BYTES] = { 0 };

    filter->kind = FILTER_GEMM;
    filter->groups = filter->taps = 1;
    filter->channels = node_int(node, "K", 0);
    filter->columns = node_int(node, "N", 0);
    filter->dtype = DTYPE_F32;
    filter->blocks.bits = (int32_t)node_int(node, "bits", 0);
    filter->blocks.block_size = (int32_t)node_int(node, "block_size", 0);
    if (zeros) {
        filter->blocks.zeros = zeros->view.dtype == DTYPE_F32 ? BLOCK_ZEROS_FLOATS : BLOCK_ZEROS_INTEGERS;
        memcpy(digests[2], constant_digest(zeros), DIGEST_BYTES);
    }
    memcpy(digests[0], constant_digest(codes), DIGEST_BYTES);
    memcpy(digests[1], constant_digest(scales), DIGEST_BYTES);
    method_choose(filter, &weights, env);
    return method_pack(packed, &weights, digests, sizeof digests, env);
}

status *block_layer_prepare(struct node *node, const struct op_env *env)
{
    struct dense_layer *layer = node->params;

    TRY(pack_blocks(node, env, &layer->packed));
    layer->quantizes_groups = node_int(node, "quantizes", 0);
    TRY(node_set_input(node, DENSE_WEIGHT_SCALE, NULL));
    TRY(node_set_input(node, DENSE_WEIGHT_ZERO, NULL));
    return dense_finish_preparing(node);
}

static const struct filter *table_of(const struct op_call *call)
{
    return &((const struct dense_layer *)call->params)->packed.filter;
}

static status *infer_gather(struct op_call *call)
{
    struct shape shape = call->inputs[0].shape;

    TRY(require_type(call->inputs[0].dtype, TYPES_INDEX, "indices"));
    REQUIRE(shape.rank < SHAPE_MAX_RANK, "the indices have too many axes");
    shape.dims[shape.rank++] = table_of(call)->channels;
    op_set_output(call, 0, DTYPE_F32, &shape);
    return NULL;
}

static status *lower_gather(struct op_call *call)
{
    op_add_phase(call, OP_PARALLEL, tensor_count(&call->inputs[0]),
                 2 * COST_SCALAR_NS * (double)table_of(call)->channels);
    return NULL;
}

static status *run_gather(const struct op_call *call, const struct op_work *work)
{
    const struct packed_filter *table = &((const struct dense_layer *)call->params)->packed;
    struct block_panels panels = gemm_block_panels(&table->filter, table->buffer->data);

    for (int64_t unit = work->begin; unit < work->end; unit++) {
        int64_t row = 0;

        TRY(read_index(&call->inputs[0], unit, table->filter.columns, &row));
        blocks_widen_column(&panels, row, tensor_at(&call->outputs[0], unit * panels.depth));
    }
    return NULL;
}

static const struct op op_gather = {
    .min_inputs = 1,
    .max_inputs = DENSE_INPUT_COUNT,
    .params_bytes = sizeof(struct dense_layer),
    .prepare = block_layer_prepare,
    .release = dense_release,
    .infer = infer_gather,
    .lower = lower_gather,
    .run = run_gather,
};

OP_ROWS({ DOMAIN_INTERNAL, "BlockGather", 1, OPSET_MAX, &op_gather });
