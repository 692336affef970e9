#include "engine/plan/tokens.h"

bool token_layout_find(struct token_grid grid, const struct tensor *tensor, int64_t stride,
                       struct token_layout *out_layout)
{
    int64_t count = tensor_count(tensor);

    if (stride <= 0 || count == 0 || count % stride != 0 || count / stride % token_count(grid) != 0)
        return false;
    *out_layout = (struct token_layout){ count / stride / token_count(grid),
                                         stride * (int64_t)tensor_element_bytes(tensor) };
    return true;
}

/* A distance within a storage, along each of its axes. */
struct digits {
    int64_t texts;
    int64_t outer;
    int64_t positions;
    int64_t bytes;
};

/* Where nothing lies between them, positions run on from one text into the next. */
static struct digits split_distance(struct token_grid grid, struct token_layout layout, int64_t bytes)
{
    int64_t rows = bytes / layout.inner_bytes;

    if (layout.outer == 1)
        return (struct digits){ .positions = rows, .bytes = bytes % layout.inner_bytes };
    return (struct digits){ rows / grid.length / layout.outer, rows / grid.length % layout.outer,
                            rows % grid.length, bytes % layout.inner_bytes };
}

bool token_map_find(struct token_grid grid, struct token_layout layout, const struct tensor *view,
                    int64_t offset_bytes, struct token_map *out_map)
{
    int64_t element_bytes = (int64_t)tensor_element_bytes(view);
    struct digits reach = split_distance(grid, layout, offset_bytes);

    *out_map = (struct token_map){ reach.texts * grid.length + reach.positions };
    for (int axis = 0; axis < view->shape.rank; axis++) {
        int64_t last = view->shape.dims[axis] - 1;

        if (last == 0)
            continue;
        if (last < 0 || view->strides[axis] < 0)
            return false;

        struct digits step = split_distance(grid, layout, view->strides[axis] * element_bytes);
        out_map->steps[axis] = step.texts * grid.length + step.positions;
        reach.outer += last * step.outer;
        reach.positions += last * step.positions;
        reach.bytes += last * step.bytes;
    }
    return reach.bytes + element_bytes <= layout.inner_bytes &&
           (layout.outer == 1 || (reach.positions < grid.length && reach.outer < layout.outer));
}

bool token_maps_agree(const struct token_map *a, const struct shape *a_shape, const struct token_map *b,
                      const struct shape *b_shape)
{
    for (int from_end = 1; from_end <= MAX(a_shape->rank, b_shape->rank); from_end++) {
        int a_axis = a_shape->rank - from_end;
        int b_axis = b_shape->rank - from_end;
        int64_t step = a_axis < 0 ? 0 : a->steps[a_axis];

        if (step != (b_axis < 0 ? 0 : b->steps[b_axis]) ||
            (step != 0 && a_shape->dims[a_axis] != b_shape->dims[b_axis]))
            return false;
    }
    return a->first == b->first;
}

struct shape token_map_axes(const struct token_map *map, const struct shape *shape)
{
    struct shape axes = *shape;

    for (int axis = 0; axis < axes.rank; axis++) {
        if (map->steps[axis] == 0)
            axes.dims[axis] = 1;
    }
    return axes;
}

void token_map_mark(const struct token_map *map, const struct shape *shape, uint8_t flag, uint8_t *flags)
{
    struct shape axes = token_map_axes(map, shape);

    for (int64_t index = 0, count = shape_count(&axes); index < count; index++)
        flags[map->first + strided_offset(axes.dims, map->steps, axes.rank, index)] |= flag;
}
