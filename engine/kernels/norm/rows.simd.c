#include "engine/kernels/norm/rows.h"

#include "engine/kernels/simd/trigonometry.h"

SIMD_INLINE vf exp_nonpositive(vf x)
{
    return vf_exp2_gradual(x * LOG2_E);
}

/* Lanes past the end are -infinity, which weighs nothing. */
SIMD_INLINE vf load_scores(const float *from, int64_t count)
{
    return count >= LANES ? vf_load(from)
                          : vf_select(vi_first(count), vf_load_part(from, count), vf_splat(-INFINITY));
}

/* Counts the peaks, whose weight is 1, and returns the other weights. Added to 1, those would lose the digits
 * that make up a log-probability near 0. */
SIMD_INLINE vf set_peaks_apart(vf shifted, vf weight, vf *peaks)
{
    *peaks += vf_select(shifted == 0, vf_splat(1), (vf){ 0 });
    return vf_select(shifted == 0, (vf){ 0 }, weight);
}

float SIMD_NAME(row_peak)(const float *from, int64_t count)
{
    vf highest = vf_splat(-INFINITY);

    for (int64_t index = 0; index < count; index += LANES)
        highest = vf_max(load_scores(from + index, count - index), highest);
    return vf_highest(highest);
}

void SIMD_NAME(softmax_row)(float *to, const float *from, int64_t count, bool logarithm)
{
    float peak = SIMD_NAME(row_peak)(from, count);
    vf sums = { 0 };
    vf peaks = { 0 };

    for (int64_t index = 0; index < count; index += LANES) {
        vf shifted = load_scores(from + index, count - index) - peak;
        vf weight = exp_nonpositive(shifted);

        sums += logarithm ? set_peaks_apart(shifted, weight, &peaks) : weight;
        vf_store_part(to + index, logarithm ? shifted : weight, count - index);
    }
    float factor = logarithm ? 1 : 1 / vf_sum(sums);
    float shift = logarithm ? -log1pf(vf_sum(peaks) - 1 + vf_sum(sums)) : 0;
    for (int64_t index = 0; index < count; index += LANES)
        vf_store_part(to + index, vf_load_part(to + index, count - index) * factor + shift, count - index);
}

void SIMD_NAME(softmax_columns)(float *to, const float *from, int64_t count, int64_t columns, int64_t stride,
                                bool logarithm)
{
    for (; columns > 0; columns -= LANES) {
        vf peak = vf_splat(-INFINITY);
        vf sum = { 0 };
        vf peaks = { 0 };

        for (int64_t row = 0; row < count; row++)
            peak = vf_max(vf_load_part(from + row * stride, columns), peak);
        for (int64_t row = 0; row < count; row++) {
            vf shifted = vf_load_part(from + row * stride, columns) - peak;
            vf weight = exp_nonpositive(shifted);

            sum += logarithm ? set_peaks_apart(shifted, weight, &peaks) : weight;
            vf_store_part(to + row * stride, logarithm ? shifted : weight, columns);
        }
        vf factor = logarithm ? vf_splat(1) : 1 / sum;
        vf shift = logarithm ? -vf_log1p(peaks - 1 + sum) : (vf){ 0 };
        for (int64_t row = 0; row < count; row++)
            vf_store_part(to + row * stride, vf_load_part(to + row * stride, columns) * factor + shift,
                          columns);
        if (columns > LANES) {
            to += LANES;
            from += LANES;
        }
    }
}

void SIMD_NAME(softmax_measure)(const float *from, int64_t count, int64_t columns, int64_t stride,
                                struct softmax_measure *out_measures)
{
    for (int64_t first = 0; first < columns; first += LANES) {
        int64_t left = columns - first;
        vf peak = vf_splat(-INFINITY);
        vf peaks = { 0 };
        vf rest = { 0 };

        for (int64_t row = 0; row < count; row++)
            peak = vf_max(vf_load_part(from + first + row * stride, left), peak);

        /* A block that is all masked weighs nothing, and must not make NaN of the others. */
        vf centre = vf_select(peak == -INFINITY, (vf){ 0 }, peak);
        for (int64_t row = 0; row < count; row++) {
            vf shifted = vf_load_part(from + first + row * stride, left) - centre;

            rest += set_peaks_apart(shifted, exp_nonpositive(shifted), &peaks);
        }
        for (int64_t lane = 0; lane < MIN(left, LANES); lane++)
            out_measures[first + lane] = (struct softmax_measure){ peak[lane], peaks[lane], rest[lane] };
    }
}

void SIMD_NAME(softmax_write)(float *to, const float *from, int64_t count, int64_t columns, int64_t stride,
                              const struct softmax_measure *measures, bool logarithm)
{
    for (int64_t first = 0; first < columns; first += LANES) {
        int64_t left = columns - first;
        vf peak = { 0 };
        vf term = { 0 };

        for (int64_t lane = 0; lane < MIN(left, LANES); lane++) {
            const struct softmax_measure *total = &measures[first + lane];

            peak[lane] = (float)total->peak;
            term[lane] =
                (float)(logarithm ? log1p(total->peaks - 1 + total->rest) : 1 / (total->peaks + total->rest));
        }
        for (int64_t at = first; at < first + count * stride; at += stride) {
            vf shifted = vf_load_part(from + at, left) - peak;

            vf_store_part(to + at, logarithm ? shifted - term : exp_nonpositive(shifted) * term, left);
        }
    }
}

/* The mean of the elements' distances from `centre`, or of their squares. */
SIMD_INLINE float mean_about(const float *from, int64_t count, float centre, bool squares)
{
    enum {
        CHAINS = 4,
        STEP = CHAINS * LANES,
        /* Long rows go to a double in runs, so that the error does not grow with them. */
        RUN = 256 * STEP
    };
    double total = 0;

    for (int64_t index = 0; index < count;) {
        int64_t end = MIN(count, index + RUN);
        vf sums[CHAINS] = { 0 };

        for (; index + STEP <= end; index += STEP) {
            for (int64_t chain = 0; chain < CHAINS; chain++) {
                vf distance = vf_load(from + index + chain * LANES) - centre;

                sums[chain] += squares ? distance * distance : distance;
            }
        }
        for (; index < end; index += LANES) {
            vf distance = vf_load_part(from + index, end - index) - centre;

            distance = vf_select(vi_first(MIN(LANES, end - index)), distance, (vf){ 0 });
            sums[0] += squares ? distance * distance : distance;
        }
        total += vf_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
    return (float)(total / (double)count);
}

struct row_statistics SIMD_NAME(normalize_row)(float *to, const float *from, int64_t count,
                                               const float *scale, const float *bias, float epsilon)
{
    float mean = mean_about(from, count, 0, false);
    float factor = 1 / sqrtf(mean_about(from, count, mean, true) + epsilon);
    int64_t index = 0;

    for (; scale && bias && index + LANES <= count; index += LANES)
        vf_store(to + index,
                 (vf_load(from + index) - mean) * factor * vf_load(scale + index) + vf_load(bias + index));
    for (; index < count; index += LANES) {
        vf result = (vf_load_part(from + index, count - index) - mean) * factor;

        if (scale)
            result *= vf_load_part(scale + index, count - index);
        if (bias)
            result += vf_load_part(bias + index, count - index);
        vf_store_part(to + index, result, count - index);
    }
    return (struct row_statistics){ mean, factor };
}
