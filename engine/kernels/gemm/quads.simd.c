#include "engine/kernels/gemm/quads.h"

#include "engine/kernels/gemm/simd_weights.h"

enum {
    VECTORS = QUAD_COLUMNS / LANES,
    QUAD_BUDGET = 128, /* 128 x 255 fits in an i16. */
    TILE_ROWS = 4,     /* With the weights of a step and the products in flight, that fills 16 registers. */
};

SIMD_INLINE vi vi_clamp(vi x, vi low, vi high)
{
    vi raised = (vi)vf_select(x < low, (vf)low, (vf)x);

    return (vi)vf_select(raised > high, (vf)high, (vf)raised);
}

/* Moves as much of the weights into a step as its quads can take. Returns whether any is left. */
SIMD_INLINE bool fill_step(vi rest[VECTORS][QUAD_STEP_DEPTH], struct quad_step *step)
{
    vi left = { 0 };

    for (int64_t vector = 0; vector < VECTORS; vector++) {
        vi high[2] = { (vi){ 0 } + QUAD_BUDGET, (vi){ 0 } + QUAD_BUDGET };
        vi low[2] = { -high[0], -high[0] };
        vu words[2] = { 0 };

        UNROLLED
        for (int depth = 0; depth < QUAD_STEP_DEPTH; depth++) {
            int quad = depth / 2 % 2;
            vi taken = vi_clamp(rest[vector][depth], low[quad], high[quad]);

            high[quad] -= taken & (taken > 0);
            low[quad] -= taken & (taken < 0);
            left |= rest[vector][depth] -= taken;
            words[depth / 4] |= ((vu)taken & 0xff) << (depth % 4 * 8);
        }
        memcpy(step->weights[0][vector * LANES], &words[0], sizeof(vu));
        memcpy(step->weights[1][vector * LANES], &words[1], sizeof(vu));
    }
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): a vector of integers has no padding. */
    return memcmp(&left, &(vi){ 0 }, sizeof left) != 0;
}

int64_t SIMD_NAME(quad_pack)(const struct weight_matrix *weights, int64_t first,
                             const struct quad_panel *panel, int32_t *out_sums)
{
    vu sums[VECTORS] = { 0 };
    struct quad_step unwanted;
    int64_t spills = 0;

    for (int64_t depth = 0; depth < weights->depth; depth += QUAD_STEP_DEPTH) {
        struct quad_step *step = panel ? &panel->steps[depth / QUAD_STEP_DEPTH] : &unwanted;
        vi rest[VECTORS][QUAD_STEP_DEPTH];

        for (int64_t vector = 0; vector < VECTORS; vector++) {
            for (int part = 0; part < QUAD_STEP_DEPTH; part++) {
                rest[vector][part] =
                    (vi)load_weights(weights, ELEMENT_I8, depth + part, first + vector * LANES);
                sums[vector] += (vu)rest[vector][part];
            }
        }
        for (; fill_step(rest, step); spills++) {
            if (panel) {
                step = &panel->spills[spills];
                panel->spill_depths[spills] = (int32_t)depth;
            }
        }
    }
    if (panel)
        memcpy(out_sums, sums, sizeof sums);
    return spills;
}

/* `inputs` have one word in every lane. */
SIMD_INLINE vu add_quads(vu sum, const vu inputs[2], vu weights, vu next_weights)
{
#if defined(SIMD_AVX2)
    __m256i quads = _mm256_add_epi16(_mm256_maddubs_epi16((__m256i)inputs[0], (__m256i)weights),
                                     _mm256_maddubs_epi16((__m256i)inputs[1], (__m256i)next_weights));

    return (vu)vf_pin((vf)(sum + (vu)_mm256_madd_epi16(quads, _mm256_set1_epi16(1))));
#else
    for (int shift = 0; shift < 32; shift += 8) {
        sum += (inputs[0] >> shift & 0xff) * (vu)((vi)(weights << (24 - shift)) >> 24);
        sum += (inputs[1] >> shift & 0xff) * (vu)((vi)(next_weights << (24 - shift)) >> 24);
    }
    return sum;
#endif
}

SIMD_INLINE void multiply_step(vu sums[TILE_ROWS][VECTORS], int rows, const uint8_t *a, int64_t a_stride,
                               const struct quad_step *step)
{
    vu weights[2][VECTORS];

    UNROLLED
    for (int64_t index = 0; index < 2 * VECTORS; index++)
        weights[index / VECTORS][index % VECTORS] = (vu)vf_pin(vf_load((const float *)step + index * LANES));
    UNROLLED
    for (int row = 0; row < rows; row++) {
        uint32_t word, next_word;

        memcpy(&word, a + row * a_stride, sizeof word);
        memcpy(&next_word, a + row * a_stride + sizeof word, sizeof word);

        const vu inputs[] = { (vu){ 0 } + word, (vu){ 0 } + next_word };
        UNROLLED
        for (int vector = 0; vector < VECTORS; vector++)
            sums[row][vector] = add_quads(sums[row][vector], inputs, weights[0][vector], weights[1][vector]);
    }
}

/* Meanwhile it fetches the next panel: `ahead_step` bytes of it for each step, from `ahead` on. */
SIMD_INLINE void multiply_tile(const struct quad_panel *panel, const uint8_t *a, int64_t a_stride, int rows,
                               int32_t *out, const char *ahead, int64_t ahead_step)
{
    vu sums[TILE_ROWS][VECTORS] = { 0 };

    for (int64_t step = 0; step < panel->step_count; step++, ahead += ahead_step) {
        __builtin_prefetch(ahead, 0, 2);
        multiply_step(sums, rows, a + step * QUAD_STEP_DEPTH, a_stride, &panel->steps[step]);
    }
    for (int64_t spill = 0; spill < panel->spill_count; spill++)
        multiply_step(sums, rows, a + panel->spill_depths[spill], a_stride, &panel->spills[spill]);
    UNROLLED
    for (int64_t row = 0; row < rows; row++) {
        UNROLLED
        for (int64_t vector = 0; vector < VECTORS; vector++)
            vf_store((float *)out + row * STRIP_COLUMNS + vector * LANES, (vf)sums[row][vector]);
    }
}

void SIMD_NAME(quad_multiply)(const struct quad_panel *panel, const uint8_t *a, int64_t a_stride,
                              int64_t rows, int32_t *sums)
{
    const char *ahead = (const char *)(panel->steps + panel->step_count);
    int64_t ahead_step = divide_up(sizeof(struct quad_step), divide_up(rows, TILE_ROWS));

    for (int64_t row = 0, height; row < rows; row += height, ahead += ahead_step * panel->step_count) {
        const uint8_t *inputs = a + row * a_stride;
        int32_t *out = sums + row * STRIP_COLUMNS;

        height = rows - row >= TILE_ROWS ? TILE_ROWS : MIN(rows - row, 2);
        if (height == TILE_ROWS)
            multiply_tile(panel, inputs, a_stride, TILE_ROWS, out, ahead, ahead_step);
        else if (height == 2)
            multiply_tile(panel, inputs, a_stride, 2, out, ahead, ahead_step);
        else
            multiply_tile(panel, inputs, a_stride, 1, out, ahead, ahead_step);
    }
}
