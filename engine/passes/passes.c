#include "engine/passes/passes.h"

#include "engine/ir/assemble.h"
#include "engine/passes/fold_constants.h"
#include "engine/passes/settle.h"
#include "mem/deferred.h"

struct pass {
    const char *name;
    status *(*run)(struct graph *graph, const struct op_env *env); /* NULL for constant folding. */
    bool required;                                                 /* It runs without optimisation too. */
    bool dequantizes;
    bool skips_subgraphs;
};

/* clang-format off */
#define PASS(name) { #name, pass_##name, false }
#define REQUIRED_PASS(name) { #name, pass_##name, true }
#define FOLD_CONSTANTS(...) { .name = "fold_constants", __VA_ARGS__ }

static const struct pass passes[] = {
    /* Clean-up. Quantised weights stay as they are. */
    REQUIRED_PASS(drop_identity),
    FOLD_CONSTANTS(),
    PASS(drop_identity),
    { "hold_caches", pass_hold_caches, .skips_subgraphs = true },
    PASS(merge_twins),

    /* Operators that exporters spell out. */
    PASS(fuse_gated),
    PASS(fuse_layer_norm),
    PASS(fuse_rms_norm),

    /* Quantised convolutions. */
    PASS(quantize_conv),

    /* Quantised dense layers. */
    PASS(fuse_quantized_dense),

    /* The quantised weights that no fusion wanted. */
    FOLD_CONSTANTS(.dequantizes = true),

    /* Attention and dense layers. */
    PASS(fuse_attention),
    PASS(fuse_dense),
    PASS(merge_dense),
    PASS(fuse_dense_add),

    /* Convolutions. */
    PASS(fuse_quantized_add),
    PASS(fold_into_conv),
    PASS(split_conv_transpose),
    PASS(widen_conv_groups),
    PASS(fuse_conv),
    PASS(fuse_bottleneck),

    /* Element-wise chains. */
    PASS(tabulate_bytes),
    FOLD_CONSTANTS(.dequantizes = true),
    PASS(fuse_elementwise),

    /* What only the planner would compute. */
    PASS(fold_reshape_targets),
};
/* clang-format on */

status *passes_check_cancel(const atomic_bool *cancel)
{
    TRY(deferral_check());
    return cancel && atomic_load(cancel) ? status_new(STATUS_CANCELLED, "the load was cancelled") : NULL;
}

static status *run_pass(const struct pass *pass, struct graph *graph, const struct op_env *env,
                        struct fold_allowance *allowance)
{
    status *failure =
        pass->run ? pass->run(graph, env) : fold_constants(graph, env, pass->dequantizes, allowance);

    if (!failure)
        failure = settle_graph(graph);
    if (failure && status_code(failure) == STATUS_INTERNAL)
        return status_context(failure, "pass %s", pass->name);
    return failure;
}

static status *run_all(struct graph *graph, bool is_subgraph, const struct op_env *env,
                       struct fold_allowance *allowance)
{
    TRY(settle_graph(graph));
    for (size_t index = 0; index < ARRAY_COUNT(passes); index++) {
        TRY(passes_check_cancel(allowance->cancel));
        if ((env->optimize || passes[index].required) && !(is_subgraph && passes[index].skips_subgraphs))
            TRY(run_pass(&passes[index], graph, env, allowance));
    }
    GRAPH_FOR_EACH_NODE(node, graph) {
        for (size_t index = 0; index < node->subgraph_count; index++)
            TRY(node_context(run_all(node->subgraphs[index], true, env, allowance), node));
    }
    return NULL;
}

status *passes_run(struct graph *graph, const struct op_env *env, const atomic_bool *cancel)
{
    struct fold_allowance allowance = fold_allowance_new(cancel);

    return run_all(graph, false, env, &allowance);
}
