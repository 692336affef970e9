#include "engine/methods/quantize_weights.h"

#include "engine/kernels/gemm/rotate.h"
#include "engine/kernels/gemm/strip.h"

#include <math.h>
#include <string.h>

enum {
    LEAST_COLUMNS = 16,
    MOST_DEPTH = 1 << 16, /* More could overflow the sums. */
    GROUP = 16,           /* The columns that are transposed together. */
};

#define LARGEST_WEIGHT 0x1p50F /* Leaves room for squares and factors. */
#define LEAST_FACTOR 0x1p-30
/* Keeps the rotation of finite inputs finite. */
#define LARGEST_FACTOR (0.125 / ROTATE_BLOCK)

bool weights_suit_int8(const struct filter *filter, const float *weights, const struct op_env *env)
{
    int fit = true;

    if (env->precision != PRECISION_INT8 || filter->dtype != DTYPE_F32 || filter->columns < LEAST_COLUMNS ||
        filter->channels < ROTATE_BLOCK || filter->channels > MOST_DEPTH)
        return false;
#pragma omp simd reduction(& : fit)
    for (int64_t index = 0; index < filter->channels * filter->columns; index++)
        fit &= fabsf(weights[index]) <= LARGEST_WEIGHT;
    return fit;
}

/* Without VNNI, x86 adds products in 16 bits. oneDNN then needs weights of seven bits, and we are faster. */
static int weight_limit(void)
{
#if defined(__x86_64__)
    if (!cpu_has_vnni() && !isa_has_vnni())
        return INT8_MAX / 2;
#endif
    return INT8_MAX;
}

/* Each column counts alike, however large it is. `shares` has room for N. */
static void measure_channels(const struct filter *filter, const float *weights, float *shares,
                             float *out_norms)
{
    int64_t columns = filter->columns;

    memset(shares, 0, (size_t)columns * sizeof *shares);
    for (int64_t k = 0; k < filter->channels; k++) {
#pragma omp simd
        for (int64_t n = 0; n < columns; n++)
            shares[n] += weights[k * columns + n] * weights[k * columns + n];
    }
    for (int64_t n = 0; n < columns; n++)
        shares[n] = isnormal(shares[n]) ? 1 / shares[n] : 0;
    for (int64_t k = 0; k < filter->channels; k++) {
        float sum = 0;

#pragma omp simd reduction(+ : sum)
        for (int64_t n = 0; n < columns; n++)
            sum += weights[k * columns + n] * weights[k * columns + n] * shares[n];
        out_norms[k] = sqrtf(sum);
    }
}

static double typical_norm(int64_t count, const float *norms)
{
    double logarithms = 0;
    int64_t live = 0;

    for (int64_t k = 0; k < count; k++) {
        logarithms += norms[k] > 0 ? logf(norms[k]) : 0;
        live += norms[k] > 0;
    }
    return exp(logarithms / (double)MAX(live, 1));
}

/* The square root is best where inputs are alike. Weights far below the typical suggest inputs that are
 * larger in proportion, and to assume so wrongly costs little. */
static double factor_for(double relative_norm)
{
    return MIN(sqrt(relative_norm), 2 * relative_norm);
}

/* The signs are scattered, so that the rotation does not gather a row's mean into one element. */
static void norms_to_factors(int64_t count, float *factors, float *out_inverses)
{
    double typical = typical_norm(count, factors);
    double largest = 1;
    uint64_t random = 0;

    for (int64_t k = 0; k < count; k++)
        largest = MAX(largest, factor_for(factors[k] / typical));
    for (int64_t k = 0; k < count; k++) {
        double share = factor_for(factors[k] / typical) / largest;

        random = random * 6364136223846793005 + 1442695040888963407; /* Knuth's MMIX generator. */
        factors[k] = (float)((random >> 63 ? -1 : 1) * MAX(share, LEAST_FACTOR) * LARGEST_FACTOR);
        out_inverses[k] = 1 / (factors[k] * ROTATE_BLOCK);
    }
}

static status *quantize_columns(const struct filter *filter, const float *weights,
                                const struct quantized_weights *quantized)
{
    SCOPED(buffer_unref) struct buffer *room = NULL;
    int64_t depth = filter->channels;
    int64_t columns = filter->columns;

    TRY(buffer_new(MEMORY_WORKSPACE, (size_t)depth * ((2 + GROUP) * sizeof(float) + GROUP), &room));

    float *inverses = room->data;
    struct rotation rotation = { depth, inverses, weight_limit(), inverses + depth };
    float *group = rotation.room + depth;
    uint8_t *group_bytes = (uint8_t *)(group + GROUP * depth);
    uint8_t *bytes = quantized->bytes->data;

    measure_channels(filter, weights, quantized->scales, quantized->factors);
    norms_to_factors(depth, quantized->factors, inverses);
    for (int64_t first = 0; first < columns; first += GROUP) {
        int64_t width = MIN(GROUP, columns - first);

        for (int64_t k = 0; k < depth; k++)
            for (int64_t n = 0; n < width; n++)
                group[n * depth + k] = weights[k * columns + first + n];
        for (int64_t n = 0; n < width; n++)
            quantized->scales[first + n] =
                SIMD_PICK(rotate_and_quantize)(&rotation, group + n * depth, group_bytes + n * depth);
        for (int64_t k = 0; k < depth; k++)
            for (int64_t n = 0; n < width; n++)
                bytes[k * columns + first + n] = group_bytes[n * depth + k] ^ ROTATE_ZERO;
    }
    return NULL;
}

status *weights_quantize(struct filter *filter, struct filter_weights *weights,
                         struct quantized_weights *out_quantized)
{
    int64_t padded = round_up(filter->columns, STRIP_COLUMNS);
    size_t vectors_bytes = (size_t)(padded + filter->channels) * sizeof(float);

    TRY(buffer_new(MEMORY_WORKSPACE, (size_t)(filter->channels * filter->columns), &out_quantized->bytes));
    TRY(buffer_new(MEMORY_MODEL, vectors_bytes, &out_quantized->vectors));
    out_quantized->scales = memset(out_quantized->vectors->data, 0, vectors_bytes);
    out_quantized->factors = out_quantized->scales + padded;
    TRY(quantize_columns(filter, weights->values.data, out_quantized));
    weights->values.data = out_quantized->bytes->data;
    weights->values.dtype = filter->dtype = DTYPE_I8;
    filter->quantizes_rows = true;
    return NULL;
}

void quantized_weights_fini(struct quantized_weights *weights)
{
    buffer_unref(TAKE(weights->bytes));
    buffer_unref(TAKE(weights->vectors));
}
