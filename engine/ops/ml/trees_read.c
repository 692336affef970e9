/* Reads and checks the two forms in which ONNX stores trees. */
#include "engine/ops/ml/trees.h"

#include <inttypes.h>
#include <math.h>

status *scaffold_add(struct scaffold *scaffold, size_t count, size_t item_bytes, void *out_pointer)
{
    struct buffer **buffer = &scaffold->buffers[scaffold->count];

    if (count > TREES_MAX_ITEMS)
        return TOO_LARGE("the trees have more than the limit of %d nodes or weights", TREES_MAX_ITEMS);
    TRY(buffer_new(MEMORY_MODEL, (count + 1) * item_bytes, buffer));
    scaffold->count++;
    memset((*buffer)->data, 0, (*buffer)->bytes);
    memcpy(out_pointer, &(*buffer)->data, sizeof(void *));
    return NULL;
}

void scaffold_fini(struct scaffold *scaffold)
{
    while (scaffold->count > 0)
        buffer_unref(scaffold->buffers[--scaffold->count]);
}

static status *read_ints(const struct node *node, const char *name, size_t count, const int64_t **out_items)
{
    struct ints list = node_ints(node, name);

    REQUIRE(list.count == count, "%s has %zu items, expected %zu", name, list.count, count);
    *out_items = list.items;
    return NULL;
}

/* What both forms say alike of the first `count` nodes, whose modes are known. */
static status *read_tests(const struct node *node, struct reals thresholds, size_t count, struct trees *trees)
{
    struct ints missing = node_ints(node, "nodes_missing_value_tracks_true");
    const int64_t *features;

    TRY(read_ints(node, "nodes_featureids", count, &features));
    REQUIRE(thresholds.count == count, "there are %zu thresholds for %zu nodes", thresholds.count, count);
    for (size_t index = 0; index < count; index++) {
        struct tree_node *test = &trees->nodes[index];

        if (test->mode == TREE_LEAF)
            continue;
        REQUIRE(features[index] >= 0 && features[index] <= INT32_MAX, "nodes_featureids holds %" PRId64,
                features[index]);
        test->feature = (uint32_t)features[index];
        test->threshold = reals_at(thresholds, index);
        test->missing_is_true = index < missing.count && missing.items[index] == 1;
    }
    return NULL;
}

static status *add_weight(struct trees *trees, struct tree_node *leaf, int64_t target, double weight)
{
    REQUIRE(target >= 0 && target < trees->target_count,
            "a leaf scores target %" PRId64 ", but there are %" PRId64, target, trees->target_count);
    trees->weights[leaf->first + leaf->count++] = (struct tree_weight){ weight, (uint32_t)target };
    return NULL;
}

/* ---- By ids ---- */

struct node_id {
    int64_t tree;
    int64_t node;
    uint32_t position;
};

static int compare_ids(const void *first, const void *second)
{
    const struct node_id *a = first;
    const struct node_id *b = second;

    if (a->tree != b->tree)
        return a->tree < b->tree ? -1 : 1;
    return (a->node > b->node) - (a->node < b->node);
}

struct directory {
    struct node_id *ids;
    size_t count;
    size_t last_found;
};

static status *sort_directory(struct directory *directory)
{
    const struct node_id *ids = directory->ids;
    size_t sorted = 1;

    while (sorted < directory->count && compare_ids(&ids[sorted - 1], &ids[sorted]) < 0)
        sorted++;
    if (sorted < directory->count)
        qsort(directory->ids, directory->count, sizeof *ids, compare_ids);
    for (size_t index = 1; index < directory->count; index++)
        REQUIRE(compare_ids(&ids[index - 1], &ids[index]) != 0, "tree %" PRId64 " has node %" PRId64 " twice",
                ids[index].tree, ids[index].node);
    return NULL;
}

static status *find_node(struct directory *directory, int64_t tree, int64_t node, uint32_t *out_position)
{
    const struct node_id wanted = { tree, node };
    /* Exporters number a tree's nodes without gaps, so this is right but for the first of each tree. */
    size_t guess = directory->last_found + (size_t)node - (size_t)directory->ids[directory->last_found].node;
    const struct node_id *found =
        guess < directory->count && compare_ids(&wanted, &directory->ids[guess]) == 0
            ? &directory->ids[guess]
            : bsearch(&wanted, directory->ids, directory->count, sizeof wanted, compare_ids);

    REQUIRE(found, "tree %" PRId64 " has no node %" PRId64, tree, node);
    directory->last_found = (size_t)(found - directory->ids);
    *out_position = found->position;
    return NULL;
}

static status *read_mode(const char *name, uint8_t *out_mode)
{
    static const char *const names[] = {
        "BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", [TREE_LEAF] = "LEAF",
    };

    for (size_t mode = 0; mode < ARRAY_COUNT(names); mode++) {
        if (names[mode] && strcmp(name, names[mode]) == 0) {
            *out_mode = (uint8_t)mode;
            return NULL;
        }
    }
    return INVALID("nodes_modes holds \"%.40s\"", name);
}

/* A tree's root is the first of its nodes. */
static status *read_nodes(const struct node *node, struct directory *directory, struct trees *trees)
{
    struct strings modes = node_strings(node, "nodes_modes");
    const int64_t *tree_ids;
    const int64_t *node_ids;
    const int64_t *children[2];

    TRY(read_ints(node, "nodes_treeids", modes.count, &tree_ids));
    TRY(read_ints(node, "nodes_nodeids", modes.count, &node_ids));
    TRY(read_ints(node, "nodes_falsenodeids", modes.count, &children[false]));
    TRY(read_ints(node, "nodes_truenodeids", modes.count, &children[true]));
    for (uint32_t index = 0; index < modes.count; index++) {
        directory->ids[index] = (struct node_id){ tree_ids[index], node_ids[index], index };
        if (index == 0 || tree_ids[index] != tree_ids[index - 1])
            trees->roots[trees->root_count++] = index;
    }
    TRY(sort_directory(directory));
    for (size_t index = 0; index < modes.count; index++) {
        struct tree_node *own = &trees->nodes[index];

        TRY(read_mode(modes.items[index], &own->mode));
        for (int side = 0; side < 2 && own->mode != TREE_LEAF; side++)
            TRY(find_node(directory, tree_ids[index], children[side][index], &own->children[side]));
    }
    return NULL;
}

static status *read_weights(const struct node *node, bool is_classifier, struct directory *directory,
                            struct scaffold *scaffold, struct trees *trees)
{
    const int64_t *tree_ids;
    const int64_t *node_ids;
    const int64_t *targets;
    struct reals weights;
    uint32_t *owners;

    TRY(is_classifier ? node_reals(node, "class_weights", "class_weights_as_tensor", &weights)
                      : node_reals(node, "target_weights", "target_weights_as_tensor", &weights));
    TRY(read_ints(node, is_classifier ? "class_treeids" : "target_treeids", weights.count, &tree_ids));
    TRY(read_ints(node, is_classifier ? "class_nodeids" : "target_nodeids", weights.count, &node_ids));
    TRY(read_ints(node, is_classifier ? "class_ids" : "target_ids", weights.count, &targets));
    TRY(SCAFFOLD_NEW(scaffold, weights.count, &owners));
    TRY(SCAFFOLD_NEW(scaffold, weights.count, &trees->weights));
    for (size_t index = 0; index < weights.count; index++) {
        TRY(find_node(directory, tree_ids[index], node_ids[index], &owners[index]));
        /* Old exporters gave weights to branches too. */
        trees->nodes[owners[index]].count += trees->nodes[owners[index]].mode == TREE_LEAF;
    }
    for (size_t index = 0; index < trees->node_count; index++) {
        trees->nodes[index].first = (uint32_t)trees->weight_count;
        trees->weight_count += trees->nodes[index].count;
        trees->nodes[index].count = 0;
    }
    for (size_t index = 0; index < weights.count; index++) {
        if (trees->nodes[owners[index]].mode == TREE_LEAF)
            TRY(add_weight(trees, &trees->nodes[owners[index]], targets[index], reals_at(weights, index)));
    }
    return NULL;
}

status *trees_read_by_ids(const struct node *node, bool is_classifier, struct scaffold *scaffold,
                          struct trees *trees)
{
    struct directory directory = { .count = node_strings(node, "nodes_modes").count };
    struct reals thresholds;

    trees->node_count = directory.count;
    TRY(SCAFFOLD_NEW(scaffold, trees->node_count, &trees->nodes));
    TRY(SCAFFOLD_NEW(scaffold, trees->node_count, &trees->roots));
    TRY(SCAFFOLD_NEW(scaffold, trees->node_count, &directory.ids));
    TRY(read_nodes(node, &directory, trees));
    TRY(node_reals(node, "nodes_values", "nodes_values_as_tensor", &thresholds));
    TRY(read_tests(node, thresholds, trees->node_count, trees));
    return read_weights(node, is_classifier, &directory, scaffold, trees);
}

/* ---- By positions. The leaves follow the branches. ---- */

static status *read_children(const struct node *node, bool side, size_t branches, struct trees *trees)
{
    const char *name = side ? "nodes_truenodeids" : "nodes_falsenodeids";
    const int64_t *children;
    const int64_t *are_leaves;

    TRY(read_ints(node, name, branches, &children));
    TRY(read_ints(node, side ? "nodes_trueleafs" : "nodes_falseleafs", branches, &are_leaves));
    for (size_t index = 0; index < branches; index++) {
        size_t count = are_leaves[index] ? trees->node_count - branches : branches;

        REQUIRE((uint64_t)children[index] < count, "%s holds %" PRId64 ", but there are %zu %s", name,
                children[index], count, are_leaves[index] ? "leaves" : "nodes");
        trees->nodes[index].children[side] =
            (uint32_t)((size_t)children[index] + (are_leaves[index] ? branches : 0));
    }
    return NULL;
}

int compare_doubles(const void *first, const void *second)
{
    double a = *(const double *)first;
    double b = *(const double *)second;

    return (a > b) - (a < b);
}

/* A NaN ends each set. */
static status *read_sets(const struct node *node, struct scaffold *scaffold, struct trees *trees)
{
    struct reals values;
    size_t next = 0;

    TRY(node_reals(node, NULL, "membership_values", &values));
    TRY(SCAFFOLD_NEW(scaffold, values.count, &trees->members));
    for (struct tree_node *set = trees->nodes; set < trees->nodes + trees->node_count; set++) {
        if (set->mode != TREE_MEMBER)
            continue;
        REQUIRE(next < values.count, "membership_values has fewer sets than the nodes need");
        set->first = (uint32_t)trees->member_count;
        for (; next < values.count && !isnan(reals_at(values, next)); next++)
            trees->members[trees->member_count++] = reals_at(values, next);
        next++;

        double *members = trees->members + set->first;
        size_t listed = trees->member_count - set->first;

        qsort(members, listed, sizeof *members, compare_doubles);
        for (size_t index = 0; index < listed; index++) {
            if (index == 0 || members[index] != members[set->count - 1])
                members[set->count++] = members[index];
        }
    }
    return NULL;
}

static status *read_roots(const struct node *node, size_t branches, struct scaffold *scaffold,
                          struct trees *trees)
{
    struct ints roots = node_ints(node, "tree_roots");

    TRY(SCAFFOLD_NEW(scaffold, roots.count, &trees->roots));
    for (size_t index = 0; index < roots.count; index++) {
        REQUIRE((uint64_t)roots.items[index] < branches,
                "tree_roots holds %" PRId64 ", but there are %zu nodes", roots.items[index], branches);
        trees->roots[trees->root_count++] = (uint32_t)roots.items[index];
    }
    return NULL;
}

status *trees_read_by_positions(const struct node *node, struct scaffold *scaffold, struct trees *trees)
{
    const struct constant *modes = node_tensor(node, "nodes_modes");
    const int64_t *targets;
    struct reals thresholds;
    struct reals weights;

    REQUIRE(modes && modes->view.dtype == DTYPE_U8, "nodes_modes must be a tensor of uint8");
    const size_t branches = view_bytes(&modes->view);

    TRY(node_reals(node, NULL, "leaf_weights", &weights));
    TRY(read_ints(node, "leaf_targetids", weights.count, &targets));
    trees->node_count = branches + weights.count;
    trees->weight_count = weights.count;
    TRY(SCAFFOLD_NEW(scaffold, trees->node_count, &trees->nodes));
    TRY(SCAFFOLD_NEW(scaffold, weights.count, &trees->weights));
    for (size_t index = 0; index < branches; index++) {
        trees->nodes[index].mode = ((const uint8_t *)constant_data(modes))[index];
        REQUIRE(trees->nodes[index].mode <= TREE_MEMBER, "nodes_modes holds %d", trees->nodes[index].mode);
    }
    for (uint32_t index = 0; index < weights.count; index++) {
        trees->nodes[branches + index] = (struct tree_node){ .mode = TREE_LEAF, .first = index };
        TRY(add_weight(trees, &trees->nodes[branches + index], targets[index], reals_at(weights, index)));
    }
    TRY(node_reals(node, NULL, "nodes_splits", &thresholds));
    TRY(read_tests(node, thresholds, branches, trees));
    TRY(read_children(node, false, branches, trees));
    TRY(read_children(node, true, branches, trees));
    TRY(read_sets(node, scaffold, trees));
    return read_roots(node, branches, scaffold, trees);
}
