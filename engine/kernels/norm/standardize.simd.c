#include "engine/kernels/norm/standardize.h"

#include "engine/kernels/simd/math.h"

enum {
    CHAINS = 4,
    COLUMN_BLOCK = 1024,
};

/* Of the distances from `centre`, or of their squares. */
SIMD_INLINE float sum_distances(const float *x, int64_t count, float centre, bool squared)
{
    vf sums[CHAINS] = { 0 };
    int64_t index = 0;

    for (; index + (int64_t)CHAINS * LANES <= count; index += (int64_t)CHAINS * LANES) {
        for (int64_t chain = 0; chain < CHAINS; chain++) {
            vf distance = vf_load(x + index + chain * LANES) - centre;

            sums[chain] += squared ? distance * distance : distance;
        }
    }
    for (; index < count; index += LANES) {
        int64_t left = MIN(count - index, LANES);
        vf distance = vf_select(vi_first(left), vf_load_part(x + index, left) - centre, (vf){ 0 });

        sums[0] += squared ? distance * distance : distance;
    }
    return vf_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

struct moments SIMD_NAME(row_moments)(const float *x, int64_t count)
{
    double mean = x[0] + (double)sum_distances(x, count, x[0], false) / (double)count;

    return (struct moments){ mean, sum_distances(x, count, (float)mean, true) };
}

/* One pass is enough: measured from the first row, the two sums cannot cancel by more than the row count. */
void SIMD_NAME(column_moments)(const float *x, int64_t rows, int64_t columns, struct moments *out_moments)
{
    for (int64_t first = 0; first < columns; first += COLUMN_BLOCK) {
        int64_t count = MIN(columns - first, COLUMN_BLOCK);
        float sums[COLUMN_BLOCK];
        float squares[COLUMN_BLOCK];

        memset(sums, 0, (size_t)round_up(count, LANES) * sizeof(float));
        memset(squares, 0, (size_t)round_up(count, LANES) * sizeof(float));
        for (int64_t row = 1; row < rows; row++) {
            for (int64_t at = 0; at < count; at += LANES) {
                vf distance = vf_load_part(x + row * columns + first + at, count - at) -
                              vf_load_part(x + first + at, count - at);

                vf_store(sums + at, vf_load(sums + at) + distance);
                vf_store(squares + at, vf_load(squares + at) + distance * distance);
            }
        }
        for (int64_t at = 0; at < count; at++) {
            double offset = sums[at] * (1 / (double)rows);

            out_moments[first + at] =
                (struct moments){ x[first + at] + offset, squares[at] - offset * sums[at] };
        }
    }
}

void SIMD_NAME(affine_row)(const float *x, float *y, int64_t count, struct affine affine)
{
    float centre = *affine.centre;
    float scale = *affine.scale;
    float shift = *affine.shift;

    for (int64_t at = 0; at < count; at += LANES)
        vf_store_part(y + at, (vf_load_part(x + at, count - at) - centre) * scale + shift, count - at);
}

void SIMD_NAME(affine_columns)(const float *x, float *y, int64_t rows, int64_t columns, struct affine affine)
{
    for (int64_t row = 0; row < rows; row++, x += columns, y += columns) {
        for (int64_t at = 0; at < columns; at += LANES) {
            int64_t left = columns - at;
            vf centred = vf_load_part(x + at, left) - vf_load_part(affine.centre + at, left);

            vf_store_part(y + at,
                          centred * vf_load_part(affine.scale + at, left) +
                              vf_load_part(affine.shift + at, left),
                          left);
        }
    }
}

void SIMD_NAME(rms_normalize_row)(const float *x, const float *scale, float *y, int64_t count, float epsilon)
{
    float factor = 1 / sqrtf(sum_distances(x, count, 0, true) / (float)count + epsilon);

    for (int64_t at = 0; at < count; at += LANES) {
        vf normal = vf_load_part(x + at, count - at) * factor;

        vf_store_part(y + at, scale ? normal * vf_load_part(scale + at, count - at) : normal, count - at);
    }
}

void SIMD_NAME(normalize_response)(const struct response *response, const float *x, float *y, float *scratch)
{
    int64_t count = response->channels;
    float *squares = scratch + response->before;

    memset(scratch, 0, (size_t)response->before * sizeof(float));
    memset(squares + count, 0, (size_t)response->after * sizeof(float));
    for (int64_t at = 0; at < count; at++)
        squares[at] = x[at] * x[at];
    for (int64_t at = 0; at < count; at += LANES) {
        vf sum = { 0 };

        for (int64_t shift = -response->before; shift <= response->after; shift++)
            sum += vf_load_part(squares + at + shift, count - at);

        vf factor = vf_exp(vf_log(sum * response->alpha + response->bias) * -response->beta);
        vf_store_part(y + at, vf_load_part(x + at, count - at) * factor, count - at);
    }
}
