/* Each form of Winograd's inner product against doubles, with operands that end at a guard page. */
#include "engine/kernels/gemm/inner.h"
#include "tests/support/unit.h"

#include <math.h>

struct problem {
    int64_t rows;
    int64_t depth;
    int64_t columns;
    float *a;
    float *b;
};

static struct problem random_problem(int64_t rows, int64_t depth, int64_t columns)
{
    return (struct problem){ rows, depth, columns, guarded_random_floats(rows * depth, 1),
                             guarded_random_floats(depth * columns, 1) };
}

static bool suits(const struct problem *problem)
{
    return SIMD_PICK(inner_suits)(problem->b, problem->depth, problem->columns,
                                  guarded_random_floats(problem->depth + 2 * problem->columns, 1));
}

/* The rows of the result are INNER_MAX_COLUMNS longer than the matrix's. */
static float *multiply(const struct problem *problem, int64_t first_row, int64_t rows)
{
    int64_t depth = problem->depth;
    int64_t floats = inner_panel_offset(depth, round_up(problem->columns, inner_panel_columns()));
    struct inner_weights weights = { guarded_random_floats(floats, NAN), depth, problem->columns };
    int64_t stride_bytes = (int64_t)sizeof(struct inner_row) + round_up(depth * 4, 64);
    char *staged = guarded_bytes((size_t)(rows * stride_bytes));
    int64_t stride = problem->columns + INNER_MAX_COLUMNS;
    float *sums = guarded_random_floats(rows * stride, NAN);

    assert_true(suits(problem));
    SIMD_PICK(inner_pack)(&weights, problem->b, guarded_random_floats(depth + 2 * problem->columns, 1));
    for (int64_t row = 0; row < rows; row++) {
        struct inner_row *to = (void *)(staged + row * stride_bytes);

        SIMD_PICK(inner_stage_row)(&weights, problem->a + (first_row + row) * depth, to);
    }
    for (int64_t column = 0; column < problem->columns; column += inner_panel_columns()) {
        struct inner_product product = { &weights,     column,        (void *)staged, rows,
                                         stride_bytes, sums + column, stride };

        SIMD_PICK(inner_multiply)(&product);
    }
    return sums;
}

/* The error is held to the size of the products themselves, as a plain product's would be. */
static void check(const struct problem *problem, double most_error)
{
    const float *sums = multiply(problem, 0, problem->rows);

    for (int64_t at = 0; at < problem->rows * problem->columns; at++) {
        int64_t row = at / problem->columns;
        int64_t column = at % problem->columns;
        double actual = sums[row * (problem->columns + INNER_MAX_COLUMNS) + column];
        double exact = 0;
        double size = 0;

        for (int64_t k = 0; k < problem->depth; k++) {
            double product =
                (double)problem->a[row * problem->depth + k] * problem->b[k * problem->columns + column];

            exact += product;
            size += fabs(product);
        }
        if (isfinite(exact) ? !(fabs(actual - exact) <= most_error * size)
                            : !(actual == exact || (isnan(actual) && isnan(exact))))
            fail_msg("%s gave %.9g, not %.9g, in row %d", isa_name(), actual, exact, (int)row);
    }
}

static void check_sizes(void)
{
    for (int64_t rows = 1; rows <= 19; rows++) {
        struct problem problem = random_problem(
            rows, rows % 3 ? random_between(64, 600) : 192 * random_between(1, 3), random_between(64, 100));

        check(&problem, 1e-6);
    }
}

static void sums_are_right_at_every_size(void **state)
{
    for_each_isa(check_sizes);
}

static void check_uneven(void)
{
    struct problem problem = random_problem(12, 400, 70);

    for (int64_t k = 0; k < problem.depth; k++) {
        float size = powf(10, random_float(6));

        for (int64_t row = 0; row < problem.rows; row++)
            problem.a[row * problem.depth + k] = (problem.a[row * problem.depth + k] + (row % 2 ? 9.F : 0)) *
                                                 size * powf(1e5F, (float)row - 6);
        for (int64_t column = 0; column < problem.columns; column++)
            problem.b[k * problem.columns + column] *=
                (k == 7 || column == 9 ? 0 : 1 / size) * powf(1.3F, (float)column - 60);
    }
    check(&problem, 2e-6);
}

static void uneven_rows_channels_and_columns_keep_their_digits(void **state)
{
    for_each_isa(check_uneven);
}

static void check_special_rows(void)
{
    struct problem problem = random_problem(9, 200, 64);

    memset(problem.a, 0, 200 * sizeof(float));
    problem.a[2 * 200 + 3] = NAN;
    problem.a[3 * 200 + 20] = INFINITY;
    problem.a[4 * 200 + 199] = -INFINITY;
    problem.a[5 * 200 + 1] = problem.a[5 * 200 + 90] = INFINITY;
    problem.a[6 * 200 + 5] = 1e37F;
    check(&problem, 1e-6);
}

static void zeroes_infinities_and_nan_give_what_a_plain_product_gives(void **state)
{
    for_each_isa(check_special_rows);
}

/* An output whose weight for an outlier is zero or small must not feel it. */
static void check_outliers(void)
{
    for (int outliers = 1; outliers <= 40; outliers += outliers < 3 ? 1 : 37) {
        struct problem problem = random_problem(15, 400, 70);

        for (int64_t index = 0; index < outliers; index++) {
            int64_t k = index * inner_panel_columns() / 2 % 399; /* The first two are a pair. */

            for (int64_t row = 0; row < problem.rows; row++)
                problem.a[row * problem.depth + k] = powf(3, (float)row);
            problem.b[k * problem.columns + 5] = 0;
            problem.b[k * problem.columns + 40] *= 1e-3F;
        }
        check(&problem, 2e-6);
    }
}

static void outliers_leave_other_outputs_their_digits(void **state)
{
    for_each_isa(check_outliers);
}

static void check_one_hot(void)
{
    struct problem problem = random_problem(200, 200, 64);

    for (int64_t at = 0; at < 200 * 200; at++)
        problem.a[at] = at % 201 == 0;
    for (int64_t at = 0; at < 200 * 64; at += 23)
        problem.b[at] = 0;
    problem.rows = 103;
    check(&problem, 0);
    problem.a += 97 * 200;
    check(&problem, 0);
}

static void a_one_hot_row_gives_its_weights_exactly(void **state)
{
    for_each_isa(check_one_hot);
}

static void check_extremes(void)
{
    struct problem problem = random_problem(2, 200, 64);

    for (int64_t k = 0; k < problem.depth; k++) {
        problem.a[k] *= 1e-30F;
        problem.a[problem.depth + k] = k == 9 ? 3e38F : 0;
        for (int64_t column = 0; column < problem.columns; column++)
            problem.b[k * problem.columns + column] *= k == 9 && column == 0 ? 0 : column % 2 ? 1 : 1e-4F;
    }
    check(&problem, 1e-6);
}

static void rows_at_the_ends_of_the_range_keep_their_digits(void **state)
{
    for_each_isa(check_extremes);
}

static void check_rows_alone(void)
{
    struct problem problem = random_problem(23, 500, 64);

    for (int64_t row = 0; row < problem.rows; row += 2)
        problem.a[row * 501] = row % 5 ? 1e6F : 1e30F;

    const float *together = multiply(&problem, 0, problem.rows);

    for (int64_t count = 1; count <= 9; count++) {
        const float *part = multiply(&problem, count, count);

        for (int64_t row = 0; row < count; row++)
            assert_memory_equal(part + row * 96, together + (count + row) * 96, 64 * sizeof(float));
    }
}

static void a_rows_bits_do_not_depend_on_the_others(void **state)
{
    for_each_isa(check_rows_alone);
}

static void check_declined(void)
{
    static const float odd_weights[] = { NAN, INFINITY, 1e30F };

    for (int flaw = 0; flaw < 4; flaw++) {
        struct problem problem = random_problem(1, 96, 96);

        assert_true(suits(&problem));
        for (int64_t at = 1; at < 96 && flaw == 0; at++)
            problem.b[at * 96 + 5] *= 1e-5F;
        if (flaw > 0)
            problem.b[1000] = odd_weights[flaw - 1];
        assert_false(suits(&problem));
    }
}

static void sparse_columns_and_odd_weights_are_declined(void **state)
{
    for_each_isa(check_declined);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_are_right_at_every_size),
        cmocka_unit_test(uneven_rows_channels_and_columns_keep_their_digits),
        cmocka_unit_test(zeroes_infinities_and_nan_give_what_a_plain_product_gives),
        cmocka_unit_test(outliers_leave_other_outputs_their_digits),
        cmocka_unit_test(a_one_hot_row_gives_its_weights_exactly),
        cmocka_unit_test(rows_at_the_ends_of_the_range_keep_their_digits),
        cmocka_unit_test(a_rows_bits_do_not_depend_on_the_others),
        cmocka_unit_test(sparse_columns_and_odd_weights_are_declined),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
