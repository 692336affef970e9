/* A layer's weights as tiles of columns for oneDNN's matmul, and the primitives that multiply them.
 *
 * oneDNN compiles a primitive for one M, which takes a millisecond or two. So any M is put together from a
 * few heights, and a new length finds its primitives compiled. The tile of weights stays in the cache from
 * one height to the next. */
#pragma once

#include "engine/dnnl/matmul.h"
#include "engine/methods/method.h"

enum {
    MATMUL_HEIGHT_COUNT = 12,
    MATMUL_ROW_QUANTUM = 16, /* Its multiples take the fewest heights, and fill the tiles of AMX. */
};

/* Each group has `count` tiles of `width` columns, of which the last may have fewer. */
struct matmul_tiles {
    int64_t width;
    int64_t count;
    size_t tile_bytes;

    struct matmul matmul;
    const struct primitive *primitives[2][MATMUL_HEIGHT_COUNT]; /* For the others, and for the last. */
    size_t scratchpad_bytes;
    const char *name;
    bool rounds_by_height; /* A row's bits depend on the height that it is part of. */
};

/* Whether oneDNN has tuned code for the layer, which neither saturates nor rounds its integers. */
bool matmul_tiles_accept(const struct filter *filter, const struct filter_weights *weights,
                         const struct op_env *env, int64_t width);

status *matmul_tiles_init(struct matmul_tiles *tiles, const struct filter *filter, const struct op_env *env,
                          int64_t width);

static inline size_t matmul_tiles_bytes(const struct matmul_tiles *tiles, const struct filter *filter)
{
    return (size_t)(filter->groups * tiles->count) * tiles->tile_bytes;
}

/* Bytes become signed, and `out_sums` gets their sum for each output channel. */
status *matmul_tiles_pack(const struct matmul_tiles *tiles, const struct filter *filter,
                          const struct op_env *env, const struct filter_weights *weights, void *packed,
                          int32_t *out_sums);

/* The most rows that one call takes, of a positive count. */
int64_t matmul_tiles_height(int64_t rows);

/* Has the arena hold the primitives for so many rows. The caller has set the strides, the type of C and the
 * post-ops of tiles->matmul. */
status *matmul_tiles_hold(struct matmul_tiles *tiles, int64_t rows, const struct op_env *env,
                          struct arena *arena);

/* `rows` is a sum of heights that are held. `tile` counts through all groups, and operands.weights is the
 * first of all. */
status *matmul_tiles_run(const struct matmul_tiles *tiles, int64_t tile, int64_t rows,
                         struct primitive_operands operands);
