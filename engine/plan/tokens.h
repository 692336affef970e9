/* Which token an element belongs to. Tokens are numbered by text, then by position.
 *
 * A storage is taken to be [texts][outer][length][inner]. That is only a labelling: any one is sound, since
 * a step and its readers are held to the same. A wrong guess makes their maps disagree, and nothing is
 * skipped. */
#pragma once

#include "engine/core/tensor.h"

struct token_grid {
    int64_t texts;
    int64_t length;
};

static inline int64_t token_count(struct token_grid grid)
{
    return grid.texts * grid.length;
}

struct token_layout {
    int64_t outer;       /* Such as the heads, where they come before the positions. */
    int64_t inner_bytes; /* 0 for a storage that has no tokens. */
};

/* The token of a view's element is `first`, plus its index times the step along each axis. */
struct token_map {
    int64_t first;
    int64_t steps[SHAPE_MAX_RANK]; /* 0 for an axis of size 1. */
};

/* The layout of a gapless tensor whose positions are `stride` elements apart. False if there is none. */
bool token_layout_find(struct token_grid grid, const struct tensor *tensor, int64_t stride,
                       struct token_layout *out_layout);

static inline int64_t token_at(struct token_grid grid, struct token_layout layout, int64_t offset_bytes)
{
    int64_t row = offset_bytes / layout.inner_bytes;

    return layout.outer == 1 ? row : row / (layout.outer * grid.length) * grid.length + row % grid.length;
}

/* False if an axis of the view runs from one token into another at uneven places. */
bool token_map_find(struct token_grid grid, struct token_layout layout, const struct tensor *view,
                    int64_t offset_bytes, struct token_map *out_map);

/* Whether the elements of two views that broadcasting would pair are of the same token. */
bool token_maps_agree(const struct token_map *a, const struct shape *a_shape, const struct token_map *b,
                      const struct shape *b_shape);

/* `shape`, with a size of 1 along each axis that stays within a token. */
struct shape token_map_axes(const struct token_map *map, const struct shape *shape);

/* Adds `flag` at each token that the view touches. */
void token_map_mark(const struct token_map *map, const struct shape *shape, uint8_t flag, uint8_t *flags);
