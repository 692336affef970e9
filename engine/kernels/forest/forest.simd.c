#include "engine/kernels/forest/forest.h"
#include "engine/kernels/simd/vector.h"

enum {
    KEYS_WORD = offsetof(struct forest_pair, keys) / sizeof(uint32_t),
    NEXT_WORD = offsetof(struct forest_pair, next) / sizeof(uint32_t),
    PAYLOAD_WORD = offsetof(struct forest_pair, payload) / sizeof(uint32_t),

    /* Asking whether all have arrived costs a mispredicted branch, so the first steps do not. */
    BLIND_STEPS = 8,

    VECTORS = MIN(8, FOREST_BLOCK_ROWS / LANES),
};

/* Walker `n` has the row at keys[n * row_step]. */
SIMD_INLINE void step(const uint32_t *words, const int32_t *keys, size_t row_step, uint32_t *nodes)
{
#pragma GCC unroll 8
    for (size_t walker = 0; walker < FOREST_GROUP; walker++) {
        size_t node = nodes[walker];
        int32_t key = keys[words[node + KEYS_WORD] + walker * row_step];

        nodes[walker] = words[node + NEXT_WORD] + (key > (int32_t)words[node]);
    }
}

SIMD_INLINE bool all_arrived(const uint32_t *words, const uint32_t *nodes)
{
    uint32_t common = UINT32_MAX;
    uint32_t any = 0;

#pragma GCC unroll 8
    for (size_t walker = 0; walker < FOREST_GROUP; walker++) {
        common &= words[nodes[walker]];
        any |= words[nodes[walker]];
    }
    return common == INT32_MAX && any == INT32_MAX;
}

SIMD_INLINE void walk(const uint32_t *words, const int32_t *keys, size_t row_step, uint32_t depth,
                      uint32_t *nodes)
{
    for (uint32_t level = 0; level < depth; level++) {
        if (level >= BLIND_STEPS && level % 2 == 0 && all_arrived(words, nodes))
            break;
        step(words, keys, row_step, nodes);
    }
}

static void walk_rows(const uint32_t *words, const struct forest_tree *tree, const int32_t *keys,
                      int64_t rows, uint32_t *payloads)
{
    for (int64_t first = 0; first < rows; first += FOREST_GROUP) {
        uint32_t nodes[FOREST_GROUP];

#pragma GCC unroll 8
        for (int walker = 0; walker < FOREST_GROUP; walker++)
            nodes[walker] = tree->root;
        walk(words, keys + first, 1, tree->depth, nodes);
#pragma GCC unroll 8
        for (int walker = 0; walker < FOREST_GROUP; walker++)
            payloads[first + walker] = words[(size_t)nodes[walker] + PAYLOAD_WORD];
    }
}

static void walk_trees(const uint32_t *words, const struct forest_tree *trees, int64_t count,
                       const int32_t *keys, int64_t row, uint32_t payloads[][FOREST_BLOCK_ROWS])
{
    uint32_t nodes[FOREST_GROUP];
    uint32_t depth = 0;

#pragma GCC unroll 8
    for (int walker = 0; walker < FOREST_GROUP; walker++) {
        const struct forest_tree *tree = &trees[MIN(walker, count - 1)];

        nodes[walker] = tree->root;
        depth = MAX(depth, tree->depth);
    }
    walk(words, keys + row, 0, depth, nodes);
#pragma GCC unroll 8
    for (int walker = 0; walker < FOREST_GROUP; walker++)
        payloads[walker][row] = words[(size_t)nodes[walker] + PAYLOAD_WORD];
}

/* A row's leaf is the lowest that no test rules out. */
static void rule_out(const struct forest_rung *rungs, uint32_t count, const int32_t *keys, uint32_t *payloads)
{
    vi ruled_out[VECTORS] = { 0 };
    uint32_t left[VECTORS * LANES];

    for (const struct forest_rung *rung = rungs; rung < rungs + count - 1; rung++) {
        const vi *column = (const vi *)(keys + rung->keys);

#pragma GCC unroll 8
        for (int vector = 0; vector < VECTORS; vector++)
            ruled_out[vector] |= (column[vector] > rung->threshold) & (int32_t)rung->low_leaves;
    }
#pragma GCC unroll 8
    for (size_t vector = 0; vector < VECTORS; vector++)
        vf_store((float *)left + vector * LANES, (vf)~ruled_out[vector]);
#pragma GCC unroll 8
    for (int row = 0; row < VECTORS * LANES; row++)
        payloads[row] = rungs[__builtin_ctz(left[row])].payload;
}

void SIMD_NAME(forest_find_leaves)(const struct forest *forest, int64_t first_tree, const int32_t *keys,
                                   int64_t rows, uint32_t out_payloads[FOREST_GROUP][FOREST_BLOCK_ROWS])
{
    const uint32_t *words = (const uint32_t *)forest->pairs;
    const struct forest_tree *trees = forest->trees + first_tree;
    const int64_t count = MIN(FOREST_GROUP, forest->tree_count - first_tree);

    if (rows < FOREST_FEW_ROWS) {
        for (int64_t row = 0; row < rows; row++)
            walk_trees(words, trees, count, keys, row, out_payloads);
        return;
    }
    for (int64_t index = 0; index < count; index++) {
        const struct forest_tree *tree = &trees[index];

        if (tree->rung_count == 0 || rows < FOREST_VECTOR_ROWS) {
            walk_rows(words, tree, keys, rows, out_payloads[index]);
            continue;
        }
        for (int64_t row = 0; row < rows; row += (int64_t)VECTORS * LANES)
            rule_out(forest->rungs + tree->first_rung, tree->rung_count, keys + row,
                     out_payloads[index] + row);
    }
}
