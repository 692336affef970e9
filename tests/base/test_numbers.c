#include "base/half.h"
#include "base/shape.h"
#include "tests/support/unit.h"

#include <math.h>

/* Between each two neighbours, the midpoint goes to the even one, and anything else to the nearer. */
static void check_rounding(uint16_t infinity, float (*widen)(uint16_t), uint16_t (*narrow)(float))
{
    for (uint16_t half = 0; half + 1 < infinity; half++) {
        float middle = (float)(((double)widen(half) + widen(half + 1)) / 2);

        assert_int_equal(narrow(-widen(half)), half | 0x8000);
        assert_int_equal(narrow(middle), half + half % 2);
        assert_int_equal(narrow(nextafterf(middle, 0)), half);
        assert_int_equal(narrow(nextafterf(middle, INFINITY)), half + 1);
    }
    assert_int_equal(narrow(3.4e38F), infinity);
    assert_true(isnan(widen(narrow(f32_from_bits(0x7f800001)))));
}

static void halves_round_to_nearest_even(void **state)
{
    assert_true(f16_to_f32(0x3c00) == 1 && f16_to_f32(1) == 0x1p-24F && f16_to_f32(0x7bff) == 65504);
    check_rounding(0x7c00, f16_to_f32, f32_to_f16);
    check_rounding(0x7f80, bf16_to_f32, f32_to_bf16);
}

static void a_shape_that_could_overflow_is_refused(void **state)
{
    assert_ok(shape_check(&SHAPE(1 << 20, 1 << 20)));
    assert_false(status_consume(shape_check(&SHAPE(INT64_C(1) << 32, INT64_C(1) << 32))));
    assert_false(status_consume(shape_check(&SHAPE(0, INT64_MAX, 2))));
    assert_false(status_consume(shape_check(&SHAPE(2, -3))));
}

static void shapes_broadcast_as_in_numpy(void **state)
{
    struct shape joint;

    assert_ok(shape_broadcast(&SHAPE(5, 1, 0), &SHAPE(3, 1), &joint));
    assert_string_equal(shape_text(&joint).text, "[5, 3, 0]");
    assert_fails(shape_broadcast(&SHAPE(2, 3), &SHAPE(4), &joint), STATUS_INVALID_ARGUMENT, "[2, 3]");
}

static void one_dimension_can_be_left_open(void **state)
{
    struct shape shape = SHAPE(2, -1, 3);

    assert_ok(shape_resolve(&shape, 24));
    assert_string_equal(shape_text(&shape).text, "[2, 4, 3]");
    assert_fails(shape_resolve(&SHAPE(5, 5), 24), STATUS_INVALID_ARGUMENT, "24");
    assert_false(status_consume(shape_resolve(&SHAPE(-1, -1), 24)));
    assert_false(status_consume(shape_resolve(&SHAPE(0, -1), 24)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(halves_round_to_nearest_even),
        cmocka_unit_test(a_shape_that_could_overflow_is_refused),
        cmocka_unit_test(shapes_broadcast_as_in_numpy),
        cmocka_unit_test(one_dimension_can_be_left_open),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
