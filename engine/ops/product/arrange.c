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

static status *infer_merge(struct op_call *call)
{
    const struct tensor *x = &call->inputs[0];
    struct shape shape = x->shape;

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

/* The inputs are the last dimensions of two factors. Lists the axes, from the end, where only the second has
 * size 1. */
static status *find_collapsed(const struct op_call *call, int64_t *out_axes, int64_t *out_count)
{
    int64_t rank = tensor_count(&call->inputs[0]);

    *out_count = 0;
    for (int64_t axis = rank - 1; axis >= 0; axis--) {
        int64_t own = tensor_int(&call->inputs[0], axis);
        int64_t other = tensor_int(&call->inputs[1], axis);

        REQUIRE(own == other || own == 1 || other == 1,
                "a label is on axes of sizes %" PRId64 " and %" PRId64, own, other);
        if (own != other && other == 1)
            out_axes[(*out_count)++] = axis - rank;
    }
    return NULL;
}

static status *infer_collapsed(struct op_call *call)
{
    int64_t axes[SHAPE_MAX_RANK];
    int64_t count;

    TRY(find_collapsed(call, axes, &count));
    op_set_output(call, 0, DTYPE_I64, &SHAPE(count));
    return NULL;
}

static status *run_collapsed(const struct op_call *call, const struct op_work *work)
{
    int64_t count;

    return find_collapsed(call, call->outputs[0].data, &count);
}

static const struct op op_collapsed_axes = {
    .min_inputs = 2,
    .max_inputs = 2,
    .value_inputs = OP_ALL_INPUTS,
    .infer = infer_collapsed,
    .run = run_collapsed,
};

#define AXES_VIEW(...)                                    \
    (&(const struct op){ .min_inputs = 1,                 \
                         .max_inputs = 1,                 \
                         .strided_inputs = OP_ALL_INPUTS, \
                         .bf16_inputs = OP_ALL_INPUTS,    \
                         __VA_ARGS__ })

OP_ROWS({ DOMAIN_INTERNAL, "ArrangeAxes", 1, OPSET_MAX,
          AXES_VIEW(.params_bytes = sizeof(struct relabeling), .parse = parse_arrange, .infer = infer_arrange,
                    .lower = lower_arrange) },
        { DOMAIN_INTERNAL, "SwapLastAxes", 1, OPSET_MAX,
          AXES_VIEW(.infer = infer_swap, .lower = lower_swap) },
        { DOMAIN_INTERNAL, "MergeLastAxes", 1, OPSET_MAX,
          AXES_VIEW(.infer = infer_merge, .lower = lower_merge) },
        { DOMAIN_INTERNAL, "CollapsedAxes", 1, OPSET_MAX, &op_collapsed_axes });
