/* From the file's structures to a graph. Each scope first declares the outputs of all its nodes and then
 * adds the nodes, so their order in the file does not matter: the graph is sorted at the end. */
#include "engine/ir/assemble.h"
#include "engine/onnx/constant_node.h"
#include "engine/onnx/edge.h"
#include "engine/onnx/half.h"
#include "engine/onnx/limits.h"

static status *lower_nodes(struct scope *scope, const struct onnx_nodes *nodes);

static const char *name_of(const struct scope *scope, const struct onnx_node *node)
{
    if (node->name)
        return node->name->text;
    if (scope->root->call_name)
        return scope->root->call_name;
    for (size_t index = 0; index < node->outputs.count; index++) {
        if (node->outputs.items[index])
            return node->outputs.items[index]->text;
    }
    return node->callee.kind->text;
}

static status *define_constant(struct scope *scope, struct onnx_name *name, struct constant *constant)
{
    struct value *value;

    TRY(graph_add_constant(scope->graph, name->text, constant, &value));
    return scope_define(scope, name, value);
}

static status *declare_outputs(struct scope *scope, const struct onnx_node *node)
{
    TRY(lowering_count(scope->lowering, 1,
                       node->inputs.count + node->outputs.count + node->attributes.count));
    if (node->is_constant) {
        SCOPED(constant_unref) struct constant *constant = NULL;

        TRY(onnx_constant_of_node(scope, node, &constant));
        return define_constant(scope, node->outputs.items[0], constant);
    }
    for (size_t index = 0; index < node->outputs.count; index++) {
        struct onnx_name *name = node->outputs.items[index];
        struct value *value;

        if (name) {
            TRY(graph_add_value(scope->graph, name->text, &value));
            TRY(scope_define(scope, name, value));
        }
    }
    return NULL;
}

static status *new_values(size_t count, struct value ***out_values)
{
    TRY_ALLOC(*out_values = calloc(count + 1, sizeof(struct value *)));
    return NULL;
}

/* ---- Graphs ---- */

/* Of two initializers with one name the later counts, as in ONNX Runtime. One that is an input's default
 * finds its name taken. */
static status *define_initializers(struct scope *scope, const struct onnx_graph *source)
{
    TRY(lowering_count(scope->lowering, 0, source->initializers.count));
    for (size_t index = source->initializers.count; index-- > 0;) {
        struct onnx_tensor *tensor = source->initializers.items[index];
        struct constant *constant;

        if (scope_defines(scope, tensor->name))
            continue;
        TRY(onnx_tensor_constant(tensor, &constant));
        TRY(define_constant(scope, tensor->name, constant));
    }
    return NULL;
}

static status *define_inputs(struct scope *scope, const struct onnx_ports *ports)
{
    SCOPED(free) struct value **inputs = NULL;

    TRY(new_values(ports->count, &inputs));
    for (size_t index = 0; index < ports->count; index++) {
        const struct onnx_port *port = &ports->items[index];
        struct value *fallback = NULL;
        struct constant *constant;
        struct value *value;

        TRY(graph_add_value(scope->graph, port->port.name, &value));
        inputs[index] = value;
        if (port->initializer && !port->is_unused) {
            TRY(onnx_tensor_constant(port->initializer, &constant));
            TRY(graph_add_constant(scope->graph, port->port.name, constant, &fallback));
        }
        if (!scope->parent && !(port->is_unused && port->port.has_default))
            TRY(edge_enter(scope->graph, index, fallback, &value));
        TRY(scope_define(scope, port->name, value));
    }
    return graph_set_inputs(scope->graph, inputs, ports->count);
}

static status *find_outputs(struct scope *scope, const struct onnx_ports *ports)
{
    struct graph *graph = scope->graph;
    SCOPED(free) struct value **outputs = NULL;

    TRY(lowering_count(scope->lowering, 0, ports->count));
    TRY(new_values(ports->count, &outputs));
    for (size_t index = 0; index < ports->count; index++) {
        const struct onnx_port *port = &ports->items[index];

        TRY_CONTEXT(scope_find(scope, port->name, &outputs[index]), "output");
        REQUIRE(outputs[index], "output \"%s\" is an omitted input", port->port.name);
        if (!scope->parent)
            TRY(edge_leave(graph, index, &outputs[index]));
    }
    return graph_set_outputs(graph, outputs, ports->count);
}

static status *list_declared(struct graph *graph, const struct onnx_ports *ports,
                             const struct port *const **out_declared)
{
    const struct port **declared;

    TRY_ALLOC(declared = ARENA_NEW(&graph->arena, const struct port *, ports->count));
    for (size_t index = 0; index < ports->count; index++)
        declared[index] = &ports->items[index].port;
    *out_declared = declared;
    return NULL;
}

static status *lower_graph(struct scope *scope, const struct onnx_graph *source)
{
    scope->graph->name = source->name;
    TRY(list_declared(scope->graph, &source->inputs, &scope->graph->declared_inputs));
    TRY(list_declared(scope->graph, &source->outputs, &scope->graph->declared_outputs));
    TRY(define_inputs(scope, &source->inputs));
    TRY(define_initializers(scope, source));
    TRY(lower_nodes(scope, &source->nodes));
    TRY(find_outputs(scope, &source->outputs));
    TRY(graph_sort(scope->graph));
    return half_expose_bits(scope->graph);
}

/* ---- Subgraphs ---- */

/* The scopes of one node's subgraphs, which last until all of its captures are known. */
struct branches {
    struct captures captures;
    struct scope *scopes;
    size_t count;
};

static void branches_fini(struct branches *branches)
{
    for (size_t index = 0; index < branches->count; index++)
        scope_fini(&branches->scopes[index]);
    free(branches->scopes);
    captures_fini(&branches->captures);
}

static status *lower_branch(struct scope *outer, struct branches *branches, struct node *node,
                            const struct onnx_graph *source, bool is_argument)
{
    struct scope *scope = &branches->scopes[branches->count++];

    *scope = scope_inside(outer);
    scope->captures = &branches->captures;
    /* A graph that is passed to a function must not mistake the function's names for its caller's. */
    if (is_argument)
        scope->root = scope;
    if (++scope->graph_depth > ONNX_MAX_GRAPH_DEPTH)
        return TOO_LARGE("subgraphs are nested deeper than the limit of %d", ONNX_MAX_GRAPH_DEPTH);
    TRY(lowering_count(scope->lowering, 1, 0));
    TRY(graph_new(&scope->graph));
    node->subgraphs[node->subgraph_count++] = scope->graph;
    TRY(lower_graph(scope, source));
    scope_hide(scope);
    return NULL;
}

static status *append_captured_inputs(struct scope *scope)
{
    const struct captures *captures = scope->captures;
    struct graph *graph = scope->graph;
    SCOPED(free) struct value **inputs = NULL;

    TRY(new_values(graph->input_count + captures->count, &inputs));
    for (size_t index = 0; index < graph->input_count; index++)
        inputs[index] = graph->inputs[index];
    for (size_t index = 0; index < captures->count; index++)
        TRY(scope_import(scope, captures->values[index], &inputs[graph->input_count + index]));
    return graph_set_inputs(graph, inputs, graph->input_count + captures->count);
}

static status *pass_captures(struct branches *branches, struct node *node)
{
    for (size_t index = 0; index < branches->count; index++)
        TRY(append_captured_inputs(&branches->scopes[index]));
    for (size_t index = 0; index < branches->captures.count; index++)
        TRY(node_set_input(node, node->input_count, branches->captures.values[index]));
    node->capture_count = branches->captures.count;
    return NULL;
}

/* ---- Nodes ---- */

static status *lower_attributes(struct scope *scope, const struct onnx_node *origin, struct node *node)
{
    const struct onnx_attributes *sources = &origin->attributes;
    struct arena *arena = &scope->graph->arena;
    SCOPED_FINI(branches_fini) struct branches branches = { 0 };

    TRY_ALLOC(node->attributes = ARENA_NEW(arena, struct attribute, sources->count));
    for (size_t index = 0; index < sources->count; index++) {
        const struct onnx_attribute *source = scope_attribute(scope, &sources->items[index]);

        if (!source)
            continue;

        struct attribute *attribute = &node->attributes[node->attribute_count++];

        *attribute = source->value;
        attribute->name = sources->items[index].name->text;
        /* The survey cannot see a value that comes from the caller of a function. */
        if (!op_row_knows_attribute(origin->row, origin->opset, attribute->name, attribute))
            return UNSUPPORTED("this value of attribute \"%s\" is not supported", attribute->name);
        if (attribute->kind == ATTRIBUTE_TENSOR) {
            TRY(onnx_tensor_constant(source->tensor, &attribute->tensor));
            TRY(graph_hold_constant(scope->graph, attribute->tensor));
        } else if (attribute->kind == ATTRIBUTE_GRAPH) {
            if (!branches.scopes) {
                TRY_ALLOC(branches.scopes = calloc(sources->count, sizeof *branches.scopes));
                TRY_ALLOC(node->subgraphs = ARENA_NEW(arena, struct graph *, sources->count));
            }
            attribute->subgraph = node->subgraph_count;
            TRY(lower_branch(scope, &branches, node, source->graph, source != &sources->items[index]));
        }
    }
    return pass_captures(&branches, node);
}

static status *find_values(struct scope *scope, const struct onnx_names *names, struct value ***out_values)
{
    TRY(new_values(names->count, out_values));
    for (size_t index = 0; index < names->count; index++)
        TRY_CONTEXT(scope_find(scope, names->items[index], &(*out_values)[index]), "input");
    return NULL;
}

static void attach_output(struct node *node, size_t index, struct value *value)
{
    node->outputs[index] = value;
    if (value)
        value->producer = node;
}

static status *lower_operator(struct scope *scope, const struct onnx_node *source)
{
    SCOPED(free) struct value **inputs = NULL;
    struct node *node;

    TRY(find_values(scope, &source->inputs, &inputs));

    struct node_outline outline = {
        source->row, source->opset,        name_of(scope, source),
        inputs,      source->inputs.count, source->outputs.count,
    };

    /* Exporters pad both lists with empty names. */
    while (outline.input_count > source->row->op->max_inputs && !inputs[outline.input_count - 1])
        outline.input_count--;
    while (outline.output_count > MAX(source->row->op->max_outputs, 1) &&
           !source->outputs.items[outline.output_count - 1])
        outline.output_count--;
    TRY(graph_add_node(scope->graph, NULL, &outline, &node));
    for (size_t index = 0; index < node->output_count; index++) {
        struct value *output;

        TRY(scope_find(scope, source->outputs.items[index], &output));
        attach_output(node, index, output);
    }
    TRY(lower_attributes(scope, source, node));
    return half_widen_node(node, !scope->lowering->is_half_model);
}

/* ---- Functions ---- */

static status *bind_arguments(struct scope *caller, struct scope *scope)
{
    const struct onnx_node *call = scope->call;
    const struct onnx_names *parameters = &call->function->inputs;
    SCOPED(free) struct value **inputs = NULL;

    REQUIRE(call->inputs.count <= parameters->count, "it has %zu inputs, expected at most %zu",
            call->inputs.count, parameters->count);
    TRY(lowering_count(scope->lowering, 0, parameters->count));
    TRY(find_values(caller, &call->inputs, &inputs));
    for (size_t index = 0; index < parameters->count; index++) {
        if (parameters->items[index])
            TRY(scope_define(scope, parameters->items[index],
                             index < call->inputs.count ? inputs[index] : NULL));
    }
    TRY_ALLOC(scope->arguments =
                  ARENA_NEW(&scope->arena, const struct onnx_attribute *, call->attributes.count));
    for (size_t index = 0; index < call->attributes.count; index++)
        scope->arguments[index] = scope_attribute(caller, &call->attributes.items[index]);
    return NULL;
}

/* The caller's values exist already, so an Identity joins each to its result. */
static status *return_result(struct scope *scope, struct onnx_name *result_name, struct value *output)
{
    struct value *result;
    struct node_outline outline = {
        op_table_find("", "Identity", OPSET_MAX), OPSET_MAX, scope->call_name, &result, 1, 1,
    };
    struct node *identity;

    TRY_CONTEXT(scope_find(scope, result_name, &result), "output");
    REQUIRE(result, "the function gives no value for \"%s\"", output->name);
    TRY(graph_add_node(scope->graph, NULL, &outline, &identity));
    attach_output(identity, 0, output);
    return NULL;
}

static status *lower_call(struct scope *caller, const struct onnx_node *call)
{
    const struct onnx_function *function = call->function;
    SCOPED_FINI(scope_fini) struct scope scope = scope_inside(caller);
    SCOPED(free) struct value **outputs = NULL;

    scope.root = &scope;
    scope.call = call;
    scope.call_name = name_of(caller, call);
    if (++scope.function_depth > ONNX_MAX_FUNCTION_DEPTH)
        return TOO_LARGE("functions call each other deeper than the limit of %d", ONNX_MAX_FUNCTION_DEPTH);
    REQUIRE(call->outputs.count <= function->outputs.count, "it has %zu outputs, expected at most %zu",
            call->outputs.count, function->outputs.count);
    TRY(find_values(caller, &call->outputs, &outputs));
    TRY(bind_arguments(caller, &scope));
    TRY(lower_nodes(&scope, &function->nodes));
    for (size_t index = 0; index < call->outputs.count; index++) {
        if (outputs[index])
            TRY(return_result(&scope, function->outputs.items[index], outputs[index]));
    }
    return NULL;
}

/* ---- The whole ---- */

/* A limit is the whole model's, and a long trail of nodes would only bury its message. */
static status *blame(status *failure, const struct scope *scope, const struct onnx_node *node)
{
    if (!failure || status_code(failure) == STATUS_TOO_LARGE)
        return failure;
    return status_context(failure, "node \"%s\" (%s)", name_of(scope, node), node->callee.kind->text);
}

static status *lower_nodes(struct scope *scope, const struct onnx_nodes *nodes)
{
    for (size_t index = 0; index < nodes->count; index++)
        TRY(blame(declare_outputs(scope, nodes->items[index]), scope, nodes->items[index]));
    for (size_t index = 0; index < nodes->count; index++) {
        const struct onnx_node *node = nodes->items[index];

        if (!node->is_constant)
            TRY(blame(node->function ? lower_call(scope, node) : lower_operator(scope, node), scope, node));
    }
    return NULL;
}

status *onnx_lower(struct onnx_file *file, struct graph **out_graph)
{
    struct lowering lowering = { .is_half_model = half_is_most_of(file) };
    SCOPED(graph_free) struct graph *graph = NULL;
    SCOPED_FINI(scope_fini) struct scope scope = { .lowering = &lowering, .root = &scope };

    if (lowering.is_half_model)
        TRY(half_mark_scalars(file));
    TRY(graph_new(&graph));
    scope.graph = graph;
    TRY(lower_graph(&scope, file->graph));
    *out_graph = TAKE(graph);
    return NULL;
}
