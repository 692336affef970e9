/* From the attributes of a tree ensemble, by way of plain nodes, to the layout that the kernels walk. */
#pragma once

#include "engine/kernels/forest/forest.h"
#include "engine/ops/ml/ml.h"

/* Numbered as in TreeEnsemble. */
enum tree_mode {
    TREE_LEQ,
    TREE_LT,
    TREE_GTE,
    TREE_GT,
    TREE_EQ,
    TREE_NEQ,
    TREE_MEMBER,
    TREE_LEAF,
};

enum {
    TREES_MAX_ITEMS = 1 << 27, /* Of nodes, and of weights. It keeps positions within 32 bits. */
    TREES_MAX_TARGETS = 1 << 22,
    TREES_MAX_STEPS = 1 << 26, /* For one row, since that is the least that is done without yielding. */
};

struct tree_node {
    double threshold;
    uint32_t children[2]; /* For false, and for true. */
    uint32_t feature;
    uint32_t first; /* A leaf's weights, or a set's members in order. */
    uint32_t count;
    uint8_t mode;
    bool missing_is_true;
};

struct tree_weight {
    double weight;
    uint32_t target;
    uint32_t is_last; /* Of its leaf. */
};

/* Arrays that are needed only while loading, charged to the budget. */
struct scaffold {
    struct buffer *buffers[16];
    size_t count;
};

/* Zeroed. */
status *scaffold_add(struct scaffold *scaffold, size_t count, size_t item_bytes, void *out_pointer);
void scaffold_fini(struct scaffold *scaffold);

#define SCAFFOLD_NEW(scaffold, count, out_array) \
    scaffold_add(scaffold, count, sizeof **(out_array), out_array)

/* All positions are in range. Nodes may be shared, and may still form a cycle. */
struct trees {
    struct tree_node *nodes;
    uint32_t *roots;
    struct tree_weight *weights;
    double *members;
    size_t node_count;
    size_t root_count;
    size_t weight_count;
    size_t member_count;
    int64_t target_count; /* Set before reading. */
};

/* The forms of TreeEnsembleClassifier and TreeEnsembleRegressor, and that of TreeEnsemble. */
status *trees_read_by_ids(const struct node *node, bool is_classifier, struct scaffold *scaffold,
                          struct trees *trees);
status *trees_read_by_positions(const struct node *node, struct scaffold *scaffold, struct trees *trees);

/* For qsort(). */
int compare_doubles(const void *first, const void *second);

#define TREE_NO_WEIGHTS UINT32_MAX

struct packed_forest {
    struct buffer *buffer;
    struct forest forest;
    /* A leaf's payload is its first position here, or TREE_NO_WEIGHTS. If this is NULL, the payload is the
     * f32 that it adds to its tree's target. */
    const struct tree_weight *weights;
    bool scores_every_target; /* So its weights of zero have been left out. */
    int64_t features;         /* That the input must have at least. */
    double row_ns;
};

/* `sums` says that the leaves will be added up. It may change the trees' weights. */
status *trees_pack(struct trees *trees, bool sums, struct scaffold *scaffold, struct weights_cache *cache,
                   struct packed_forest *out_packed);
