#include "engine/kernels/gemm/simd_inner.h"

/* Mean squares outside this range could overflow or vanish once they are scaled. */
#define LEAST_SQUARE 0x1p-60F
#define MOST_SQUARE 0x1p60F

/* Of a scaled weight. One in eighty of a normal distribution is below it. */
#define TINY 0x1p-6F
/* With more in a column, few rows could be paired. */
#define MOST_TINY_SHARE 0.25F

struct scaling {
    float *factors; /* Each channel of B is divided by its factor, and that of A multiplied. */
    float *scales;  /* Then each column is divided by its scale. */
};

SIMD_INLINE float reciprocal_or_zero(float x)
{
    return x == 0 ? 0 : 1 / x;
}

/* Signs without a pattern keep the sums of a1 a2 and b1 b2 small where the values have a common sign. */
SIMD_INLINE float sign_of_channel(int64_t channel)
{
    uint32_t hash = (uint32_t)channel * 0x9e3779b1U;

    return (hash ^ hash >> 15) * 0x85ebca6bU >> 31 ? -1.0F : 1.0F;
}

/* Zero if all the weights are. False if they cannot be scaled. */
SIMD_INLINE bool find_power(float mean_square, bool has_nonzero, float *out_power)
{
    *out_power = has_nonzero ? inner_root_power(mean_square) : 0;
    return !has_nonzero || (mean_square >= LEAST_SQUARE && mean_square <= MOST_SQUARE);
}

/* `sizes` is room for a float for each column. */
static bool find_scaling(const float *matrix, int64_t depth, int64_t columns, struct scaling scaling,
                         float *sizes)
{
    memset(scaling.scales, 0, (size_t)columns * sizeof(float));
    memset(sizes, 0, (size_t)columns * sizeof(float));
    for (int64_t channel = 0; channel < depth; channel++, matrix += columns) {
        vf squares = { 0 };
        vf size = { 0 };
        float power;

        for (int64_t at = 0; at < columns; at += LANES) {
            vf weight = vf_load_part(matrix + at, columns - at);

            squares += weight * weight;
            size += vf_abs(weight);
        }
        if (!find_power(vf_sum(squares) / (float)columns, vf_sum(size) != 0, &power))
            return false;
        scaling.factors[channel] = power * sign_of_channel(channel);
        power = reciprocal_or_zero(power);
        for (int64_t at = 0; at < columns; at += LANES) {
            int64_t left = columns - at;
            vf weight = vf_load_part(matrix + at, left);
            vf even = weight * power;

            vf_store_part(scaling.scales + at, vf_load_part(scaling.scales + at, left) + even * even, left);
            vf_store_part(sizes + at, vf_load_part(sizes + at, left) + vf_abs(weight), left);
        }
    }
    for (int64_t column = 0; column < columns; column++) {
        if (!find_power(scaling.scales[column] / (float)depth, sizes[column] != 0, &scaling.scales[column]))
            return false;
    }
    return true;
}

/* The most in any column. `counts` is room for a float for each. */
static float count_tiny(const float *matrix, int64_t depth, int64_t columns, struct scaling scaling,
                        float *counts)
{
    float most = 0;

    memset(counts, 0, (size_t)columns * sizeof(float));
    for (int64_t channel = 0; channel < depth; channel++, matrix += columns) {
        float bound = TINY * __builtin_fabsf(scaling.factors[channel]);

        for (int64_t at = 0; at < columns; at += LANES) {
            int64_t left = columns - at;
            vi is_tiny =
                vf_abs(vf_load_part(matrix + at, left)) < vf_load_part(scaling.scales + at, left) * bound;

            vf_store_part(counts + at, vf_load_part(counts + at, left) + inner_one_where(is_tiny), left);
        }
    }
    for (int64_t column = 0; column < columns; column++)
        most = MAX(most, counts[column]);
    return most;
}

bool SIMD_NAME(inner_suits)(const float *matrix, int64_t depth, int64_t columns, float *room)
{
    struct scaling scaling = { room, room + depth };

    room += depth + columns;
    return find_scaling(matrix, depth, columns, scaling, room) &&
           count_tiny(matrix, depth, columns, scaling, room) <= MOST_TINY_SHARE * (float)depth;
}

/* `matrix` and `scales` are at the panel's first column, of which `left` remain. */
static void pack_panel(const struct inner_weights *weights, const float *matrix, const float *scales,
                       int64_t left, float *panel)
{
    float *rows = panel + INNER_HEAD_FLOATS;
    vf factors[INNER_VECTORS] = { 0 };

    for (int64_t at = 0; at < INNER_COLUMNS; at++) {
        panel[at] = at < left ? scales[at] : 0;
        factors[at / LANES][at % LANES] = reciprocal_or_zero(panel[at]);
    }
    for (int64_t row = 0; row < weights->depth; row++) {
        int64_t channel = inner_depth_at(row, weights->depth);
        float factor = reciprocal_or_zero(weights->data[channel]);

        for (int64_t at = 0; at < INNER_COLUMNS; at += LANES) {
            vf weight =
                at < left ? vf_load_part(matrix + channel * weights->columns + at, left - at) : (vf){ 0 };

            vf_store(rows + row * INNER_COLUMNS + at, weight * factor * factors[at / LANES]);
        }
    }

    double pairs[INNER_COLUMNS] = { 0 };
    for (int64_t row = 0; row < inner_grouped_depth(weights->depth);
         row += 3, rows += 3 * (int64_t)INNER_COLUMNS) {
        for (int64_t at = 0; at < INNER_COLUMNS; at++)
            pairs[at] += (double)rows[at] * rows[INNER_COLUMNS + at];
    }
    for (int64_t at = 0; at < INNER_COLUMNS; at++)
        panel[INNER_COLUMNS + at] = (float)pairs[at];
}

void SIMD_NAME(inner_pack)(const struct inner_weights *weights, const float *matrix, float *room)
{
    struct scaling scaling = { weights->data, room };

    memset(weights->data, 0, (size_t)inner_panel_offset(weights->depth, 0) * sizeof(float));
    find_scaling(matrix, weights->depth, weights->columns, scaling, room + weights->columns);
    weights->data[weights->depth] =
        count_tiny(matrix, weights->depth, weights->columns, scaling, room + weights->columns);
    for (int64_t first = 0; first < weights->columns; first += INNER_COLUMNS)
        pack_panel(weights, matrix + first, scaling.scales + first, weights->columns - first,
                   weights->data + inner_panel_offset(weights->depth, first));
}
