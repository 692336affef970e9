#include "engine/passes/fold_constants.h"

#include "base/clock.h"
#include "engine/ir/assemble.h"
#include "engine/ir/spelling.h"
#include "engine/kernels/copy/copy.h"
#include "engine/passes/passes.h"
#include "engine/passes/settle.h"
#include "engine/plan/fold.h"
#include "mem/deferred.h"

#include <string.h>

/* docs/developing/models.md lists these. A result may always be as large as its inputs, widened to f32. */
#define NODE_GROWTH_BYTES (16 * MIB)
#define MODEL_GROWTH_BYTES (256 * MIB)
#define MODEL_TIME_NS INT64_C(30000000000)

#define NAMED_FROM_BYTES (16 * KIB)

struct fold_allowance fold_allowance_new(const atomic_bool *cancel)
{
    return (struct fold_allowance){ MODEL_GROWTH_BYTES, MODEL_TIME_NS, cancel };
}

static bool is_foldable(const struct node *node, bool dequantize)
{
    for (size_t index = 0; index < node->input_count; index++) {
        if (node->inputs[index] && !node->inputs[index]->constant)
            return false;
    }
    if (!dequantize && strcmp(node->kind, "DequantizeLinear") == 0)
        return false;
    return node->op->infer && !node->op->prepare && !node->op->impure && node->part_count == 0;
}

/* The bytes of the constants that the node reads, if they were f32 or wider. With `only_freed`, of those
 * that nothing else in the graph reads. */
static size_t wide_input_bytes(const struct node *node, bool only_freed)
{
    size_t bytes = 0;

    for (size_t index = 0; index < node->input_count; index++) {
        const struct value *input = node->inputs[index];

        if (!input || (only_freed && value_use_count(input) + input->part_uses > 1))
            continue;

        const struct view *view = &input->constant->view;

        bytes += MAX(view_bytes(view), shape_bytes(&view->shape, DTYPE_F32));
    }
    return bytes;
}

/* Hashing a reshaped or transposed weight would take longer than making it. */
static void name_result(struct constant *result, const struct node *node, size_t output,
                        const struct op_env *env)
{
    struct constant *input = node_constant(node, 0);
    SCOPED_FINI(text_fini) struct text recipe = { 0 };

    if (view_bytes(&result->view) < NAMED_FROM_BYTES)
        return;
    if (input && input->view.buffer == result->view.buffer &&
        input->view.offset_bytes == result->view.offset_bytes &&
        view_bytes(&input->view) == view_bytes(&result->view)) {
        memcpy(result->digest, constant_digest(input), DIGEST_BYTES);
        result->has_digest = true;
    } else if (node_spell(node, &recipe)) {
        text_printf(&recipe, "output %zu in precision %d", output, (int)env->precision);
        if (!recipe.failed)
            constant_name_after(result, recipe.data, recipe.length);
    }
}

static status *replace_outputs(struct node *node, const struct op_env *env, const struct view *results)
{
    for (size_t index = 0; index < node->output_count; index++) {
        SCOPED(constant_unref) struct constant *constant = NULL;
        struct value *output = node->outputs[index];
        struct value *value;

        if (!value_is_read(output))
            continue;
        TRY(constant_new_from_view(&results[index], &constant));
        name_result(constant, node, index, env);
        TRY(graph_add_constant(node->graph, output->name, constant, &value));
        graph_replace_uses(node->graph, output, value);
    }
    graph_remove_node(node);
    graph_release_constants(node->graph);
    return NULL;
}

static size_t new_bytes(const struct node *node, const struct view *results)
{
    const struct constant *first = node_constant(node, 0);
    size_t bytes = 0;

    for (size_t index = 0; index < node->output_count; index++) {
        if (results[index].buffer && !(first && results[index].buffer == first->view.buffer))
            bytes += view_bytes(&results[index]);
    }
    return bytes;
}

static bool transposes_weights(const struct node *node)
{
    if (!node_is(node, "SwapLastAxes") && !node_is(node, "Transpose"))
        return false;

    const struct view *matrix = &node_constant(node, 0)->view;
    struct ints order = node_ints(node, "perm");
    return value_use_count(node->inputs[0]) == 1 && matrix->dtype == DTYPE_F32 && matrix->shape.rank == 2 &&
           view_bytes(matrix) >= NAMED_FROM_BYTES &&
           (!node_attribute(node, "perm") ||
            (order.count == 2 && order.items[0] == 1 && order.items[1] == 0));
}

static status *fill_transposed(void *context, void *destination, size_t bytes)
{
    const struct view *matrix = context;
    struct tensor to =
        tensor_dense(DTYPE_F32, &SHAPE(matrix->shape.dims[1], matrix->shape.dims[0]), destination);
    struct tensor from = tensor_dense(DTYPE_F32, &to.shape, view_data(matrix));

    from.strides[0] = 1;
    from.strides[1] = matrix->shape.dims[1];
    tensor_copy(&to, &from);
    return NULL;
}

static void release_matrix(void *view)
{
    view_fini(view);
}

/* As a Gemm's weights are. They may be packed already, and then they need not all be in memory at once. */
static status *defer_transposition(struct node *node, const struct op_env *env)
{
    static const struct filler filler = { fill_transposed, release_matrix };
    struct view matrix = view_clone(&node_constant(node, 0)->view);
    SCOPED_FINI(view_fini)
    struct view result = { .dtype = DTYPE_F32, .shape = SHAPE(matrix.shape.dims[1], matrix.shape.dims[0]) };

    TRY(buffer_new_deferred(view_bytes(&result), &filler, &matrix, sizeof matrix, &result.buffer));
    return replace_outputs(node, env, &result);
}

/* A node that fails stays too, since it may lie in a branch that no request takes. */
static status *try_folding(struct node *node, const struct op_env *env, struct fold_allowance *allowance)
{
    SCOPED(free) struct view *results = calloc(node->output_count + 1, sizeof *results);
    size_t freed_bytes = wide_input_bytes(node, true);
    size_t limit_bytes = wide_input_bytes(node, false) + NODE_GROWTH_BYTES;
    int64_t start_ns = clock_now_ns();

    TRY_ALLOC(results);

    status *outcome = fold_node(node, env, MIN(limit_bytes, freed_bytes + allowance->growth_bytes), results);

    allowance->time_ns -= clock_now_ns() - start_ns;
    if (!outcome) {
        size_t bytes = new_bytes(node, results);

        allowance->growth_bytes -= MIN(allowance->growth_bytes, bytes - MIN(bytes, freed_bytes));
        outcome = replace_outputs(node, env, results);
    } else if (status_code(outcome) != STATUS_OVERLOADED) {
        status_free(TAKE(outcome));
    }
    for (size_t index = 0; index < node->output_count; index++)
        view_fini(&results[index]);
    return outcome;
}

static status *sink_constant_captures(struct node *node)
{
    for (size_t from_end = 1; from_end <= node->capture_count; from_end++) {
        const struct value *capture = node->inputs[node->input_count - from_end];

        if (!capture || !capture->constant)
            continue;
        for (size_t index = 0; index < node->subgraph_count; index++) {
            struct graph *subgraph = node->subgraphs[index];
            struct value *inner;

            TRY(graph_add_constant(subgraph, capture->name, capture->constant, &inner));
            graph_replace_uses(subgraph, subgraph->inputs[subgraph->input_count - from_end], inner);
        }
        TRY(node_set_input(node, node->input_count - from_end, NULL));
    }
    return NULL;
}

static const struct attribute *certain_branch(const struct node *node)
{
    const struct constant *condition = node_is(node, "If") ? node_constant(node, 0) : NULL;
    double truth = 0;

    if (!condition || condition->view.dtype != DTYPE_BOOL || !value_scalar(node->inputs[0], &truth))
        return NULL;
    return node_attribute(node, truth != 0 ? "then_branch" : "else_branch");
}

status *fold_constants(struct graph *graph, const struct op_env *env, bool dequantize,
                       struct fold_allowance *allowance)
{
    struct node *node = LIST_FIRST(&graph->nodes, struct node, link);

    while (node && allowance->time_ns > 0) {
        struct node *next = LIST_NEXT(&graph->nodes, node, link);
        const struct attribute *branch = certain_branch(node);
        struct list *previous = node->link.previous;

        TRY(passes_check_cancel(allowance->cancel));
        if (branch) {
            /* The nodes of the branch stand where the If stood, and are looked at next. */
            TRY(graph_inline_subgraph(node, branch->subgraph));
            TRY(settle_range(graph, list_entry_at(&graph->nodes, previous->next, offsetof(struct node, link)),
                             next));
            next = list_entry_at(&graph->nodes, previous->next, offsetof(struct node, link));
        } else if (is_foldable(node, dequantize) && transposes_weights(node)) {
            TRY(defer_transposition(node, env));
        } else if (is_foldable(node, dequantize)) {
            TRY(node_context(try_folding(node, env, allowance), node));
        } else {
            TRY(sink_constant_captures(node));
        }
        node = next;
    }
    return NULL;
}
