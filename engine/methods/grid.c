#include "engine/methods/grid.h"

enum {
    /* Slices as tall as a microkernel lose little, so they go on to this many units. */
    WANTED_UNITS = 64,
    MICROKERNEL_ROWS = 6,
    /* Thinner ones wait for their own sums, which still beats an idle core. */
    NEEDED_UNITS = 32,
    LEAST_ROWS = 2,
};

struct grid grid_new(int64_t blocks, int64_t tiles, int64_t rows, int64_t quantum)
{
    int64_t wanted = MIN(divide_up(WANTED_UNITS, blocks * tiles), rows / MAX(quantum, MICROKERNEL_ROWS));
    int64_t needed = MIN(divide_up(NEEDED_UNITS, blocks * tiles), rows / MAX(quantum, LEAST_ROWS));

    return (struct grid){ .blocks = blocks, .tiles = tiles, .slices = MAX(MAX(wanted, needed), 1) };
}

bool grid_next(const struct grid *grid, struct unit_range *range, struct piece *out_piece)
{
    int64_t left = range->end - range->begin;

    if (left <= 0)
        return false;
    int64_t slice = range->begin % grid->slices;
    int64_t tile = range->begin / grid->slices % grid->tiles;
    int64_t tiles = slice > 0 ? 1 : CLAMP(left / grid->slices, 1, grid->tiles - tile);
    int64_t slices = MIN(left, grid->slices - slice);

    *out_piece = (struct piece){
        .block = range->begin / grid->slices / grid->tiles,
        .first_tile = tile,
        .end_tile = tile + tiles,
        .first_slice = slice,
        .end_slice = slice + slices,
        .opens = !range->resumes || (tile == 0 && slice == 0),
    };
    range->begin += tiles * slices;
    range->resumes = true;
    return true;
}

struct span deal_rows(int64_t rows, int64_t quantum, int64_t parts, int64_t first, int64_t end)
{
    int64_t begin = share_start(rows / quantum, parts, first) * quantum;

    return (struct span){ begin,
                          (end == parts ? rows : share_start(rows / quantum, parts, end) * quantum) - begin };
}
