/* Merges the thin groups of a convolution, as in ResNeXt, until the outputs of each fill a vector. The
 * weights between channels of different groups are fillers, and take lanes that would otherwise be idle. */
#include "engine/kernels/gemm/panel.h"
#include "engine/passes/conv_match.h"
#include "engine/passes/passes.h"

/* How many groups become one. */
static int64_t match(const struct node *conv)
{
    const struct conv_layer *layer = conv->params;
    const struct shape *shape = &node_constant(conv, CONV_WEIGHTS)->view.shape;
    int64_t lanes = isa_in_use == ISA_AVX512 ? 16 : 8;
    int64_t columns = shape->dims[0] / layer->groups;
    bool depthwise = columns == 1 && shape->dims[1] == 1;

    if (shape->dims[0] % layer->groups != 0 || depthwise || value_use_count(conv->inputs[CONV_WEIGHTS]) > 1)
        return 1;
    int64_t factor = MAX(lanes / columns, 1);

    while (layer->groups % factor != 0)
        factor--;
    return factor;
}

static status *widen(struct node *conv, int64_t factor)
{
    const struct conv_layer *layer = conv->params;
    const struct constant *old = node_constant(conv, CONV_WEIGHTS);
    struct shape shape = old->view.shape;
    int64_t columns = shape.dims[0] / layer->groups;
    int64_t run = shape_product(&shape, 1, shape.rank);
    SCOPED(constant_unref) struct constant *wide = NULL;

    shape.dims[1] *= factor;
    TRY(constant_new(DTYPE_F32, &shape, &wide));
    wide->has_fillers = true;

    const float *from = constant_data(old);
    float *to = constant_data(wide);
    for (int64_t out = 0; out < shape.dims[0]; out++)
        for (int64_t group = 0; group < factor; group++)
            for (int64_t index = 0; index < run; index++)
                *to++ = group == out / columns % factor ? panel_true_weight(*from++) : PANEL_FILLER;
    TRY(conv_set_constant(conv, CONV_WEIGHTS, wide));
    graph_release_constants(conv->graph);
    return node_set_int(conv, "group", layer->groups / factor);
}

status *pass_widen_conv_groups(struct graph *graph, const struct op_env *env)
{
    if (!method_skips_fillers(env))
        return NULL;
    GRAPH_FOR_EACH_NODE(node, graph) {
        int64_t factor = node_is(node, "Conv") && conv_is_plain(node) ? match(node) : 1;

        if (factor > 1)
            TRY(widen(node, factor));
    }
    return NULL;
}
