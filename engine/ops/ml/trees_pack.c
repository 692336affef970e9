/* Lays trees out for engine/kernels/forest.
 *
 * A branch cuts the line of keys in one or more places, and the stretches between lead to its two children in
 * turn. A comparison has one cut. A set has one on either side of each member, which are searched by halving.
 * Each cut gets a pair, depth first, so a tree's pairs lie together. */
#include "base/half.h"
#include "base/hash.h"
#include "base/sha256.h"
#include "base/table.h"
#include "engine/cache/weights_cache.h"
#include "engine/ops/ml/trees.h"

#include <math.h>

#define NO_TARGET UINT32_MAX
#define MIXED_TARGETS (UINT32_MAX - 1)

/* From `make bench`'s forests. */
#define STEP_NS 0.5
#define RUNG_NS 0.05
#define KEY_NS 0.7

enum {
    MAX_COLUMNS = 1 << 24
};

enum visit {
    UNSEEN,
    OPEN,
    CLOSED,
};

/* The last three describe the node with all that lies below it. */
struct placement {
    enum visit visit;
    uint32_t first_pair;
    uint32_t depth;
    uint32_t target;
    uint32_t most_weights;
};

struct packer {
    struct trees *trees;
    struct placement *placements;
    uint32_t *path;
    struct table column_table;
    bool inlines_weights;
    struct packed_forest packed;

    struct forest_pair *pairs;
    struct forest_rung *rungs;
    struct forest_tree *roots;
    struct forest_column *columns;
    size_t pair_count;
    size_t rung_count;
};

static void packer_fini(struct packer *packer)
{
    table_fini(&packer->column_table);
}

/* ---- Cuts ---- */

/* Nothing compares with a NaN, so such a threshold makes an empty set. */
static bool is_comparison(const struct tree_node *branch)
{
    return branch->mode <= TREE_GT && !isnan(branch->threshold);
}

static uint32_t member_count(const struct tree_node *branch)
{
    return branch->mode == TREE_MEMBER ? branch->count : !isnan(branch->threshold);
}

/* The child for the lowest keys. */
static bool lowest_outcome(const struct tree_node *branch)
{
    return is_comparison(branch) ? branch->mode <= TREE_LT : branch->mode == TREE_NEQ;
}

/* A set's last cut parts the missing value from all others, if that counts as a member. An empty set makes
 * that cut twice rather than none. */
static uint32_t cut_count(const struct tree_node *branch)
{
    if (is_comparison(branch))
        return 1;
    return 2 * member_count(branch) + (branch->missing_is_true && branch->mode != TREE_NEQ) ?: 2;
}

static int32_t threshold_key(const struct forest *forest, double threshold, bool passes_equal)
{
    if (forest->ranked_count > 0)
        return forest_rank(forest, threshold, false);
    return forest_key((float)threshold) - passes_equal;
}

static int32_t describe_cut(const struct packer *packer, const struct tree_node *branch, uint32_t cut,
                            struct forest_column *out_column)
{
    double threshold = branch->threshold;

    *out_column = (struct forest_column){ branch->feature, true, cut % 2 == 0 };
    if (is_comparison(branch)) {
        out_column->missing_is_high = branch->missing_is_true != lowest_outcome(branch);
        out_column->rounds_down = branch->mode == TREE_LT || branch->mode == TREE_GTE;
    } else if (cut / 2 >= member_count(branch)) {
        return INT32_MAX - 1;
    } else if (branch->mode == TREE_MEMBER) {
        threshold = packer->trees->members[branch->first + cut / 2];
    }
    return threshold_key(&packer->packed.forest, threshold, out_column->rounds_down);
}

static status *rank_thresholds(struct packer *packer, struct scaffold *scaffold)
{
    const struct trees *trees = packer->trees;
    struct forest *forest = &packer->packed.forest;
    bool are_floats = true;
    double *ranked;

    for (size_t index = 0; index < trees->node_count; index++)
        are_floats &= !islessgreater((float)trees->nodes[index].threshold, trees->nodes[index].threshold);
    for (size_t index = 0; index < trees->member_count; index++)
        are_floats &= (float)trees->members[index] == trees->members[index];
    if (are_floats)
        return NULL;
    TRY(SCAFFOLD_NEW(scaffold, trees->node_count + trees->member_count, &ranked));
    for (size_t index = 0; index < trees->node_count; index++) {
        if (trees->nodes[index].mode < TREE_MEMBER && !isnan(trees->nodes[index].threshold))
            ranked[forest->ranked_count++] = trees->nodes[index].threshold;
    }
    for (size_t index = 0; index < trees->member_count; index++)
        ranked[forest->ranked_count++] = trees->members[index];
    qsort(ranked, (size_t)forest->ranked_count, sizeof *ranked, compare_doubles);
    forest->ranked = ranked;
    return NULL;
}

/* ---- Weights ---- */

static bool lists_every_target(const struct trees *trees, const struct tree_node *leaf)
{
    for (uint32_t index = 0; index < leaf->count; index++) {
        if (trees->weights[leaf->first + index].target != index)
            return false;
    }
    return leaf->count == trees->target_count;
}

/* A random forest lists every class in each leaf, though most leaves are pure. Returns whether all the
 * weights are f32. */
static bool tidy_weights(struct packer *packer, bool sums)
{
    struct trees *trees = packer->trees;
    struct tree_node *end = trees->nodes + trees->node_count;
    bool drops_zeroes = sums && trees->root_count > 0;
    bool are_floats = true;
    uint32_t kept = 0;

    for (const struct tree_node *leaf = trees->nodes; leaf < end && drops_zeroes; leaf++)
        drops_zeroes = leaf->mode != TREE_LEAF || lists_every_target(trees, leaf);
    for (struct tree_node *leaf = trees->nodes; leaf < end; leaf++) {
        if (leaf->mode != TREE_LEAF)
            continue;
        const struct tree_weight *listed = trees->weights + leaf->first;

        leaf->first = kept;
        for (const struct tree_weight *each = listed; each < listed + leaf->count; each++) {
            are_floats &= (float)each->weight == each->weight;
            /* A sum of negative zero stands for no score, so no weight may be one. */
            if (each->weight != 0 || !drops_zeroes)
                trees->weights[kept++] = (struct tree_weight){ each->weight + 0.0, each->target };
        }
        leaf->count = kept - leaf->first;
        if (leaf->count > 0)
            trees->weights[kept - 1].is_last = true;
    }
    trees->weight_count = kept;
    packer->packed.scores_every_target = drops_zeroes;
    return are_floats;
}

static uint32_t leaf_payload(const struct packer *packer, const struct tree_node *leaf)
{
    if (packer->inlines_weights)
        return f32_bits(leaf->count > 0 ? (float)packer->trees->weights[leaf->first].weight : -0.0F);
    return leaf->count > 0 ? leaf->first : TREE_NO_WEIGHTS;
}

/* ---- Placing ---- */

static void close_node(struct packer *packer, uint32_t index)
{
    const struct tree_node *node = &packer->trees->nodes[index];
    struct placement *own = &packer->placements[index];

    own->visit = CLOSED;
    if (node->mode == TREE_LEAF) {
        own->most_weights = node->count;
        own->target = node->count == 0 ? NO_TARGET : packer->trees->weights[node->first].target;
        return;
    }
    const struct placement *a = &packer->placements[node->children[0]];
    const struct placement *b = &packer->placements[node->children[1]];
    bool agree = a->target == b->target || a->target == NO_TARGET || b->target == NO_TARGET;

    own->depth = MAX(a->depth, b->depth) + 32 - (uint32_t)__builtin_clz(cut_count(node));
    own->most_weights = MAX(a->most_weights, b->most_weights);
    own->target = agree ? MIN(a->target, b->target) : MIXED_TARGETS;
}

/* Without recursion, since a tree can be as deep as it is large. */
static status *place_tree(struct packer *packer, size_t tree)
{
    size_t length = 0;

    packer->roots[tree].root = (uint32_t)packer->pair_count++ * FOREST_PAIR_WORDS;
    packer->path[length++] = packer->trees->roots[tree];
    while (length > 0) {
        const uint32_t index = packer->path[length - 1];
        const struct tree_node *node = &packer->trees->nodes[index];
        struct placement *own = &packer->placements[index];

        if (node->mode != TREE_LEAF && own->visit == UNSEEN) {
            *own = (struct placement){ OPEN, (uint32_t)packer->pair_count };
            packer->pair_count += cut_count(node);
        }
        uint32_t child = node->children[packer->placements[node->children[0]].visit == CLOSED];

        if (node->mode == TREE_LEAF || packer->placements[child].visit == CLOSED) {
            close_node(packer, packer->path[--length]);
            continue;
        }
        REQUIRE(packer->placements[child].visit == UNSEEN, "tree %zu has a cycle", tree);
        packer->path[length++] = child;
    }
    return NULL;
}

static status *place_trees(struct packer *packer)
{
    uint64_t steps = 0;

    for (size_t tree = 0; tree < packer->trees->root_count; tree++) {
        const struct placement *root = &packer->placements[packer->trees->roots[tree]];

        TRY(place_tree(packer, tree));
        packer->roots[tree].depth = root->depth;
        packer->roots[tree].target = root->target < MIXED_TARGETS ? root->target : 0;
        packer->inlines_weights &= root->target != MIXED_TARGETS && root->most_weights <= 1;
        packer->packed.row_ns += root->most_weights * STEP_NS;
        steps += (uint64_t)root->depth + root->most_weights;
    }
    if (steps > TREES_MAX_STEPS)
        return TOO_LARGE("one row can meet more than the limit of %d tests and weights", TREES_MAX_STEPS);
    return NULL;
}

/* ---- Writing ---- */

static bool is_same_column(const void *entry, const void *key)
{
    return memcmp(entry, key, sizeof(struct forest_column)) == 0;
}

static status *find_column(struct packer *packer, struct forest_column wanted, uint32_t *out_keys)
{
    uint64_t hash = hash_bytes(&wanted, sizeof wanted);
    struct forest_column *column = table_find(&packer->column_table, hash, is_same_column, &wanted);

    if (!column) {
        if (packer->packed.forest.column_count == MAX_COLUMNS)
            return TOO_LARGE("the trees read more than the limit of %d features", MAX_COLUMNS);
        column = &packer->columns[packer->packed.forest.column_count++];
        *column = wanted;
        packer->packed.features = MAX(packer->packed.features, (int64_t)wanted.feature + 1);
        TRY(table_insert(&packer->column_table, hash, column));
    }
    *out_keys = (uint32_t)(column - packer->columns) * FOREST_BLOCK_ROWS;
    return NULL;
}

/* Writes at `position` the test that halves a branch's cuts from `begin` to `end`. */
static status *write_cut(struct packer *packer, uint32_t position, uint32_t index, uint32_t begin,
                         uint32_t end)
{
    struct forest_pair *pair = &packer->pairs[position / FOREST_PAIR_WORDS];
    struct forest_column column;
    uint32_t cut = (begin + end) / 2;

    pair->threshold[position % 2] = describe_cut(packer, &packer->trees->nodes[index], cut, &column);
    pair->next[position % 2] = (packer->placements[index].first_pair + cut) * FOREST_PAIR_WORDS;
    return find_column(packer, column, &pair->keys[position % 2]);
}

static status *write_node(struct packer *packer, uint32_t position, uint32_t index)
{
    const struct tree_node *node = &packer->trees->nodes[index];
    struct forest_pair *pair = &packer->pairs[position / FOREST_PAIR_WORDS];

    if (node->mode != TREE_LEAF)
        return write_cut(packer, position, index, 0, cut_count(node));
    pair->threshold[position % 2] = INT32_MAX;
    pair->next[position % 2] = position;
    pair->payload[position % 2] = leaf_payload(packer, node);
    return NULL;
}

static status *write_pairs(struct packer *packer, uint32_t index, uint32_t begin, uint32_t end)
{
    const struct tree_node *branch = &packer->trees->nodes[index];
    const uint32_t cut = (begin + end) / 2;
    const uint32_t halves[2][2] = { { begin, cut }, { cut + 1, end } };

    for (uint32_t side = 0; side < 2; side++) {
        uint32_t position = (packer->placements[index].first_pair + cut) * FOREST_PAIR_WORDS + side;
        const uint32_t *half = halves[side];

        if (half[0] == half[1]) {
            TRY(write_node(packer, position, branch->children[lowest_outcome(branch) ^ (half[0] % 2)]));
        } else {
            TRY(write_cut(packer, position, index, half[0], half[1]));
            TRY(write_pairs(packer, index, half[0], half[1]));
        }
    }
    return NULL;
}

/* False once there are too many leaves. */
static bool unroll(const struct packer *packer, uint32_t position, struct forest_rung *rungs, uint32_t *count)
{
    const struct forest_pair *pair = &packer->pairs[position / FOREST_PAIR_WORDS];
    const uint32_t side = position % 2;
    const uint32_t first = *count;

    if (first == FOREST_SMALL_LEAVES)
        return false;
    if (pair->threshold[side] == INT32_MAX) {
        rungs[(*count)++] = (struct forest_rung){ .payload = pair->payload[side] };
        return true;
    }
    if (!unroll(packer, pair->next[side], rungs, count))
        return false;
    struct forest_rung *rung = &rungs[*count - 1];

    rung->threshold = pair->threshold[side];
    rung->keys = pair->keys[side];
    rung->low_leaves = (uint32_t)((UINT64_C(1) << *count) - (UINT64_C(1) << first));
    return unroll(packer, pair->next[side] + 1, rungs, count);
}

/* There is room for as many rungs as pairs, which only trees that share nodes can exceed. */
static void unroll_if_small(struct packer *packer, struct forest_tree *tree)
{
    struct forest_rung rungs[FOREST_SMALL_LEAVES];
    uint32_t count = 0;

    if (tree->depth >= FOREST_SMALL_LEAVES || !unroll(packer, tree->root, rungs, &count) ||
        packer->rung_count + count > packer->pair_count)
        return;
    memcpy(packer->rungs + packer->rung_count, rungs, count * sizeof *rungs);
    tree->first_rung = (uint32_t)packer->rung_count;
    tree->rung_count = count;
    packer->rung_count += count;
}

static status *write_trees(struct packer *packer)
{
    const struct trees *trees = packer->trees;

    for (uint32_t index = 0; index < trees->node_count; index++) {
        if (trees->nodes[index].mode != TREE_LEAF && packer->placements[index].visit == CLOSED)
            TRY(write_pairs(packer, index, 0, cut_count(&trees->nodes[index])));
    }
    for (size_t index = 0; index < trees->root_count; index++) {
        struct forest_tree *tree = &packer->roots[index];

        TRY(write_node(packer, tree->root, trees->roots[index]));
        unroll_if_small(packer, tree);
        packer->packed.row_ns += tree->rung_count ? tree->rung_count * RUNG_NS : tree->depth * STEP_NS;
    }
    packer->packed.row_ns += (double)packer->packed.forest.column_count * KEY_NS;
    return NULL;
}

/* ---- Sharing ---- */

struct part {
    const void *data;
    size_t bytes;
    void *pointer; /* To the pointer that gets its place in the shared copy. */
};

static status *join_parts(void *context, void *destination)
{
    char *to = destination;

    for (const struct part *part = context; part->pointer; to += align_up(part++->bytes, BUFFER_ALIGNMENT)) {
        if (part->bytes > 0)
            memcpy(to, part->data, part->bytes);
    }
    return NULL;
}

static status *share(struct packer *packer, struct weights_cache *cache)
{
    struct packed_forest *packed = &packer->packed;
    struct forest *forest = &packed->forest;
    const struct trees *trees = packer->trees;
    struct part parts[] = {
        { packer->pairs, packer->pair_count * sizeof *packer->pairs, &forest->pairs },
        { packer->rungs, packer->rung_count * sizeof *packer->rungs, &forest->rungs },
        { packer->roots, trees->root_count * sizeof *packer->roots, &forest->trees },
        { packer->columns, (size_t)forest->column_count * sizeof *packer->columns, &forest->columns },
        { forest->ranked, (size_t)forest->ranked_count * sizeof *forest->ranked, &forest->ranked },
        { trees->weights, trees->weight_count * sizeof *trees->weights,
          packer->inlines_weights ? NULL : &packed->weights },
        { 0 },
    };
    struct {
        char tag[8];
        uint8_t digest[DIGEST_BYTES];
    } key = { .tag = "forest" };
    struct sha256_ctx hash;
    size_t bytes = 0;

    sha256_init(&hash);
    for (const struct part *part = parts; part->pointer; part++) {
        sha256_update(&hash, sizeof part->bytes, (const uint8_t *)&part->bytes);
        if (part->bytes > 0)
            sha256_update(&hash, part->bytes, part->data);
        bytes += align_up(part->bytes, BUFFER_ALIGNMENT);
    }
    sha256_finish(&hash, key.digest);
    TRY(weights_cache_acquire(cache, &key, sizeof key, bytes, join_parts, parts, &packed->buffer));

    const char *place = packed->buffer->data;
    for (const struct part *part = parts; part->pointer; place += align_up(part++->bytes, BUFFER_ALIGNMENT))
        memcpy(part->pointer, &place, sizeof place);
    return NULL;
}

status *trees_pack(struct trees *trees, bool sums, struct scaffold *scaffold, struct weights_cache *cache,
                   struct packed_forest *out_packed)
{
    SCOPED_FINI(packer_fini)
    struct packer packer = { trees, .packed.forest.tree_count = (int64_t)trees->root_count };

    packer.inlines_weights = tidy_weights(&packer, sums) && sums;
    TRY(rank_thresholds(&packer, scaffold));
    TRY(SCAFFOLD_NEW(scaffold, trees->node_count, &packer.placements));
    TRY(SCAFFOLD_NEW(scaffold, trees->node_count, &packer.path));
    TRY(SCAFFOLD_NEW(scaffold, trees->root_count, &packer.roots));
    TRY(place_trees(&packer));
    TRY(SCAFFOLD_NEW(scaffold, packer.pair_count, &packer.pairs));
    TRY(SCAFFOLD_NEW(scaffold, MIN(packer.pair_count, trees->root_count * FOREST_SMALL_LEAVES),
                     &packer.rungs));
    TRY(SCAFFOLD_NEW(scaffold, packer.pair_count, &packer.columns));
    TRY(write_trees(&packer));
    TRY(share(&packer, cache));
    *out_packed = packer.packed;
    return NULL;
}
