#include "engine/kernels/map/copy_tile.h"

#include "engine/kernels/simd/vector.h"

/* Everything inline here takes `size`, the element's bytes, as a constant. */

typedef uint8_t vu8 __attribute__((vector_size(LANES)));

enum {
    SHORT_SIDE = 4, /* Along a shorter side than this, calls and shuffles cost more than they save. */
    COLOURS = 3,
};

static struct tile flipped(struct tile tile)
{
    return (struct tile){ tile.columns, tile.rows,        tile.to_column,
                          tile.to_row,  tile.from_column, tile.from_row };
}

SIMD_INLINE void copy_elements(char *to, const char *from, int64_t size, struct tile tile)
{
    if (tile.columns < SHORT_SIDE && tile.rows > tile.columns)
        tile = flipped(tile);
    for (int64_t row = 0; row < tile.rows; row++) {
        for (int64_t column = 0; column < tile.columns; column++)
            memcpy(to + (row * tile.to_row + column * tile.to_column) * size,
                   from + (row * tile.from_row + column * tile.from_column) * size, (size_t)size);
    }
}

SIMD_INLINE void fill_rows(char *to, const char *from, int64_t size, struct tile tile)
{
    for (int64_t row = 0; row < tile.rows; row++) {
        char *start = to + row * tile.to_row * size;
        uint64_t element = 0;
        int64_t column = 0;

        memcpy(&element, from + row * tile.from_row * size, (size_t)size);

        typedef uint64_t words __attribute__((vector_size(sizeof(vf))));
        words pattern = (words){ 0 } + element * (UINT64_MAX / (UINT64_MAX >> (64 - 8 * size)));
        int64_t lanes = (int64_t)sizeof pattern / size;
        for (; column + lanes <= tile.columns; column += lanes)
            memcpy(start + column * size, &pattern, sizeof pattern);
        if (column > 0) {
            memcpy(start + (tile.columns - lanes) * size, &pattern, sizeof pattern);
            continue;
        }
        for (; column < tile.columns; column++)
            memcpy(start + column * size, &element, (size_t)size);
    }
}

/* Each element gets a lane of its own, so that one transposition serves sizes up to 4. */
SIMD_INLINE vf load_lanes(const char *from, int64_t size, int64_t count)
{
    if (size == 4)
        return vf_load_part((const float *)from, count);
    if (size == 2)
        return vf_load_bf16_part((const uint16_t *)from, count);

    vu8 bytes = { 0 };
    if (count >= LANES)
        memcpy(&bytes, from, sizeof bytes);
    else
        memcpy(&bytes, from, (size_t)count);
    return (vf) __builtin_convertvector(__builtin_convertvector(bytes, vu16), vu);
}

SIMD_INLINE void store_lanes(char *to, vf lanes, int64_t size, int64_t count)
{
    if (size == 4) {
        vf_store_part((float *)to, lanes, count);
        return;
    }

    vu16 halves = __builtin_convertvector(size == 2 ? (vu)lanes >> 16 : (vu)lanes, vu16);
    vu8 bytes = __builtin_convertvector(halves, vu8);
    const void *packed = size == 2 ? (const void *)&halves : (const void *)&bytes;
    if (count >= LANES)
        memcpy(to, packed, (size_t)(LANES * size));
    else
        memcpy(to, packed, (size_t)(count * size));
}

SIMD_INLINE void transpose_square(char *to, const char *from, int64_t size, struct tile tile)
{
    vf square[LANES];

#pragma GCC unroll 16
    for (int64_t column = 0; column < LANES; column++)
        square[column] = load_lanes(from + column * tile.from_column * size, size, LANES);
    vf_transpose(square);
#pragma GCC unroll 16
    for (int64_t row = 0; row < LANES; row++)
        store_lanes(to + row * tile.to_row * size, square[row], size, LANES);
}

/* For a tile with a side of less than a vector. Not worth compiling for each size. */
static __attribute__((noinline)) void transpose_part(char *to, const char *from, int64_t size,
                                                     struct tile tile)
{
    vf square[LANES];

#pragma GCC unroll 1
    for (int64_t column = 0; column < LANES; column++)
        square[column] =
            load_lanes(from + MIN(column, tile.columns - 1) * tile.from_column * size, size, tile.rows);
    vf_transpose(square);
#pragma GCC unroll 1
    for (int64_t row = 0; row < MIN(tile.rows, LANES); row++)
        store_lanes(to + row * tile.to_row * size, square[row], size, tile.columns);
}

/* The last square along each side overlaps the one before it. */
SIMD_INLINE void transpose(char *to, const char *from, int64_t size, struct tile tile)
{
    for (int64_t next_row = 0; next_row < tile.rows; next_row += LANES) {
        for (int64_t next_column = 0; next_column < tile.columns; next_column += LANES) {
            int64_t row = MIN(next_row, MAX(tile.rows - LANES, 0));
            int64_t column = MIN(next_column, MAX(tile.columns - LANES, 0));
            char *square_to = to + (row * tile.to_row + column) * size;
            const char *square_from = from + (row + column * tile.from_column) * size;

            if (tile.rows >= LANES && tile.columns >= LANES)
                transpose_square(square_to, square_from, size, tile);
            else
                transpose_part(square_to, square_from, size, tile);
        }
    }
}

/* Planes to pixels, and back. */
SIMD_INLINE void interleave(char *restrict to, const char *restrict from, int64_t size, struct tile tile)
{
    for (int64_t row = 0; row < tile.rows; row++) {
        for (int64_t colour = 0; colour < COLOURS; colour++)
            memcpy(to + (row * COLOURS + colour) * size, from + (colour * tile.from_column + row) * size,
                   (size_t)size);
    }
}

SIMD_INLINE void separate(char *restrict to, const char *restrict from, int64_t size, struct tile tile)
{
#pragma omp simd
    for (int64_t column = 0; column < tile.columns; column++) {
        for (int64_t colour = 0; colour < COLOURS; colour++)
            memcpy(to + (colour * tile.to_row + column) * size, from + (column * COLOURS + colour) * size,
                   (size_t)size);
    }
}

SIMD_INLINE void copy_sized(char *to, const char *from, int64_t size, struct tile tile)
{
    bool transposes = tile.to_column == 1 && tile.from_row == 1 && size <= 4;

    if (tile.to_column == 1 && tile.from_column == 0 && tile.columns >= SHORT_SIDE)
        fill_rows(to, from, size, tile);
    else if (transposes && size > 1 && tile.columns == COLOURS && tile.to_row == COLOURS)
        interleave(to, from, size, tile);
    else if (transposes && size == 4 && tile.rows == COLOURS && tile.from_column == COLOURS)
        separate(to, from, size, tile);
    else if (transposes && tile.rows >= SHORT_SIDE && tile.columns >= SHORT_SIDE)
        transpose(to, from, size, tile);
    else
        copy_elements(to, from, size, tile);
}

static bool copy_runs(char *to, const char *from, int64_t size, struct tile tile)
{
    if (tile.to_column != 1 || tile.from_column != 1)
        return false;
    if (tile.rows == 1 || (tile.to_row == tile.columns && tile.from_row == tile.columns)) {
        memcpy(to, from, (size_t)(tile.rows * tile.columns * size));
        return true;
    }
    if (tile.columns < SHORT_SIDE)
        return false;
    for (int64_t row = 0; row < tile.rows; row++)
        memcpy(to + row * tile.to_row * size, from + row * tile.from_row * size,
               (size_t)(tile.columns * size));
    return true;
}

void SIMD_NAME(copy_tile)(void *to, const void *from, size_t element_bytes, const struct tile *tile)
{
    struct tile upright = tile->columns == 1 ? flipped(*tile) : *tile;

    if (copy_runs(to, from, (int64_t)element_bytes, upright))
        return;
    if (element_bytes == 1)
        copy_sized(to, from, 1, upright);
    else if (element_bytes == 2)
        copy_sized(to, from, 2, upright);
    else if (element_bytes == 4)
        copy_sized(to, from, 4, upright);
    else
        copy_sized(to, from, 8, upright);
}
