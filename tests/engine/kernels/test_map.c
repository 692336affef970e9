#include "engine/core/tensor.h"
#include "engine/kernels/map/convert.h"
#include "engine/kernels/map/tensor_number.h"
#include "tests/support/unit.h"

#include <math.h>

enum {
    MAX_COUNT = 70
};

static const enum dtype compute_types[] = {
    DTYPE_F32, DTYPE_F64, DTYPE_I32, DTYPE_I64, DTYPE_U64, DTYPE_BOOL
};

static struct tensor guarded_row(enum dtype dtype, int64_t count)
{
    return tensor_dense(dtype, &SHAPE(count), guarded_bytes((size_t)count * dtype_size(dtype)));
}

static struct tensor random_row(enum dtype dtype, int64_t count)
{
    static const double special[] = { 0, 1, -1, INFINITY, -INFINITY, NAN, 1e10 };
    struct tensor row = guarded_row(dtype, count);

    for (int64_t at = 0; at < count; at++) {
        double value = random_between(0, 5) ? (double)random_between(-4000, 4000) / 500
                                            : special[random_between(0, ARRAY_COUNT(special) - 1)];

        convert_elements(tensor_at(&row, at), dtype, &value, DTYPE_F64, 1);
    }
    return row;
}

static void assert_alike(const struct tensor *actual, const struct tensor *expected, double tolerance)
{
    if (!dtype_is_float(expected->dtype)) {
        assert_memory_equal(actual->data, expected->data, shape_bytes(&expected->shape, expected->dtype));
        return;
    }
    for (int64_t at = 0; at < tensor_count(expected); at++) {
        double got = tensor_real(actual, at);
        double wanted = tensor_real(expected, at);

        if (got != wanted && !(isnan(got) && isnan(wanted)) &&
            !(fabs(got - wanted) <= tolerance * fmax(1, fabs(wanted))))
            fail_msg("%s gave %.9g, expected %.9g", isa_name(), got, wanted);
    }
}

static void compare_forms(enum map_function function, enum dtype dtype, int64_t count)
{
    enum dtype result = function >= MAP_EQUAL ? DTYPE_BOOL : dtype;
    const void *operands[MAP_MAX_OPERANDS] = { random_row(dtype, count).data, random_row(dtype, count).data };
    struct tensor portable = guarded_row(result, count);
    struct tensor actual = guarded_row(result, count);
    enum isa tested = isa_in_use;

    isa_in_use = ISA_PORTABLE;
    map_kernel_find(function, dtype)(portable.data, operands, count, 0.25, 1.5);
    isa_in_use = tested;
    map_kernel_find(function, dtype)(actual.data, operands, count, 0.25, 1.5);
    assert_alike(&actual, &portable, 2e-6);
    guarded_release_all();
}

static void compare_all_forms(void)
{
    for (enum map_function function = 0; function < MAP_FUNCTION_COUNT; function++) {
        for (size_t type = 0; type < ARRAY_COUNT(compute_types); type++) {
            for (int64_t count = 1; count <= MAX_COUNT && map_kernel_find(function, compute_types[type]);
                 count++)
                compare_forms(function, compute_types[type], count);
        }
    }
}

static void compare_conversions(enum dtype to, enum dtype from, int64_t count)
{
    struct tensor source = random_row(from, count);
    struct tensor singly = guarded_row(to, count);
    struct tensor together = guarded_row(to, count);

    for (int64_t at = 0; at < count; at++)
        convert_elements(tensor_at(&singly, at), to, tensor_at(&source, at), from, 1);
    convert_elements(together.data, to, source.data, from, count);
    assert_alike(&together, &singly, 0);
    guarded_release_all();
}

static void compare_all_conversions(void)
{
    static const int64_t counts[] = { 1, 3, 8, 15, 16, 33, 67, 1100 };

    for (enum dtype to = 0; to < DTYPE_COUNT; to++) {
        for (enum dtype from = 0; from < DTYPE_COUNT; from++) {
            for (size_t index = 0; index < ARRAY_COUNT(counts) && dtype_is_plain(to) && dtype_is_plain(from);
                 index++)
                compare_conversions(to, from, counts[index]);
        }
    }
}

static void each_function_matches_its_portable_form_at_every_length(void **state)
{
    for_each_isa(compare_all_forms);
}

static void a_run_converts_as_its_elements_do(void **state)
{
    for_each_isa(compare_all_conversions);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_function_matches_its_portable_form_at_every_length),
        cmocka_unit_test(a_run_converts_as_its_elements_do),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
