/* Views that arrange attention's heads. They are operators of their own because the arrangement depends
 * on ranks and head counts, which are not known when an attention operator is expanded. */
#include "engine/ops/real.h"

#include <inttypes.h>

struct params {
    int64_t heads;
    bool transpose;
};

static status *parse(const struct node *node, void *storage)
{
    struct params *params = storage;

    params->heads = node_int(node, "heads", 0);
    params->transpose = node_int(node, "transpose", 0) != 0;
    return NULL;
}

static void append_axis(struct tensor *view, int64_t size, int64_t stride)
{
    view->strides[view->shape.rank] = stride;
    view->shape.dims[view->shape.rank++] = size;
}

static status *split_heads(const struct op_call *call, struct tensor *view)
{
    const struct tensor *x = &call->inputs[0];
    int64_t heads = ((const struct params *)call->params)->heads;

    TRY(expect_rank(x, "a query, key or value", 3, 4));
    if (x->shape.rank == 4) {
        for (int axis = 0; axis < 4; axis++)
            append_axis(view, x->shape.dims[axis], x->strides[axis]);
        return NULL;
    }
    REQUIRE(heads > 0 && x->shape.dims[2] % heads == 0, "shape %s does not divide into %" PRId64 " heads",
            shape_text(&x->shape).text, heads);

    int64_t size = x->shape.dims[2] / heads;
    append_axis(view, x->shape.dims[0], x->strides[0]);
    append_axis(view, heads, size * x->strides[2]);
    append_axis(view, x->shape.dims[1], x->strides[1]);
    append_axis(view, size, x->strides[2]);
    return NULL;
}

/* Inputs: the tensor, the queries and the keys. Where several query heads share a key head, the head axis
 * becomes two, and a product broadcasts over the second. */
static status *group_heads(const struct op_call *call, struct tensor *view)
{
    const struct tensor *x = &call->inputs[0];
    int64_t query_heads = tensor_dim_from_end(&call->inputs[1], 3);
    int64_t key_heads = tensor_dim_from_end(&call->inputs[2], 3);
    struct shape shape = { .rank = 4 };
    int64_t strides[SHAPE_MAX_RANK];

    TRY(expect_rank(x, "the attention mask", 0, 4));
    REQUIRE(query_heads == key_heads || (key_heads > 0 && query_heads % key_heads == 0),
            "%" PRId64 " query heads do not divide among %" PRId64 " key heads", query_heads, key_heads);
    for (int axis = 0; axis < 4; axis++)
        shape.dims[axis] = tensor_dim_from_end(x, 4 - axis);
    tensor_broadcast_strides(x, &shape, strides);
    append_axis(view, shape.dims[0], strides[0]);
    if (query_heads == key_heads) {
        append_axis(view, shape.dims[1], strides[1]);
    } else if (shape.dims[1] == query_heads) {
        append_axis(view, key_heads, strides[1] * (query_heads / key_heads));
        append_axis(view, query_heads / key_heads, strides[1]);
    } else {
        append_axis(view, shape.dims[1], strides[1]);
        append_axis(view, 1, 0);
    }

    int rows = ((const struct params *)call->params)->transpose ? 3 : 2;
    append_axis(view, shape.dims[rows], strides[rows]);
    append_axis(view, shape.dims[5 - rows], strides[5 - rows]);
    return NULL;
}

typedef status *arrangement(const struct op_call *call, struct tensor *view);

struct variant {
    arrangement *arrange;
};

static status *infer_view(struct op_call *call)
{
    const struct variant *variant = call->node->op->variant;
    struct tensor view = { .dtype = call->inputs[0].dtype };

    TRY(variant->arrange(call, &view));
    call->outputs[0] = view;
    return NULL;
}

static status *lower_view(struct op_call *call)
{
    TRY(infer_view(call));
    op_view(call, 0, 0, 0);
    return NULL;
}

static status *infer_merge(struct op_call *call)
{
    const struct tensor *x = &call->inputs[0];

    TRY(expect_rank(x, "the attention result", 4, 5));

    int64_t heads = shape_product(&x->shape, 1, x->shape.rank - 2);
    int64_t length = tensor_dim_from_end(x, 2);
    int64_t size = tensor_dim_from_end(x, 1);
    struct shape shape = call->inputs[1].shape.rank == 3 ? SHAPE(x->shape.dims[0], length, heads * size)
                                                         : SHAPE(x->shape.dims[0], heads, length, size);
    op_set_output(call, 0, x->dtype, &shape);
    return NULL;
}

static status *lower_merge(struct op_call *call)
{
    struct tensor wanted = call->inputs[0];
    struct tensor *y = &call->outputs[0];

    if (y->shape.rank == 3) {
        tensor_set_order(&wanted, wanted.shape.rank == 4 ? (const int[]){ 0, 2, 1, 3 }
                                                         : (const int[]){ 0, 3, 1, 2, 4 });
    } else if (wanted.shape.rank == 5) {
        tensor_set_dense(&wanted);
    } else {
        tensor_broadcast_strides(&wanted, &y->shape, y->strides);
        op_view(call, 0, 0, 0);
        return NULL;
    }
    TRY(op_require_layout(call, 0, &wanted));
    op_view(call, 0, 0, 0);
    return NULL;
}

#define HEAD_VIEW(inputs, ...)                                                             \
    {                                                                                      \
        .min_inputs = (inputs), .max_inputs = (inputs), .shape_inputs = OP_INPUTS_FROM(1), \
        .strided_inputs = OP_ALL_INPUTS, .bf16_inputs = OP_ALL_INPUTS,                     \
        .params_bytes = sizeof(struct params), .parse = parse, __VA_ARGS__                 \
    }

static const struct op op_split =
    HEAD_VIEW(1, .variant = &(const struct variant){ split_heads }, .infer = infer_view, .lower = lower_view);
static const struct op op_group =
    HEAD_VIEW(3, .variant = &(const struct variant){ group_heads }, .infer = infer_view, .lower = lower_view);
static const struct op op_merge = HEAD_VIEW(2, .infer = infer_merge, .lower = lower_merge);

OP_ROWS({ DOMAIN_INTERNAL, "SplitHeads", 1, OPSET_MAX, &op_split },
        { DOMAIN_INTERNAL, "GroupHeads", 1, OPSET_MAX, &op_group },
        { DOMAIN_INTERNAL, "MergeHeads", 1, OPSET_MAX, &op_merge });
