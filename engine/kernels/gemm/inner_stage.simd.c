#include "engine/kernels/gemm/simd_inner.h"

/* Outside this range, a row's sum of squares may have overflowed or lost its terms. */
#define LEAST_SQUARES 0x1p-80F
#define MOST_SQUARES 0x1p80F

/* Of a scaled value. A row needs more of these than a column's tiny weights could hide. */
#define LARGE 0x1p-3F
#define SPARE_LARGE 16
/* The mean square of a1 a2 for each depth, which is a third unless two outliers are paired. */
#define MOST_PAIR_SQUARE 16

static void stage_unscaled(const float *from, int64_t depth, struct inner_row *to)
{
    vf nonzero = { 0 };

    for (int64_t at = 0; at < depth; at += LANES) {
        vf value = vf_load_part(from + at, depth - at);

        vf_store(to->values + at, value);
        nonzero += inner_one_where(value != 0);
    }
    /* A scale of zero gives a row of zeros its exact sums at full speed. */
    to->kind = vf_sum(nonzero) > 0 ? INNER_ROW_UNSCALED : INNER_ROW_PAIRED;
    to->scale = to->pairs = 0;
}

/* Returns the sum of their squares. */
static float apply_factors(const struct inner_weights *weights, const float *from, float *values)
{
    const int64_t depth = weights->depth;
    const int64_t grouped = inner_grouped_depth(depth);
    const float *factors = weights->data;
    vf squares[3] = { 0 };

    for (int64_t first = 0; first < grouped; first += INNER_GROUP) {
        UNROLLED
        for (int64_t part = 0; part < 3; part++) {
            vf value = vf_load(from + first + part * LANES) * vf_load(factors + first + part * LANES);

            vf_store(values + first + part * LANES, value);
            squares[part] += value * value;
        }
    }
    for (int64_t at = grouped; at < depth; at += LANES) {
        vf value = vf_load_part(from + at, depth - at) * vf_load_part(factors + at, depth - at);

        vf_store(values + at, value);
        squares[0] += value * value;
    }
    return vf_sum(squares[0] + squares[1] + squares[2]);
}

SIMD_INLINE vf scale_values(float *values, float factor, vi *large)
{
    vf scaled = vf_load(values) * factor;

    vf_store(values, scaled);
    *large -= vf_abs(scaled) >= LARGE;
    return scaled;
}

void SIMD_NAME(inner_stage_row)(const struct inner_weights *weights, const float *from, struct inner_row *to)
{
    const int64_t depth = weights->depth;
    const int64_t grouped = inner_grouped_depth(depth);
    const float squares = apply_factors(weights, from, to->values);

    if (!(squares >= LEAST_SQUARES && squares <= MOST_SQUARES)) {
        stage_unscaled(from, depth, to);
        return;
    }

    const float scale = inner_root_power(squares / (float)depth);
    const float factor = 1 / scale;
    vf pairs = { 0 };
    vf pair_squares = { 0 };
    vi large = { 0 };

    for (float *group = to->values; group < to->values + grouped; group += INNER_GROUP) {
        vf first = scale_values(group, factor, &large);
        vf pair = first * scale_values(group + LANES, factor, &large);

        scale_values(group + 2 * (int64_t)LANES, factor, &large);
        pairs += pair;
        pair_squares += pair * pair;
    }
    for (int64_t at = grouped; at < depth; at += LANES)
        scale_values(to->values + at, factor, &large);

    const float most_tiny = weights->data[depth];
    bool is_even = vf_sum(__builtin_convertvector(large, vf)) >= 1.5F * most_tiny + SPARE_LARGE &&
                   vf_sum(pair_squares) <= MOST_PAIR_SQUARE * (float)depth;
    to->kind = is_even ? INNER_ROW_PAIRED : INNER_ROW_PLAIN;
    to->scale = scale;
    to->pairs = vf_sum(pairs);
}
