/* How a method's work falls into units, which threads share.
 *
 * The outputs form blocks of rows, and each block meets the weights a tile of columns at a time. A layer with
 * too few tiles for a large server also cuts the rows of each into slices. A unit is one slice of one tile;
 * they count through a tile, then through a block. Neighbouring units run as one piece, so a small machine
 * pays nothing for the slices. */
#pragma once

#include "base/arithmetic.h"

struct grid {
    int64_t blocks;
    int64_t tiles;  /* In each block. */
    int64_t slices; /* In each tile. */
};

/* A range of units for one thread. */
struct unit_range {
    int64_t begin;
    int64_t end;
    void *scratch;
    bool resumes; /* This thread has just done the unit before `begin`, and its scratch is intact. */
};

/* Whole tiles of one block, or some slices of one tile. */
struct piece {
    int64_t block;
    int64_t first_tile;
    int64_t end_tile;
    int64_t first_slice;
    int64_t end_slice;
    bool opens; /* The scratch holds nothing of this block yet. */
};

struct span {
    int64_t first;
    int64_t count;
};

/* For blocks of at least `rows` rows, which are cut at multiples of `quantum`. */
struct grid grid_new(int64_t blocks, int64_t tiles, int64_t rows, int64_t quantum);

static inline int64_t grid_units(const struct grid *grid)
{
    return grid->blocks * grid->tiles * grid->slices;
}

/* Takes the next piece from the front of the range. False when that is empty. */
bool grid_next(const struct grid *grid, struct unit_range *range, struct piece *out_piece);

/* Deals `rows` evenly into `parts` at multiples of `quantum`, and gives the parts from `first` up to `end`.
 * The last part also gets the remainder. */
struct span deal_rows(int64_t rows, int64_t quantum, int64_t parts, int64_t first, int64_t end);

/* The piece's share of the `rows` of its block. */
static inline struct span piece_rows(const struct grid *grid, const struct piece *piece, int64_t rows,
                                     int64_t quantum)
{
    return deal_rows(rows, quantum, grid->slices, piece->first_slice, piece->end_slice);
}
