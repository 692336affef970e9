/* Discrete Fourier transforms of any length. A length with a large prime factor becomes a convolution with a
 * chirp (Bluestein's method), so that every length takes time n log n. */
#pragma once

#include "engine/kernels/signal/fourier.h"

#include <stddef.h>

struct spectrum {
    int64_t length;
    int64_t padded_length; /* That of the transforms which are run; above `length` for a convolution. */
};

struct spectrum spectrum_for_length(int64_t length);

/* For one signal. */
double spectrum_cost_ns(const struct spectrum *spectrum);
size_t spectrum_scratch_bytes(const struct spectrum *spectrum);

/* How many passes spectrum_fill_filter() and spectrum_transform() make. */
int64_t spectrum_filter_passes(const struct spectrum *spectrum);
int64_t spectrum_transform_passes(const struct spectrum *spectrum);

/* The tables are filled in two steps: the roots, in any ranges of `padded_length`, and then the filter, with
 * room for one signal from spectrum_begin(). */
size_t spectrum_table_bytes(const struct spectrum *spectrum);
void spectrum_fill_roots(const struct spectrum *spectrum, void *tables, int64_t begin, int64_t end);
void spectrum_fill_filter(const struct spectrum *spectrum, void *tables, struct fourier *fourier);

/* Makes room for `signals` in the scratch. The caller fills the first `length` samples of the result's
 * `data`, and finds their transform there after spectrum_transform(). */
struct fourier spectrum_begin(const struct spectrum *spectrum, void *tables, void *scratch, int64_t signals);
void spectrum_transform(const struct spectrum *spectrum, void *tables, struct fourier *fourier);
