/* Against the C library, whose conversions are correctly rounded. */
#include "base/decimal.h"
#include "base/half.h"
#include "tests/support/unit.h"

#include <math.h>
#include <stdio.h>

enum {
    ROUNDS = 100000
};

static struct decimal scanned(const char *text)
{
    struct decimal number;

    assert_ptr_equal(decimal_scan(text, text + strlen(text), &number), text + strlen(text));
    return number;
}

static uint64_t f64_bits(double value)
{
    uint64_t bits;

    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static void check_reading(const char *text)
{
    struct decimal number = scanned(text);

    if (f32_bits(decimal_to_f32(&number)) != f32_bits(strtof(text, NULL)) ||
        f64_bits(decimal_to_f64(&number)) != f64_bits(strtod(text, NULL)))
        fail_msg("%s is read wrongly", text);
}

static float random_finite(void)
{
    for (;;) {
        float value = f32_from_bits((uint32_t)random_bits());

        if (isfinite(value))
            return value;
    }
}

static void check_printing(float value)
{
    char text[DECIMAL_PRINT_BYTES + 1];

    *decimal_print_f32(text, value) = '\0';
    /* Python and JavaScript read a double, and then round that. */
    if (f32_bits(strtof(text, NULL)) != f32_bits(value) ||
        f32_bits((float)strtod(text, NULL)) != f32_bits(value) || !strpbrk(text, ".e"))
        fail_msg("%a is printed as %s", value, text);
    check_reading(text);
}

static void floats_survive_printing(void **state)
{
    for (uint32_t exponent = 0; exponent < 255; exponent++) {
        check_printing(f32_from_bits(exponent << 23));
        check_printing(f32_from_bits(exponent << 23 | 1));
        check_printing(f32_from_bits(exponent << 23 | 0x7fffff));
    }
    for (int round = 0; round < ROUNDS; round++)
        check_printing(random_finite());
}

static void floats_are_printed_briefly(void **state)
{
    static const char *const texts[] = { "0.1",   "-0.0",         "1.0", "3.14",     "16777216.0",
                                         "1e-45", "3.4028235e38", "NaN", "-Infinity" };
    char text[DECIMAL_PRINT_BYTES + 1];

    for (size_t i = 0; i < ARRAY_COUNT(texts); i++) {
        *decimal_print_f32(text, strtof(texts[i], NULL)) = '\0';
        assert_string_equal(text, texts[i]);
    }
}

static void numbers_near_a_tie_round_correctly(void **state)
{
    char text[128];

    for (int round = 0; round < ROUNDS; round++) {
        float value = random_finite();
        double tie = ((double)value + nextafterf(value, 0)) / 2;

        snprintf(text, sizeof text, "%.*e", (int)random_between(0, 30), tie);
        check_reading(text);
    }
}

static void integers_are_exact_or_refused(void **state)
{
    static const char *const unfit[] = {
        "9223372036854775808",     "-9223372036854775809", "1.5", "1e19", "1e-1", "NaN",
        "1.0000000000000000000001"
    };
    struct decimal number;
    uint64_t magnitude;
    int64_t value;

    number = scanned("-9223372036854775808");
    assert_true(decimal_to_i64(&number, &value) && value == INT64_MIN);
    assert_false(decimal_to_u64(&number, &magnitude));
    number = scanned("18446744073709551615");
    assert_true(decimal_to_u64(&number, &magnitude) && magnitude == UINT64_MAX);
    number = scanned("12.50e1");
    assert_true(decimal_to_i64(&number, &value) && value == 125);
    for (size_t i = 0; i < ARRAY_COUNT(unfit); i++) {
        number = scanned(unfit[i]);
        assert_false(decimal_to_i64(&number, &value));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floats_survive_printing),
        cmocka_unit_test(floats_are_printed_briefly),
        cmocka_unit_test(numbers_near_a_tie_round_correctly),
        cmocka_unit_test(integers_are_exact_or_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
