/* A GroupQueryAttention between a past that only it reads and a present that only the caller reads becomes a
 * CachedAttention. By now it is the formula of group_query.c. Only for the model's own graph. */
#include "engine/ops/attention/cached.h"
#include "engine/ops/formula.h"
#include "engine/passes/passes.h"

struct layer {
    struct node *window; /* WindowBias */
    struct node *scale;  /* AttentionScale */
    struct node *appends[2];
    struct node *merge;
    int64_t ports[4];
};

static struct node *source(const struct node *node, size_t input, const char *kind)
{
    return value_producer(node_input(node, input), kind);
}

static int64_t find_value(struct value *const *values, size_t count, const struct value *value)
{
    for (size_t index = 0; index < count; index++) {
        if (values[index] == value)
            return (int64_t)index;
    }
    return -1;
}

/* The declaration of an input that is always a plain tensor; else NULL. */
static const struct port *plain_input(const struct graph *graph, const struct value *value)
{
    int64_t index = find_value(graph->inputs, graph->input_count, value);
    const struct port *port = index < 0 ? NULL : graph->declared_inputs[index];

    return port && port_is_plain(port) && !port_may_be_omitted(port) ? port : NULL;
}

/* `formula_uses` of the present are the formula's own. */
static bool match_ports(const struct node *append, size_t formula_uses, int64_t *out_ports)
{
    const struct graph *graph = append->graph;
    const struct value *past = node_input(append, 3);
    const struct value *present = append->outputs[0];
    const struct port *port = plain_input(graph, past);

    if (!port || port->dtype != DTYPE_F32 || value_sole_consumer(past) != append ||
        present->output_uses != 1 || present->node_uses != formula_uses)
        return false;
    out_ports[0] = find_value(graph->inputs, graph->input_count, past);
    out_ports[1] = find_value(graph->outputs, graph->output_count, present);
    port = graph->declared_outputs[out_ports[1]];
    return port_is_plain(port) && (!port->dtype || port->dtype == DTYPE_F32);
}

static bool match_layer(struct node *merge, struct layer *out_layer)
{
    struct node *weighing = node_is(merge, "MergeHeads") ? source(merge, 0, "MatMul") : NULL;
    struct node *add = source(source(source(weighing, 0, "ZeroMaskedRows"), 0, "Softmax"), 0, "Add");
    struct layer layer = {
        .window = source(source(add, 1, "GroupHeads"), 0, "WindowBias"),
        .scale = source(source(add, 0, "Mul"), 1, "AttentionScale"),
        .appends[1] = source(source(weighing, 1, "GroupHeads"), 0, "CacheAppend"),
        .merge = merge,
    };

    layer.appends[0] = source(layer.window, 1, "CacheAppend");
    /* The keys give their shape to four GroupHeads and to the bias, and their content to one of the four. */
    if (!layer.scale || !layer.appends[0] || !layer.appends[1] ||
        !match_ports(layer.appends[0], 6, layer.ports) || !match_ports(layer.appends[1], 1, layer.ports + 2))
        return false;
    *out_layer = layer;
    return true;
}

static struct value *total_length(const struct layer *layer)
{
    return layer->appends[0]->inputs[2];
}

static status *replace_layer(const struct layer *layer, int64_t index, struct value *positions)
{
    struct builder builder = builder_at(layer->merge);
    struct value *result =
        BUILD(&builder, "CachedAttention", layer->window->inputs[0], layer->appends[0]->inputs[0],
              layer->appends[1]->inputs[0], positions, layer->window->inputs[3], total_length(layer));
    SCOPED(constant_unref) struct constant *empty = NULL;

    build_set_int(&builder, "layer", index);
    build_set_int(&builder, "window", node_int(layer->window, "window", -1));
    build_set_float(&builder, "scale", node_float(layer->scale, "scale", 0));
    build_set_ints(&builder, "ports", (struct ints){ layer->ports, ARRAY_COUNT(layer->ports) });
    TRY(builder_finish(&builder));
    TRY(node_set_input(layer->merge, 0, result));
    if (layer->window->inputs[2] != positions)
        graph_replace_uses(layer->merge->graph, layer->window->inputs[2], positions);

    /* The plan still delivers something for each output, which the run ignores. */
    TRY(constant_new(DTYPE_F32, &SHAPE(0), &empty));
    struct value *nothing = build_constant(&builder, empty);
    TRY(builder_finish(&builder));
    for (size_t side = 0; side < 2; side++)
        graph_replace_uses(layer->merge->graph, layer->appends[side]->outputs[0], nothing);
    return NULL;
}

static bool is_number(const struct value *value, double wanted)
{
    double number;

    return value_scalar(value, &number) && number == wanted && value->constant->view.shape.rank <= 1;
}

static struct node *behind_cast(const struct value *value, const char *kind)
{
    struct node *cast = value_producer(value, "Cast");

    return cast && node_int(cast, "to", 0) == DTYPE_I32 ? source(cast, 0, kind) : NULL;
}

/* seqlens_k = sum(mask, 1) - 1 and total_sequence_length = shape(mask)[1], as exporters write them. */
static struct value *match_mask(const struct graph *graph, const struct value *last,
                                const struct value *total)
{
    struct node *subtract = behind_cast(last, "Sub");
    struct node *sum = source(subtract, 0, "ReduceSum");
    struct node *gather = behind_cast(total, "Gather");
    struct node *shape = source(gather, 0, "Shape");
    const struct port *port = sum && shape ? plain_input(graph, sum->inputs[0]) : NULL;

    if (!port || !port->has_shape || port->shape.rank != 2 ||
        (port->dtype != DTYPE_I64 && port->dtype != DTYPE_I32))
        return NULL;
    return shape->inputs[0] == sum->inputs[0] && shape->attribute_count == 0 &&
                   is_number(node_input(sum, 1), 1) && is_number(subtract->inputs[1], 1) &&
                   is_number(gather->inputs[1], 1)
               ? sum->inputs[0]
               : NULL;
}

/* Only the caches' own operators read the results, which may have lost an axis of size 1. */
static status *measure_mask_first(struct graph *graph, struct value *last, struct value *total)
{
    struct value *mask = match_mask(graph, last, total);
    struct builder builder = builder_at(LIST_FIRST(&graph->nodes, struct node, link));

    if (!mask)
        return NULL;
    build_node(&builder, "MaskLengths", VALUES(mask), 2);
    TRY(builder_finish(&builder));
    GRAPH_FOR_EACH_NODE(node, graph) {
        if (!node_is(node, "CachedAttention") && !node_is(node, "CachePositions") &&
            !node_is(node, "RotaryPositions"))
            continue;
        for (size_t input = 0; input < node->input_count; input++) {
            if (node->inputs[input] == last || node->inputs[input] == total)
                TRY(node_set_input(node, input, builder.last->outputs[node->inputs[input] == total]));
        }
    }
    return NULL;
}

status *pass_hold_caches(struct graph *graph, const struct op_env *env)
{
    struct layer first = { 0 };
    int64_t count = 0;

    GRAPH_FOR_EACH_NODE(node, graph) {
        struct layer layer;

        if (!match_layer(node, &layer))
            continue;
        if (count == 0)
            first = layer;
        if (layer.window->inputs[3] == first.window->inputs[3] &&
            total_length(&layer) == total_length(&first))
            TRY(replace_layer(&layer, count++, first.window->inputs[2]));
    }
    return count ? measure_mask_first(graph, first.window->inputs[3], total_length(&first)) : NULL;
}
