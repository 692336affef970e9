#include "engine/ops/signal/spectrum.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

/* About where a stage of that radix costs as much as a convolution. */
enum {
    MAX_RADIX = 61
};

enum table {
    TABLE_ROOTS,
    TABLE_CHIRP,
    TABLE_FILTER,
    TABLE_COUNT,
};

static bool convolves(const struct spectrum *spectrum)
{
    return spectrum->padded_length > spectrum->length;
}

struct spectrum spectrum_for_length(int64_t length)
{
    int64_t rest = length;
    int64_t padded = 1;

    for (int64_t factor = 2; factor <= MAX_RADIX; factor++) {
        while (rest % factor == 0)
            rest /= factor;
    }
    while (padded < 2 * length - 1)
        padded *= 2;
    return (struct spectrum){ length, rest == 1 ? length : padded };
}

double spectrum_cost_ns(const struct spectrum *spectrum)
{
    return (double)spectrum->padded_length * (4 + log2((double)spectrum->padded_length));
}

size_t spectrum_scratch_bytes(const struct spectrum *spectrum)
{
    return 4 * sizeof(double) * (size_t)spectrum->padded_length;
}

static int64_t count_stages(int64_t length)
{
    int64_t stages = 0;

    for (; length > 1; length /= fourier_radix(length))
        stages++;
    return stages;
}

int64_t spectrum_filter_passes(const struct spectrum *spectrum)
{
    return convolves(spectrum) ? count_stages(spectrum->padded_length) + 2 : 0;
}

int64_t spectrum_transform_passes(const struct spectrum *spectrum)
{
    int64_t stages = count_stages(spectrum->padded_length);

    return convolves(spectrum) ? 2 * stages + 4 : stages;
}

size_t spectrum_table_bytes(const struct spectrum *spectrum)
{
    return 2 * sizeof(double) * (size_t)spectrum->padded_length * (convolves(spectrum) ? TABLE_COUNT : 1);
}

static struct complex_array nth_array(void *memory, int64_t index, int64_t count)
{
    double *real = (double *)memory + 2 * index * count;

    return (struct complex_array){ real, real + count };
}

/* exp(-2 pi i * part / whole), exact at the quarter turns so that what cancels in theory comes out as zero.
 */
static void set_root(struct complex_array array, int64_t index, int64_t part, int64_t whole)
{
    int64_t quarters = 4 * part / whole;
    double angle = M_PI_2 * (double)(4 * part % whole) / (double)whole;
    double turned[4] = { cos(angle), -sin(angle), -cos(angle), sin(angle) };

    array.real[index] = turned[quarters];
    array.imaginary[index] = turned[(quarters + 1) % 4];
}

void spectrum_fill_roots(const struct spectrum *spectrum, void *tables, int64_t begin, int64_t end)
{
    int64_t padded = spectrum->padded_length;
    int64_t period = 2 * spectrum->length;

    for (int64_t index = begin; index < end; index++) {
        set_root(nth_array(tables, TABLE_ROOTS, padded), index, index, padded);
        if (convolves(spectrum) && index < spectrum->length)
            set_root(nth_array(tables, TABLE_CHIRP, padded), index, index * index % period, period);
    }
}

struct fourier spectrum_begin(const struct spectrum *spectrum, void *tables, void *scratch, int64_t signals)
{
    int64_t padded = spectrum->padded_length;

    return (struct fourier){ padded, signals, nth_array(tables, TABLE_ROOTS, padded),
                             nth_array(scratch, 0, padded * signals),
                             nth_array(scratch, 1, padded * signals) };
}

void spectrum_fill_filter(const struct spectrum *spectrum, void *tables, struct fourier *fourier)
{
    if (!convolves(spectrum))
        return;

    int64_t padded = spectrum->padded_length;
    struct complex_array chirp = nth_array(tables, TABLE_CHIRP, padded);
    struct complex_array filter = nth_array(tables, TABLE_FILTER, padded);
    struct fourier_range range = fourier_next_pass(fourier, padded);
    for (int64_t index = range.begin; index < range.end; index++) {
        int64_t lag = index < spectrum->length ? index : padded - index;

        fourier->data.real[index] = lag < spectrum->length ? chirp.real[lag] / (double)padded : 0;
        fourier->data.imaginary[index] = lag < spectrum->length ? -chirp.imaginary[lag] / (double)padded : 0;
    }
    SIMD_PICK(fourier_transform)(fourier);
    range = fourier_next_pass(fourier, padded);

    size_t bytes = (size_t)(range.end - range.begin) * sizeof(double);
    memcpy(filter.real + range.begin, fourier->data.real + range.begin, bytes);
    memcpy(filter.imaginary + range.begin, fourier->data.imaginary + range.begin, bytes);
}

static void modulate(struct fourier *fourier, struct complex_array factors, int64_t length)
{
    struct fourier_range range = fourier_next_pass(fourier, length);

    for (int64_t time = range.begin; time < range.end; time++) {
        for (int64_t at = time * fourier->signals; at < (time + 1) * fourier->signals; at++) {
            double real = fourier->data.real[at];
            double imaginary = fourier->data.imaginary[at];

            fourier->data.real[at] = real * factors.real[time] - imaginary * factors.imaginary[time];
            fourier->data.imaginary[at] = real * factors.imaginary[time] + imaginary * factors.real[time];
        }
    }
}

/* Between two of these, a transform is its own inverse but for a factor. */
static void swap_parts(struct fourier *fourier)
{
    fourier->data = (struct complex_array){ fourier->data.imaginary, fourier->data.real };
}

void spectrum_transform(const struct spectrum *spectrum, void *tables, struct fourier *fourier)
{
    if (!convolves(spectrum)) {
        SIMD_PICK(fourier_transform)(fourier);
        return;
    }

    struct complex_array chirp = nth_array(tables, TABLE_CHIRP, fourier->length);
    int64_t used = spectrum->length * fourier->signals;
    struct fourier_range padding = fourier_next_pass(fourier, fourier->length * fourier->signals - used);
    size_t padding_bytes = (size_t)(padding.end - padding.begin) * sizeof(double);
    memset(fourier->data.real + used + padding.begin, 0, padding_bytes);
    memset(fourier->data.imaginary + used + padding.begin, 0, padding_bytes);
    modulate(fourier, chirp, spectrum->length);
    SIMD_PICK(fourier_transform)(fourier);
    modulate(fourier, nth_array(tables, TABLE_FILTER, fourier->length), fourier->length);
    swap_parts(fourier);
    SIMD_PICK(fourier_transform)(fourier);
    swap_parts(fourier);
    modulate(fourier, chirp, spectrum->length);
}
