#include "engine/kernels/forest/forest.h"

#include <math.h>

int32_t forest_rank(const struct forest *forest, double value, bool counts_equal)
{
    int64_t low = 0;

    for (int64_t count = forest->ranked_count; count > 0; count /= 2) {
        double middle = forest->ranked[low + count / 2];

        low += (middle < value) | (counts_equal & (middle == value)) ? count - count / 2 : 0;
    }
    return (int32_t)low;
}

/* An integer is rounded to f32 before it is compared, as in ONNX Runtime. */
static double load(const struct tensor *x, int64_t offset)
{
    switch (x->dtype) {
    case DTYPE_F64:
        return ((const double *)x->data)[offset];
    case DTYPE_I64:
        return (float)((const int64_t *)x->data)[offset];
    case DTYPE_I32:
        return (float)((const int32_t *)x->data)[offset];
    default:
        return ((const float *)x->data)[offset];
    }
}

static int32_t key_of_double(const struct forest *forest, double value, bool rounds_down)
{
    if (forest->ranked_count > 0)
        return forest_rank(forest, value, rounds_down);
    float nearest = (float)value;

    return forest_key(nearest) + (rounds_down ? -(nearest > value) : nearest < value);
}

/* Four rows at a time, in place: `keys` holds the bits of floats. */
static void convert_floats(int32_t *keys, int64_t count, int32_t missing)
{
    typedef int32_t quad __attribute__((vector_size(16), may_alias));

    for (quad *bits = (quad *)keys; bits < (quad *)(keys + count); bits++) {
        quad magnitude = *bits & INT32_MAX;
        quad sign = *bits >> 31;
        quad is_nan = magnitude > forest_key(INFINITY);

        *bits = (((magnitude ^ sign) - sign) & ~is_nan) | (missing & is_nan);
    }
}

void forest_make_keys(const struct forest *forest, const struct tensor *x, int64_t first_row, int64_t rows,
                      int32_t *keys)
{
    const int64_t features = tensor_dim_from_end(x, 1);
    const int64_t padded = rows < FOREST_VECTOR_ROWS ? round_up(rows, FOREST_GROUP) : FOREST_BLOCK_ROWS;

    for (int64_t index = 0; index < forest->column_count; index++, keys += FOREST_BLOCK_ROWS) {
        const struct forest_column column = forest->columns[index];
        const int64_t first = first_row * features + column.feature;
        const int32_t missing = column.missing_is_high ? INT32_MAX : INT32_MIN;

        for (int64_t row = rows / 4 * 4; row < padded; row += 4)
            memset(keys + row, 0, 4 * sizeof *keys);
        if (x->dtype == DTYPE_F32 && forest->ranked_count == 0) {
            const int32_t *bits = (const int32_t *)x->data + first;

            for (int64_t row = 0; row < rows; row++)
                keys[row] = bits[row * features];
            convert_floats(keys, rows, missing);
            continue;
        }
        for (int64_t row = 0; row < rows; row++) {
            double value = load(x, first + row * features);

            keys[row] = isnan(value) ? missing : key_of_double(forest, value, column.rounds_down);
        }
    }
}
