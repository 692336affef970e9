/* The views that Einsum and Gemm expand to. Unlike Transpose and Reshape, they need not know the rank. */
#include "engine/ir/op.h"
#include "engine/ops/product/subscripts.h"

#include <inttypes.h>
#include <string.h>

struct relabeling {
    const char *from;
    const char *to;
};

static status *parse_arrange(const struct node *node, void *params)
{
    *(struct relabeling *)params =
        (struct relabeling){ node_string(node, "from", ""), node_string(node, "to", "") };
    return NULL;
}

static status *append_axis(struct tensor *view, int64_t size, int64_t stride)
{
    if (view->shape.rank == SHAPE_MAX_RANK)
        return TOO_LARGE("the equation needs more than %d axes at once", SHAPE_MAX_RANK);
    view->strides[view->shape.rank] = stride;
    view->shape.dims[view->shape.rank++] = size;
    return NULL;
}

/* A label on several axes takes their diagonal. */
static status *append_labeled(struct tensor *view, const struct tensor *x, const char *labels, char label)
{
    int64_t size = -1;
    int64_t stride = 0;

    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (labels[axis] != label)
            continue;
        REQUIRE(size < 0 || size == x->shape.dims[axis],
                "label %c is on axes of sizes %" PRId64 " and %" PRId64, label, size, x->shape.dims[axis]);
        size = x->shape.dims[axis];
        stride += x->strides[axis];
    }
    return append_axis(view, size, stride);
}

static status *infer_arrange(struct op_call *call)
{
    const struct relabeling *relabeling = call->params;
    const struct tensor *x = &call->inputs[0];
    const char *ellipsis = strchr(relabeling->from, SUBSCRIPT_ELLIPSIS);
    int named = (int)strlen(relabeling->from) - (ellipsis != NULL);
    int unnamed = x->shape.rank - named;
    int first_unnamed = ellipsis ? (int)(ellipsis - relabeling->from) : named;
    struct tensor view = { .dtype = x->dtype };
    char labels[SHAPE_MAX_RANK] = { 0 };

    REQUIRE(ellipsis ? unnamed >= 0 : unnamed == 0, "an operand of shape %s has %d labels",
            shape_text(&x->shape).text, named);
    REQUIRE(unnamed == 0 || strchr(relabeling->to, SUBSCRIPT_ELLIPSIS),
            "the output lacks the inputs' ellipsis");
    memcpy(labels, relabeling->from, (size_t)first_unnamed);
    if (ellipsis)
        memcpy(labels + first_unnamed + unnamed, ellipsis + 1, (size_t)(named - first_unnamed));
    for (const char *label = relabeling->to; *label; label++) {
        if (*label == SUBSCRIPT_ELLIPSIS) {
            for (int axis = first_unnamed; axis < first_unnamed + unnamed; axis++)
                TRY(append_axis(&view, x->shape.dims[axis], x->strides[axis]));
        } else {
            TRY(*label == SUBSCRIPT_UNIT ? append_axis(&view, 1, 1)
                                         : append_labeled(&view, x, labels, *label));
        }
    }
    call->outputs[0] = view;
    return NULL;
}

static status *lower_arrange(struct op_call *call)
{
    TRY(infer_arrange(call));
    op_view(call, 0, 0, 0);
    return NULL;
}

static int merged_axes(const struct op_call *call)
{
    return (int)node_int(call->node, "count", 1);
}

/* A second input is the other factor, whose last axes must be the same. */
static status *infer_merge(struct op_call *call)
{
    const struct tensor *x = &call->inputs[0];
    const struct tensor *other = op_input(call, 1);
    struct shape shape = x->shape;

    for (int from_end = 1; other && from_end <= merged_axes(call); from_end++)
        REQUIRE(tensor_dim_from_end(x, from_end) == tensor_dim_from_end(other, from_end),
                "a label is on axes of sizes %" PRId64 " and %" PRId64, tensor_dim_from_end(x, from_end),
                tensor_dim_from_end(other, from_end));
    shape.rank -= merged_axes(call) - 1;
    shape.dims[shape.rank - 1] = shape_product(&x->shape, shape.rank - 1, x->shape.rank);
    op_set_output(call, 0, x->dtype, &shape);
    return NULL;
}

static status *lower_merge(struct op_call *call)
{
    const struct tensor *x = &call->inputs[0];
    struct tensor *y = &call->outputs[0];
    int first = y->shape.rank - 1;

    for (int axis = first; axis < x->shape.rank - 1; axis++) {
        if (x->strides[axis] != x->strides[axis + 1] * x->shape.dims[axis + 1])
            TRY(op_require_dense(call, 0));
    }
    memcpy(y->strides, x->strides, (size_t)first * sizeof *y->strides);
    y->strides[first] = x->strides[x->shape.rank - 1];
    op_view(call, 0, 0, 0);
    return NULL;
}

/* Swaps the last two axes, and leaves a vector as it is. */
static status *infer_swap(struct op_call *call)
{
    const struct tensor *x = &call->inputs[0];
    struct tensor view = { .dtype = x->dtype };
    int rank = x->shape.rank;

    for (int axis = 0; axis < rank; axis++) {
        int source = rank < 2 || axis < rank - 2 ? axis : 2 * rank - 3 - axis;

        TRY(append_axis(&view, x->shape.dims[source], x->strides[source]));
    }
    call->outputs[0] = view;
    return NULL;
}

static status *lower_swap(struct op_call *call)
{
    TRY(infer_swap(call));
    op_view(call, 0, 0, 0);
    return NULL;
}

#define AXES_VIEW(most_inputs, ...)                       \
    (&(const struct op){ .min_inputs = 1,                 \
                         .max_inputs = (most_inputs),     \
                         .shape_inputs = OP_INPUT(1),     \
                         .strided_inputs = OP_ALL_INPUTS, \
                         .bf16_inputs = OP_ALL_INPUTS,    \
                         __VA_ARGS__ })

OP_ROWS({ DOMAIN_INTERNAL, "ArrangeAxes", 1, OPSET_MAX,
          AXES_VIEW(1, .params_bytes = sizeof(struct relabeling), .parse = parse_arrange,
                    .infer = infer_arrange, .lower = lower_arrange) },
        { DOMAIN_INTERNAL, "SwapLastAxes", 1, OPSET_MAX,
          AXES_VIEW(1, .infer = infer_swap, .lower = lower_swap) },
        { DOMAIN_INTERNAL, "MergeLastAxes", 1, OPSET_MAX,
          AXES_VIEW(2, .infer = infer_merge, .lower = lower_merge) });
