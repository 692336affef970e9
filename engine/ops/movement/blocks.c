/* DepthToSpace and SpaceToDepth, which trade channels for square blocks of pixels. Each is one copy between
 * two views of shape [batch, channel, row, row in the block, column, column in the block]. */
#include "engine/ops/movement/copy.h"
#include "engine/ops/movement/view.h"

#include <inttypes.h>

enum {
    MAX_BLOCK = 1 << 20
};

struct block_params {
    bool to_space;
    bool channel_outermost; /* In the deep tensor's axis 1. Otherwise the place in the block is. */
    int64_t block;
};

static status *parse_blocks(const struct node *node, void *params)
{
    static const char *const modes[] = { "DCR", "CRD", NULL };
    int64_t block = node_int(node, "blocksize", 0);
    int mode = 0;

    TRY(node_choice(node, "mode", modes, &mode));
    REQUIRE(block > 0 && block <= MAX_BLOCK, "blocksize is %" PRId64 ", expected 1 to %d", block, MAX_BLOCK);
    *(struct block_params *)params = (struct block_params){ node_is(node, "DepthToSpace"), mode == 1, block };
    return NULL;
}

static status *infer_blocks(struct op_call *call)
{
    const struct block_params *params = call->params;
    const struct shape *from = &call->inputs[0].shape;
    const int64_t *dims = from->dims;
    int64_t block = params->block;
    struct shape shape;

    REQUIRE(from->rank == 4, "the input has shape %s, expected 4 axes", shape_text(from).text);
    REQUIRE(params->to_space ? dims[1] % (block * block) == 0 : dims[2] % block == 0 && dims[3] % block == 0,
            "shape %s does not divide into blocks of %" PRId64, shape_text(from).text, block);
    if (params->to_space) {
        shape = SHAPE(dims[0], dims[1] / (block * block), dims[2] * block, dims[3] * block);
    } else {
        shape = SHAPE(dims[0], 0, dims[2] / block, dims[3] / block);
        if (!checked_mul(dims[1], block * block, &shape.dims[1]))
            return TOO_LARGE("blocks of %" PRId64 " give too many channels", block);
    }
    op_set_output(call, 0, call->inputs[0].dtype, &shape);
    return NULL;
}

static status *lower_blocks(struct op_call *call)
{
    const struct block_params *params = call->params;
    const struct tensor *input = &call->inputs[0];
    struct tensor *output = &call->outputs[0];

    if (!tensor_is_dense(input) && tensor_is_channels_last(input))
        tensor_set_channels_last(output);
    output->is_bf16 = input->is_bf16;

    const struct tensor *deep = params->to_space ? input : output;
    const struct tensor *wide = params->to_space ? output : input;
    const int64_t *d = deep->strides;
    const int64_t *w = wide->strides;
    int64_t block = params->block;
    int64_t channels = wide->shape.dims[1];
    int64_t channel = params->channel_outermost ? d[1] * block * block : d[1];
    int64_t place = params->channel_outermost ? d[1] : d[1] * channels;
    struct shape shape =
        SHAPE(deep->shape.dims[0], channels, deep->shape.dims[2], block, deep->shape.dims[3], block);
    struct tensor deep_view = {
        input->dtype, input->is_bf16, shape, { d[0], channel, d[2], place * block, d[3], place }
    };
    struct tensor wide_view = {
        input->dtype, input->is_bf16, shape, { w[0], w[1], w[2] * block, w[2], w[3] * block, w[3] }
    };

    return params->to_space ? op_lower_as_copy(call, &wide_view, &deep_view)
                            : op_lower_as_copy(call, &deep_view, &wide_view);
}

static const struct op op_blocks = {
    VIEW_MEMBERS(1, 1),    .params_bytes = sizeof(struct block_params),
    .parse = parse_blocks, .infer = infer_blocks,
    .lower = lower_blocks, .run = op_run_as_copy,
};

OP_ROWS({ "", "DepthToSpace", 1, 29, &op_blocks, "blocksize mode" },
        { "", "SpaceToDepth", 1, 29, &op_blocks, "blocksize mode" });
