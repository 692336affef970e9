#include "client/inferctl/bench/tally.h"
#include "tests/support/unit.h"

#include <math.h>

enum {
    COUNT = 5000
};

static int ascending(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static void quantiles_are_within_a_percent_of_a_sort(void **state)
{
    static const double shares[] = { 0.001, 0.1, 0.5, 0.9, 0.99, 0.999, 1 };
    static struct tally tally;
    static int64_t latencies[COUNT];

    assert_int_equal(tally_quantile(&tally, 0.5), 0);
    for (size_t i = 0; i < COUNT; i++) {
        latencies[i] = (int64_t)(random_bits() >> random_between(1, 63));
        tally_record(&tally, STATUS_OK, latencies[i]);
        tally_record(&tally, STATUS_OVERLOADED, 1);
    }
    qsort(latencies, COUNT, sizeof *latencies, ascending);
    for (size_t i = 0; i < ARRAY_COUNT(shares); i++) {
        int64_t exact = latencies[(size_t)ceil(shares[i] * COUNT) - 1];

        assert_true(llabs(tally_quantile(&tally, shares[i]) - exact) <= exact / 100);
    }
    assert_int_equal(tally_count_within(&tally, tally.max_ns), COUNT);
    assert_int_equal(tally_errors(&tally), COUNT);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(quantiles_are_within_a_percent_of_a_sort) };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
