#include "engine/core/walk.h"

/* Tiles that cut an axis start on a multiple of the widest vector. */
enum {
    TILE_ALIGNMENT = 16
};

static int order_axes(const struct shape *shape, const int64_t *strides, int *out_order)
{
    int count = 0;

    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] == 1)
            continue;

        int at = count++;
        for (; at > 0 && llabs(strides[out_order[at - 1]]) < llabs(strides[axis]); at--)
            out_order[at] = out_order[at - 1];
        out_order[at] = axis;
    }
    return count;
}

static bool continues_last_axis(const struct walk *walk, const int64_t *const *strides, int axis,
                                int64_t size)
{
    for (int operand = 0; operand < walk->operand_count; operand++) {
        if (walk_columns(walk)->strides[operand] != strides[operand][axis] * size)
            return false;
    }
    return true;
}

void walk_init(struct walk *walk, const struct shape *shape, const int64_t *const *strides, int operand_count)
{
    int order[SHAPE_MAX_RANK];
    int count = order_axes(shape, strides[0], order);

    walk->operand_count = operand_count;
    walk->rank = 0;
    for (int place = 0; place < count; place++) {
        int axis = order[place];

        if (walk->rank == 0 || !continues_last_axis(walk, strides, axis, shape->dims[axis]))
            walk->axes[walk->rank++].size = 1;

        struct walk_axis *last = &walk->axes[walk->rank - 1];
        last->size *= shape->dims[axis];
        for (int operand = 0; operand < operand_count; operand++)
            last->strides[operand] = strides[operand][axis];
    }
    if (walk->rank < 2) {
        walk->axes[1] = walk->rank ? walk->axes[0] : (struct walk_axis){ .size = 1 };
        walk->axes[0] = (struct walk_axis){ .size = 1 };
        walk->rank = 2;
    }
}

/* The size of the fewest equal pieces of at most `limit`. */
static int64_t piece_size(int64_t size, int64_t limit)
{
    if (size <= limit)
        return size;
    if (limit < TILE_ALIGNMENT)
        return limit;
    return round_up(divide_up(size, divide_up(size, limit - limit % TILE_ALIGNMENT)), TILE_ALIGNMENT);
}

void walk_set_tiles(struct walk *walk, int64_t elements, int64_t columns)
{
    walk->tile_columns = piece_size(walk_columns(walk)->size, columns);
    walk->tile_rows = piece_size(walk_rows(walk)->size, elements / walk->tile_columns);
    walk->tile_count = 1;
    for (int axis = 0; axis < walk->rank; axis++)
        walk->tile_count *= divide_up(walk->axes[axis].size, walk_step(walk, axis));
}

void walk_seek(const struct walk *walk, int64_t tile, struct walk_cursor *out_cursor)
{
    *out_cursor = (struct walk_cursor){ 0 };
    for (int axis = walk->rank - 1; axis >= 0 && tile; axis--) {
        int64_t step = walk_step(walk, axis);
        int64_t tiles = divide_up(walk->axes[axis].size, step);

        out_cursor->position[axis] = tile % tiles * step;
        tile /= tiles;
        for (int operand = 0; operand < walk->operand_count; operand++)
            out_cursor->offsets[operand] += out_cursor->position[axis] * walk->axes[axis].strides[operand];
    }
    walk_measure_tile(walk, out_cursor);
}
