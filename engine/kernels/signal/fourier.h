/* The fast Fourier transform in f64, of several signals side by side so that the vectors run across them. */
#pragma once

#include "engine/core/cpu.h"

#include <stdint.h>

struct complex_array {
    double *real;
    double *imaginary;
};

struct fourier {
    int64_t length;
    int64_t signals;            /* Sample `t` of signal `s` is at t * signals + s. */
    struct complex_array roots; /* exp(-2 pi i t / length), for each t. */
    struct complex_array data;
    struct complex_array spare; /* As large as `data`. The two may trade places. */

    /* The work is a series of passes over the data. If `pieces` is not 0, all of them come out empty but for
     * one piece of the pass with this number. A pass's pieces are independent. */
    int64_t pass;
    int64_t piece;
    int64_t pieces;
};

struct fourier_range {
    int64_t begin;
    int64_t end;
};

/* Begins the next pass, and gives those of its `count` items that are to be done. */
static inline struct fourier_range fourier_next_pass(struct fourier *fourier, int64_t count)
{
    if (fourier->pieces == 0)
        return (struct fourier_range){ 0, count };
    if (fourier->pass-- != 0)
        return (struct fourier_range){ 0, 0 };
    return (struct fourier_range){ count * fourier->piece / fourier->pieces,
                                   count * (fourier->piece + 1) / fourier->pieces };
}

/* Of the next stage, which is one pass, when transforms of `length` above 1 are left to do. */
static inline int64_t fourier_radix(int64_t length)
{
    int64_t radix = length % 4 == 0 ? 4 : 2;

    while (length % radix != 0)
        radix++;
    return radix;
}

/* The time that it takes grows with the sum of the length's prime factors. */
SIMD_DECLARE(void, fourier_transform, (struct fourier * fourier));
