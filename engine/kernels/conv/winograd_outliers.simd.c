/* Winograd's method mixes all the pixels of a tile, so each output gets the rounding errors of the largest,
 * and any NaN. A tile is even if no output's window is much weaker than the whole. Strength is measured as
 * energy: the sum of the squares, with each channel counted as heavily as the weights count it. */
#include "engine/kernels/conv/winograd.h"
#include "engine/kernels/gemm/simd_panel.h"

#include <math.h>

/* The most energy that a tile may have for each unit in a window. Noise has 4 at 4x4. At the limit, the error
 * of an f32 output is about 1e-4 of its neighbours' size. */
#define MAX_RATIO_F32 1024.0F
#define MAX_RATIO_BF16 64.0F

struct patch {
    const void *sources[WINOGRAD_MAX_SPAN][WINOGRAD_MAX_SPAN];
    const float *gains;
    int64_t channels;
};

SIMD_INLINE float pixel_energy(const struct patch *patch, enum element element, int64_t y, int64_t x)
{
    vf sum = { 0 };

    for (int64_t channel = 0; channel < patch->channels; channel += LANES) {
        vf value = vf_load_element(patch->sources[y][x], element, channel, LANES);

        sum += value * value * vf_load(patch->gains + channel);
    }
    return vf_sum(sum);
}

SIMD_INLINE float tile_energy(const struct patch *patch, enum element element, int span)
{
    vf sum = { 0 };

    for (int64_t channel = 0; channel < patch->channels; channel += LANES) {
        vf squares = { 0 };

        UNROLLED
        for (int y = 0; y < span; y++) {
            vf of_row = { 0 };

            UNROLLED
            for (int x = 0; x < span; x++) {
                vf value = vf_load_element(patch->sources[y][x], element, channel, LANES);

                of_row += value * value;
            }
            squares += of_row;
        }
        sum += squares * vf_load(patch->gains + channel);
    }
    return vf_sum(sum);
}

/* Each window holds one of the pixels in rows and columns 2 and 3, so these few settle most tiles. */
SIMD_INLINE bool centre_reaches(const struct patch *patch, enum element element, int64_t rows, int64_t width,
                                float least)
{
    for (int64_t y = 2; y < MAX(rows, 3); y++)
        for (int64_t x = 2; x < MAX(width, 3); x++)
            if (pixel_energy(patch, element, y, x) < least)
                return false;
    return true;
}

SIMD_INLINE bool windows_reach(const struct patch *patch, enum element element, int64_t rows, int64_t width,
                               float least)
{
    float energies[WINOGRAD_MAX_SPAN][WINOGRAD_MAX_SPAN] = { 0 };

    for (int64_t y = 0; y < rows + 2; y++)
        for (int64_t x = 0; x < width + 2; x++)
            energies[y][x] = pixel_energy(patch, element, y, x);
    for (int64_t y = 0; y < rows; y++) {
        for (int64_t x = 0; x < width; x++) {
            float energy = 0;

            for (int64_t down = y; down < y + 3; down++)
                energy += energies[down][x] + energies[down][x + 1] + energies[down][x + 2];
            if (energy < least)
                return false;
        }
    }
    return true;
}

SIMD_INLINE bool is_even_as(int side, enum element element, const struct winograd_survey *survey)
{
    struct pixels image = { survey->image.data, element, survey->image.stride };
    struct patch patch;

    patch.gains = survey->gains;
    patch.channels = survey->channels;
    winograd_find_sources(survey->tile, side, image, survey->zeroes, patch.sources);

    float least = tile_energy(&patch, element, side + 2) *
                  (survey->multiplied_as == ELEMENT_BF16 ? 1 / MAX_RATIO_BF16 : 1 / MAX_RATIO_F32);
    return isfinite(least) && (centre_reaches(&patch, element, survey->rows, survey->width, least) ||
                               windows_reach(&patch, element, survey->rows, survey->width, least));
}

bool SIMD_NAME(winograd_is_even)(const struct winograd_survey *survey)
{
    if (survey->image.element == ELEMENT_BF16)
        return is_even_as(2, ELEMENT_BF16, survey);
    return survey->tile->side == 2 ? is_even_as(2, ELEMENT_F32, survey) : is_even_as(4, ELEMENT_F32, survey);
}
