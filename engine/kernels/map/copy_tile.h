/* Copies a two-dimensional piece between any strides, by the best means that they allow. */
#pragma once

#include "engine/core/cpu.h"

#include <stddef.h>
#include <stdint.h>

/* Strides are in elements, and those of the source can be zero or negative. */
struct tile {
    int64_t rows;
    int64_t columns;
    int64_t to_row;
    int64_t to_column;
    int64_t from_row;
    int64_t from_column;
};

/* Elements have 1, 2, 4 or 8 bytes. The two sides do not overlap. */
SIMD_DECLARE(void, copy_tile, (void *to, const void *from, size_t element_bytes, const struct tile *tile));

/* `count` elements, each side with a stride of its own. */
static inline void copy_strided(void *to, int64_t to_stride, const void *from, int64_t from_stride,
                                size_t element_bytes, int64_t count)
{
    SIMD_PICK(copy_tile)(to, from, element_bytes, &(struct tile){ 1, count, 0, to_stride, 0, from_stride });
}

static inline void fill_elements(void *to, const void *element, size_t element_bytes, int64_t count)
{
    copy_strided(to, 1, element, 0, element_bytes, count);
}
