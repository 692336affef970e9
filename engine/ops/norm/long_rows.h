/* A run yields only between units, so a normalisation cuts a long row into pieces and takes three phases: it
 * measures each piece, joins each row's measures, and then writes each piece. */
#pragma once

#include "engine/ops/real.h"

enum {
    PIECE_ELEMENTS = 1 << 16,
    /* About a millisecond. Shorter rows are faster in one unit, which finds them in the cache again. */
    LONG_ROW_ELEMENTS = 1 << 19,
};

enum long_row_phase {
    PHASE_MEASURE,
    PHASE_JOIN,
    PHASE_WRITE,
};

/* In `run`: whether one of the functions below has lowered the call. */
static inline bool has_long_rows(const struct op_call *call)
{
    return call->phase_count > 1;
}

/* The temporary gets a measure of `measure_bytes` for each piece, row after row. */
void long_rows_lower(struct op_call *call, int64_t rows, int64_t pieces, size_t measure_bytes,
                     double piece_ns);

/* Layer and RMS normalisation, over rows of `size` elements of the first input. */
struct standardizer {
    int64_t size;
    double epsilon;
    bool subtracts_mean;
    /* Writes `count` elements from `first` on, which lie within `row`. */
    void (*write)(const struct op_call *call, int64_t row, int64_t first, int64_t count, double mean,
                  double factor);
};

void standardize_long_lower(struct op_call *call, int64_t size, double element_ns);
void standardize_long_run(const struct op_call *call, const struct op_work *work,
                          const struct standardizer *standardizer);

/* to = (from - mean) * factor * scale + bias. `scale` and `bias` may be NULL, and `to` may be `from`. */
void standardize_floats(float *to, const float *from, int64_t count, double mean, double factor,
                        const float *scale, const float *bias);

/* Softmax of the first input, in strips of up to SOFTMAX_STRIP columns. */
void softmax_long_lower(struct op_call *call, const struct axis_split *split, double element_ns);
void softmax_long_run(const struct op_call *call, const struct op_work *work, const struct axis_split *split,
                      bool logarithm);
