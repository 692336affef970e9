#include "engine/core/tensor.h"
#include "engine/kernels/map/convert.h"
#include "engine/kernels/map/tensor_number.h"
#include "engine/kernels/reduce/fold.h"
#include "tests/support/unit.h"

#include <math.h>

enum {
    MAX_ROWS = 135,
    MAX_COLUMNS = 35,
};

static double textbook(enum fold_function function, const double *xs, int64_t count)
{
    static const double identities[FOLD_FUNCTION_COUNT] = { [FOLD_PRODUCT] = 1, -INFINITY, INFINITY };
    double result = identities[function];

    for (int64_t at = 0; at < count; at++) {
        double x = xs[at];

        result = (double[]){ result + x,      result + fabs(x), result + x * x, result * x,
                             fmax(result, x), fmin(result, x),  result + exp(x) }[function];
    }
    return function == FOLD_LOG_SUM_EXP ? log(result) : result;
}

static struct tensor guarded_row(enum dtype dtype, int64_t count)
{
    return tensor_dense(dtype, &SHAPE(count), guarded_bytes((size_t)count * dtype_size(dtype)));
}

static void check_positions(const struct tensor *results, const struct tensor *input,
                            const struct fold_block *block, bool last)
{
    int64_t *rows = guarded_row(DTYPE_I64, tensor_count(results)).data;

    fold_kernels_of(input->dtype)->locate(rows, results->data, input->data, block, last);
    for (int64_t at = 0; at < tensor_count(results); at++) {
        int64_t top = at / block->columns * block->slab_stride + at % block->columns;
        int64_t row = last ? block->rows - 1 : 0;

        while (tensor_real(input, top + row * block->row_stride) != tensor_real(results, at))
            row += last ? -1 : 1;
        assert_int_equal(rows[at], row);
    }
}

static void check_block(enum fold_function function, enum dtype dtype, int64_t rows, int64_t columns)
{
    int64_t slabs = random_between(1, 20);
    struct fold_block block = { slabs, rows, columns, rows * columns, columns };
    struct tensor input = guarded_row(dtype, slabs * rows * columns);
    struct tensor results = guarded_row(dtype, slabs * columns);

    for (int64_t at = 0; at < tensor_count(&input); at++) {
        int64_t value = function == FOLD_PRODUCT && random_between(0, 20)
                            ? 1
                            : random_between(dtype == DTYPE_U64 ? 1 : -9, 9);

        convert_elements(tensor_at(&input, at), dtype, &value, DTYPE_I64, 1);
    }
    fold_kernels_of(dtype)->fold[function](results.data, input.data, &block);
    for (int64_t at = 0; at < tensor_count(&results); at++) {
        double column[MAX_ROWS];

        for (int64_t row = 0; row < rows; row++)
            column[row] = tensor_real(&input, (at / columns * rows + row) * columns + at % columns);

        double expected = textbook(function, column, rows);
        assert_true(fabs(tensor_real(&results, at) - expected) <= 2e-6 * fmax(1, fabs(expected)));
    }
    if (function == FOLD_MAX)
        check_positions(&results, &input, &block, random_between(0, 1));
    guarded_release_all();
}

static void check_every_fold(void)
{
    static const enum dtype types[] = { DTYPE_F32, DTYPE_F64, DTYPE_I64, DTYPE_U64 };

    for (enum fold_function function = 0; function < FOLD_FUNCTION_COUNT; function++) {
        for (size_t type = 0; type < (function == FOLD_LOG_SUM_EXP ? 2 : ARRAY_COUNT(types)); type++) {
            for (int64_t rows = 1; rows <= MAX_ROWS; rows++)
                check_block(function, types[type], rows, 1);
            for (int64_t columns = 2; columns <= MAX_COLUMNS; columns++)
                check_block(function, types[type], random_between(1, 11), columns);
        }
    }
}

static void each_fold_matches_the_textbook_at_every_length(void **state)
{
    for_each_isa(check_every_fold);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_fold_matches_the_textbook_at_every_length),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
