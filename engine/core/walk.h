/* Visits the positions of several strided operands of one shape, a two-dimensional tile at a time. */
#pragma once

#include "base/arithmetic.h"
#include "base/shape.h"

enum {
    WALK_MAX_OPERANDS = 9
};

struct walk_axis {
    int64_t size;
    int64_t strides[WALK_MAX_OPERANDS]; /* In elements. */
};

struct walk {
    int operand_count;
    int rank; /* At least 2. The last two axes are the tiles' rows and columns. */
    int64_t tile_rows;
    int64_t tile_columns;
    int64_t tile_count;
    struct walk_axis axes[SHAPE_MAX_RANK];
};

struct walk_cursor {
    int64_t rows; /* Of this tile. */
    int64_t columns;
    int64_t offsets[WALK_MAX_OPERANDS]; /* Of its first element in each operand. */
    int64_t position[SHAPE_MAX_RANK];
};

/* Orders the axes of a shape that is not empty as operand 0 has them in memory, drops those of size 1, and
 * merges neighbours that every operand can cross with one stride. */
void walk_init(struct walk *walk, const struct shape *shape, const int64_t *const *strides,
               int operand_count);

/* Cuts the last two axes into tiles of at most `elements` elements and `columns` columns. */
void walk_set_tiles(struct walk *walk, int64_t elements, int64_t columns);

void walk_seek(const struct walk *walk, int64_t tile, struct walk_cursor *out_cursor);

static inline const struct walk_axis *walk_rows(const struct walk *walk)
{
    return &walk->axes[walk->rank - 2];
}

static inline const struct walk_axis *walk_columns(const struct walk *walk)
{
    return &walk->axes[walk->rank - 1];
}

/* How far a tile reaches along an axis. */
static inline int64_t walk_step(const struct walk *walk, int axis)
{
    if (axis == walk->rank - 1)
        return walk->tile_columns;
    return axis == walk->rank - 2 ? walk->tile_rows : 1;
}

static inline void walk_measure_tile(const struct walk *walk, struct walk_cursor *cursor)
{
    cursor->rows = MIN(walk->tile_rows, walk_rows(walk)->size - cursor->position[walk->rank - 2]);
    cursor->columns = MIN(walk->tile_columns, walk_columns(walk)->size - cursor->position[walk->rank - 1]);
}

/* After the last tile comes the first. */
static inline void walk_next(const struct walk *walk, struct walk_cursor *cursor)
{
    for (int axis = walk->rank - 1; axis >= 0; axis--) {
        int64_t step = walk_step(walk, axis);
        bool wraps = cursor->position[axis] + step >= walk->axes[axis].size;
        int64_t move = wraps ? -cursor->position[axis] : step;

        cursor->position[axis] += move;
        for (int operand = 0; operand < walk->operand_count; operand++)
            cursor->offsets[operand] += move * walk->axes[axis].strides[operand];
        if (!wraps)
            break;
    }
    walk_measure_tile(walk, cursor);
}
