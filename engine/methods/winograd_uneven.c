#include "engine/methods/winograd_uneven.h"

#include "engine/methods/panels.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    TAPS = 9,
    MAX_SIDE = WINOGRAD_MAX_SPAN - 2,
};

void uneven_measure_gains(const struct filter *filter, const float *weights, float *out_gains)
{
    float largest = FLT_MIN;

    memset(out_gains, 0, (size_t)filter->channels * sizeof(float));
    for (int64_t out = 0; out < filter->columns; out++)
        for (int64_t channel = 0; channel < filter->channels; channel++)
            for (int tap = 0; tap < TAPS; tap++, weights++)
                out_gains[channel] += *weights * *weights;
    for (int64_t channel = 0; channel < filter->channels; channel++)
        largest = MAX(largest, out_gains[channel]);
    for (int64_t channel = 0; channel < filter->channels; channel++)
        out_gains[channel] /= largest;
}

void uneven_stage(const struct winograd_survey *survey, struct pixels points)
{
    const void *sources[WINOGRAD_MAX_SPAN][WINOGRAD_MAX_SPAN];
    int span = survey->tile->side + 2;

    winograd_find_sources(survey->tile, survey->tile->side, survey->image, survey->zeroes, sources);
    for (int y = 0; y < span; y++) {
        for (int x = 0; x < span; x++) {
            struct pixels from = { (void *)sources[y][x], survey->image.element, survey->channels };

            SIMD_PICK(pixels_copy)(pixels_at(points, y * span + x, 0), from, 1, survey->channels, 0);
        }
    }
}

/* The offsets of the first `rows` x `width` points. */
static void list_offsets(struct pixels points, int side, int64_t rows, int64_t width, int64_t *out_bytes)
{
    for (int64_t y = 0; y < rows; y++)
        for (int64_t x = 0; x < width; x++)
            *out_bytes++ = (y * (side + 2) + x) * points.stride * element_bytes(points.element);
}

void uneven_output(const struct filter *filter, const void *panels, const struct winograd_tile *tile,
                   struct pixels points, int64_t panel, float *sums, const struct finish *finish)
{
    int64_t rows = MIN(tile->side, tile->height - tile->top);
    int64_t width = MIN(tile->side, tile->width - tile->left);
    int64_t offsets_bytes[MAX_SIDE * MAX_SIDE];
    int64_t taps_bytes[TAPS];
    struct panel_product product = {
        .rows = { .data = points.data,
                  .count = rows * width,
                  .offsets_bytes = offsets_bytes,
                  .segments_bytes = taps_bytes,
                  .segment_count = TAPS,
                  .segment_words = filter->channels * element_bytes(filter->element) / PANEL_WORD_BYTES },
        .element = filter->element,
        .panel = (const char *)panels + panel * panel_layout_of(filter).panel_bytes,
        .columns = panel_width(filter, panel),
        .finish = { .out = { sums, ELEMENT_F32, panel_columns() }, .low = -INFINITY, .high = INFINITY },
        .partial_sums = sums,
    };

    list_offsets(points, tile->side, rows, width, offsets_bytes);
    list_offsets(points, tile->side, 3, 3, taps_bytes);
    if (filter->has_fillers)
        SIMD_PICK(panel_multiply_strictly)(&product, filter->channels, true);
    else
        SIMD_PICK(panel_multiply)(&product);
    for (int64_t y = 0; y < rows; y++) {
        struct finish row = finish_at(finish, (tile->top + y) * tile->width + tile->left, 0);

        SIMD_PICK(pixels_finish)(&row, pixels_at(product.finish.out, y * width, 0), width, product.columns);
    }
}
