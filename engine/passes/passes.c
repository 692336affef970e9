#include "engine/passes/passes.h"

#include "engine/ir/assemble.h"
#include "engine/passes/settle.h"

struct pass {
    const char *name;
    status *(*run)(struct graph *graph, const struct op_env *env);
    bool required; /* It runs without optimisation too. */
};

/* clang-format off */
#define PASS(name) { #name, pass_##name, false }
#define REQUIRED_PASS(name) { #name, pass_##name, true }

static const struct pass passes[] = {
    /* Clean-up. Quantised weights stay as they are. */
    REQUIRED_PASS(drop_identity),

    /* Operators that exporters spell out. */

    /* Quantised convolutions. */

    /* Attention and dense layers. */

    /* The quantised weights that no fusion wanted. */

    /* Convolutions. */

    /* Element-wise chains. */
};
/* clang-format on */

status *passes_check_cancel(const atomic_bool *cancel)
{
    return cancel && atomic_load(cancel) ? status_new(STATUS_CANCELLED, "the load was cancelled") : NULL;
}

static status *run_pass(const struct pass *pass, struct graph *graph, const struct op_env *env)
{
    status *failure = pass->run(graph, env);

    if (!failure)
        failure = settle_graph(graph);
    if (failure && status_code(failure) == STATUS_INTERNAL)
        return status_context(failure, "pass %s", pass->name);
    return failure;
}

status *passes_run(struct graph *graph, const struct op_env *env, const atomic_bool *cancel)
{
    TRY(settle_graph(graph));
    for (size_t index = 0; index < ARRAY_COUNT(passes); index++) {
        TRY(passes_check_cancel(cancel));
        if (env->optimize || passes[index].required)
            TRY(run_pass(&passes[index], graph, env));
    }
    GRAPH_FOR_EACH_NODE(node, graph) {
        for (size_t index = 0; index < node->subgraph_count; index++)
            TRY(node_context(passes_run(node->subgraphs[index], env, cancel), node));
    }
    return NULL;
}
