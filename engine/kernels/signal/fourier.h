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
};

/* The time that it takes grows with the sum of the length's prime factors. */
SIMD_DECLARE(void, fourier_transform, (struct fourier * fourier));
