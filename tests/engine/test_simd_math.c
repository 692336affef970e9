#include "tests/support/unit.h"
#include "tests/support/vector_math.h"

#include <math.h>

enum {
    POINTS = 20001
};

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double gelu(double x)
{
    return x * erfc(-x * M_SQRT1_2) / 2;
}

static double gelu_tanh(double x)
{
    return x * sigmoid(2 * sqrt(M_2_PI) * (x + 0.044715 * x * x * x));
}

static const struct claim {
    enum vector_function function;
    double (*exact)(double);
    double lowest;
    double highest;
    double error;
    double least_scale; /* Smaller results are held to the error of this one. */
} claims[] = {
    { VECTOR_EXP, exp, -87, 88, 3e-7 },      { VECTOR_EXP2_NONPOSITIVE, exp2, -125, 0, 3e-7 },
    { VECTOR_LOG, log, 1e-3, 4, 3e-7 },      { VECTOR_LOG, log, 1e-44, 2e-38, 3e-7 },
    { VECTOR_LOG, log, 1e-30, 1e38, 3e-7 },  { VECTOR_SIGMOID, sigmoid, -80, 80, 4e-7 },
    { VECTOR_TANH, tanh, -10, 10, 4e-7 },    { VECTOR_ERF, erf, -5, 5, 1e-6 },
    { VECTOR_GELU, gelu, -20, 20, 5e-7, 1 }, { VECTOR_GELU_TANH, gelu_tanh, -20, 20, 5e-7, 1 },
};

static void check_errors(void)
{
    float *points = guarded_bytes(POINTS * sizeof(float));
    float *results = guarded_bytes(POINTS * sizeof(float));

    for (const struct claim *claim = claims; claim < claims + ARRAY_COUNT(claims); claim++) {
        for (int index = 0; index < POINTS; index++)
            points[index] = (float)(claim->lowest + (claim->highest - claim->lowest) * index / (POINTS - 1));
        SIMD_PICK(apply_vector_function)(claim->function, results, points, POINTS);
        for (int index = 0; index < POINTS; index++) {
            double exact = claim->exact(points[index]);

            if (!(fabs(results[index] - exact) <= claim->error * fmax(fabs(exact), claim->least_scale)))
                fail_msg("%s function %d of %.9g is %.9g, not %.9g", isa_name(), claim->function,
                         points[index], results[index], exact);
        }
    }
}

static void each_function_is_as_exact_as_it_says(void **state)
{
    for_each_isa(check_errors);
}

static float at(enum vector_function function, float x)
{
    SIMD_PICK(apply_vector_function)(function, &x, &x, 1);
    return x;
}

static void check_extremes(void)
{
    for (int function = VECTOR_EXP; function <= VECTOR_GELU_TANH; function++)
        assert_true(isnan(at(function, NAN)));
    assert_true(at(VECTOR_EXP, 89) == INFINITY && at(VECTOR_EXP, -INFINITY) == 0);
    assert_true(at(VECTOR_EXP2_NONPOSITIVE, -INFINITY) == 0 && at(VECTOR_EXP2_NONPOSITIVE, 0) == 1);
    assert_true(at(VECTOR_LOG, 0) == -INFINITY && isnan(at(VECTOR_LOG, -1)) &&
                at(VECTOR_LOG, INFINITY) == INFINITY);
    assert_true(at(VECTOR_SIGMOID, -INFINITY) == 0 && at(VECTOR_SIGMOID, INFINITY) == 1);
    assert_true(at(VECTOR_TANH, -INFINITY) == -1 && at(VECTOR_ERF, INFINITY) == 1);
    assert_true(at(VECTOR_GELU, 1e30F) == 1e30F && at(VECTOR_GELU_TANH, 1e30F) == 1e30F);
}

static void extremes_give_the_limits(void **state)
{
    for_each_isa(check_extremes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_function_is_as_exact_as_it_says),
        cmocka_unit_test(extremes_give_the_limits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
