/* Decision trees in a form that needs no branch.
 *
 * A block of rows is first turned into keys: integers that are ordered as the features are, with a missing
 * value at one end. Every test of a tree is then `key > threshold`, whatever its mode and type were.
 *
 * A tree is walked by eight rows at once, or eight trees by one row, so that their loads overlap. A leaf
 * leads to itself, so those that arrive early just stay. A small tree is not walked at all: each of its tests
 * is made on whole vectors of rows, and rules out a set of leaves (Lucchese et al., QuickScorer, 2015). */
#pragma once

#include "engine/core/cpu.h"
#include "engine/core/tensor.h"

#include <string.h>

enum {
    FOREST_BLOCK_ROWS = 64,
    FOREST_GROUP = 8,
    FOREST_SMALL_LEAVES = 32,
    FOREST_FEW_ROWS = 4,     /* Fewer walk the trees one row at a time. */
    FOREST_VECTOR_ROWS = 24, /* Fewer walk the small trees too. */
};

/* One way to make keys of one feature. */
struct forest_column {
    uint32_t feature;
    uint16_t missing_is_high;
    uint16_t rounds_down; /* For `>=`: a value between two keys gets the lower. */
};

/* The two nodes that a test chooses between, the one for low keys first. A node is known by the position of
 * its threshold among the words of all pairs, so the second's is the first's plus one. */
struct forest_pair {
    int32_t threshold[2]; /* INT32_MAX in a leaf. */
    uint32_t keys[2];     /* The column, times FOREST_BLOCK_ROWS. */
    uint32_t next[2];
    uint32_t payload[2];
};

enum {
    FOREST_PAIR_WORDS = sizeof(struct forest_pair) / sizeof(uint32_t)
};

/* A small tree's leaf, counted from the low side, and the test that parts it from the next leaf. */
struct forest_rung {
    int32_t threshold;
    uint32_t keys;
    uint32_t low_leaves; /* A bit for each leaf that a higher key rules out. */
    uint32_t payload;
};

struct forest_tree {
    uint32_t root;
    uint32_t depth;
    uint32_t first_rung;
    uint32_t rung_count; /* 0 unless it is small. */
    uint32_t target;     /* If all of its leaves have the same. */
};

struct forest {
    const struct forest_pair *pairs;
    const struct forest_rung *rungs;
    const struct forest_tree *trees;
    const struct forest_column *columns;
    const double *ranked; /* All thresholds in order, if some are no f32. Keys are then ranks among these. */
    int64_t tree_count;
    int64_t column_count;
    int64_t ranked_count;
};

/* Not for NaN. Both zeroes have the same key. */
static inline int32_t forest_key(float value)
{
    int32_t bits;

    memcpy(&bits, &value, sizeof bits);
    return bits < 0 ? -(bits & INT32_MAX) : bits;
}

/* How many of the ranked thresholds lie below `value`, or not above it. */
int32_t forest_rank(const struct forest *forest, double value, bool counts_equal);

/* Fills keys[column][FOREST_BLOCK_ROWS] from `rows` rows of a dense f32, f64, i32 or i64 matrix. */
void forest_make_keys(const struct forest *forest, const struct tensor *x, int64_t first_row, int64_t rows,
                      int32_t *keys);

/* The payloads of the leaves that each row reaches in up to FOREST_GROUP trees. */
SIMD_DECLARE(void, forest_find_leaves,
             (const struct forest *forest, int64_t first_tree, const int32_t *keys, int64_t rows,
              uint32_t out_payloads[FOREST_GROUP][FOREST_BLOCK_ROWS]));
