/* Common subexpressions: of nodes that compute the same from the same, only the first stays. Exporters
 * repeat shape arithmetic and masks in every layer. */
#include "base/hash.h"
#include "base/table.h"
#include "engine/ir/spelling.h"
#include "engine/passes/passes.h"

#include <string.h>

/* A node, with all that its results depend on spelt out in bytes. */
struct signature {
    struct node *node;
    const char *bytes;
    size_t length;
};

struct twins {
    struct table seen;
    struct arena arena;
    struct text spelling;
};

static void twins_fini(struct twins *twins)
{
    table_fini(&twins->seen);
    arena_fini(&twins->arena);
    text_fini(&twins->spelling);
}

static bool signature_matches(const void *entry, const void *key)
{
    const struct signature *a = entry;
    const struct signature *b = key;

    return a->length == b->length && memcmp(a->bytes, b->bytes, a->length) == 0;
}

/* Finds an earlier twin, or else remembers the node and gives NULL. */
static status *find_twin(struct twins *twins, struct node *node, struct node **out_twin)
{
    /* Past this, a graph is no exporter's, and the rest of it is left as it is. */
    static const size_t remembered_bytes = 64 * MIB;

    *out_twin = NULL;
    if (node->op->impure || !node_spell(node, &twins->spelling))
        return NULL;
    TRY(text_status(&twins->spelling));

    struct signature own = { node, twins->spelling.data, twins->spelling.length };
    uint64_t hash = hash_bytes(own.bytes, own.length);
    struct signature *found = table_find(&twins->seen, hash, signature_matches, &own);

    if (found)
        *out_twin = found->node;
    if (found || twins->arena.bytes > remembered_bytes)
        return NULL;
    TRY_ALLOC(own.bytes = arena_copy(&twins->arena, own.bytes, own.length));
    TRY_ALLOC(found = arena_copy(&twins->arena, &own, sizeof own));
    return table_insert(&twins->seen, hash, found);
}

status *pass_merge_twins(struct graph *graph, const struct op_env *env)
{
    SCOPED_FINI(twins_fini) struct twins twins = { 0 };

    GRAPH_FOR_EACH_NODE(node, graph) {
        struct node *twin;

        TRY(find_twin(&twins, node, &twin));
        if (!twin)
            continue;
        for (size_t index = 0; index < node->output_count; index++)
            graph_replace_uses(graph, node->outputs[index], twin->outputs[index]);
        graph_remove_node(node);
    }
    return NULL;
}
