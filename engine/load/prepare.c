#include "engine/load/prepare.h"

#include "base/hash.h"
#include "base/table.h"
#include "engine/cache/weights_cache.h"
#include "engine/ir/assemble.h"
#include "engine/passes/passes.h"

#include <string.h>

/* Sharing anything smaller would save less than a model's graph takes. */
#define SHARED_FROM_BYTES (64 * KIB)

struct preparation {
    const struct op_env *env;
    const atomic_bool *cancel;
    struct table counted; /* Of constants. A subgraph has those of the graph around it. */
    size_t weight_bytes;
};

static void preparation_fini(struct preparation *preparation)
{
    table_fini(&preparation->counted);
}

/* Whether a run will read it as it is, like a table of embeddings. A fused node may point into the
 * constants of its parts, so those cannot move. */
static bool stays_unpacked(const struct value *value)
{
    if (value->part_uses > 0)
        return false;
    LIST_FOR_EACH(const struct use, use, &value->uses, link) {
        if (!use->node->op->prepare)
            return true;
    }
    return false;
}

static status *share_constant(struct weights_cache *cache, struct constant *constant)
{
    struct {
        char tag[8];
        uint8_t digest[DIGEST_BYTES];
    } key = { .tag = "plain" };
    struct view *view = &constant->view;
    struct buffer *shared;

    /* Only a buffer that is all the constant's own can be given away. */
    if (view_bytes(view) < SHARED_FROM_BYTES || view_bytes(view) != view->buffer->bytes ||
        view->buffer->use != MEMORY_MODEL || view->buffer->references > 1)
        return NULL;
    memcpy(key.digest, constant_digest(constant), DIGEST_BYTES);
    shared = weights_cache_acquire_existing(cache, &key, sizeof key);
    if (!shared) {
        /* Here, or a file that never answers would hold up every load that wants this key. */
        buffer_data(view->buffer);
        TRY(weights_cache_adopt(cache, &key, sizeof key, view->buffer, &shared));
    }
    buffer_unref(view->buffer);
    view->buffer = shared;
    return NULL;
}

static bool is_same(const void *entry, const void *key)
{
    return entry == key;
}

static status *count_constant(struct preparation *preparation, struct constant *constant)
{
    uint64_t hash = hash_bytes(&(uintptr_t){ (uintptr_t)constant }, sizeof(uintptr_t));

    if (table_find(&preparation->counted, hash, is_same, constant))
        return NULL;
    preparation->weight_bytes += view_bytes(&constant->view);
    return table_insert(&preparation->counted, hash, constant);
}

static status *settle_constants(struct preparation *preparation, const struct graph *graph)
{
    for (size_t index = 0; index < graph->value_count; index++) {
        const struct value *value = graph->values[index];

        if (!value->constant)
            continue;
        TRY(passes_check_cancel(preparation->cancel));
        TRY(count_constant(preparation, value->constant));
        if (stays_unpacked(value))
            TRY(share_constant(preparation->env->weights_cache, value->constant));
    }
    LIST_FOR_EACH(const struct node, node, &graph->nodes, link) {
        for (size_t index = 0; index < node->subgraph_count; index++)
            TRY(settle_constants(preparation, node->subgraphs[index]));
    }
    return NULL;
}

static status *prepare_nodes(const struct preparation *preparation, struct graph *graph);

static status *prepare_node(const struct preparation *preparation, struct node *node)
{
    for (size_t index = 0; index < node->part_count; index++)
        TRY(prepare_node(preparation, node->parts[index]));
    for (size_t index = 0; index < node->subgraph_count; index++)
        TRY(node_context(prepare_nodes(preparation, node->subgraphs[index]), node));
    return node->op->prepare ? node_context(node->op->prepare(node, preparation->env), node) : NULL;
}

static status *prepare_nodes(const struct preparation *preparation, struct graph *graph)
{
    GRAPH_FOR_EACH_NODE(node, graph) {
        TRY(passes_check_cancel(preparation->cancel));
        TRY(prepare_node(preparation, node));
        graph_release_constants(graph);
    }
    return NULL;
}

status *prepare_graph(struct graph *graph, const struct op_env *env, const atomic_bool *cancel,
                      size_t *out_weight_bytes)
{
    SCOPED_FINI(preparation_fini) struct preparation preparation = { env, cancel };

    TRY(settle_constants(&preparation, graph));
    *out_weight_bytes = preparation.weight_bytes;
    return prepare_nodes(&preparation, graph);
}
