#include "proto/triton/config.h"
#include "tests/support/unit.h"

static status *outcome_of(const char *text)
{
    SCOPED_FINI(triton_config_fini) struct triton_config config = { 0 };

    return triton_config_parse(text, &config);
}

static void the_spellings_of_text_format_agree(void **state)
{
    static const char *const texts[] = {
        "max_batch_size: 8 input [ { name: \"a b\" data_type: TYPE_INT64 dims: [ -1, 3 ] } ]",
        "# comment\nmax_batch_size : 8,\ninput: { name: 'a' \" b\", data_type: TYPE_INT64; dims: -1 dims: 3 "
        "} # end",
        "input: [<dims:[-1] dims:[3,] name:\"\\141\\x20\\u0062\" data_type:TYPE_INT64>] output [] "
        "max_batch_size:8",
    };

    for (size_t i = 0; i < ARRAY_COUNT(texts); i++) {
        SCOPED_FINI(triton_config_fini) struct triton_config config = { 0 };

        assert_ok(triton_config_parse(texts[i], &config));
        assert_int_equal(config.max_batch_size, 8);
        assert_int_equal(config.inputs.count, 1);
        assert_string_equal(config.inputs.items->name, "a b");
        assert_int_equal(config.inputs.items->dtype, DTYPE_I64);
        assert_true(shape_equal(&config.inputs.items->dims, &SHAPE(-1, 3)));
        assert_int_equal(config.ignored.length, 0);
    }
}

static void a_misspelt_setting_is_noted_with_the_nearest(void **state)
{
    SCOPED_FINI(triton_config_fini) struct triton_config config = { 0 };

    assert_ok(triton_config_parse(
        "max_bach_size: 1 parameters { key: 'a' } parameters { key: 'execution_mode' }", &config));
    assert_string_equal(config.ignored.data,
                        "max_bach_size (unknown; did you mean \"max_batch_size\"?), execution_mode");
}

static void faults_are_located(void **state)
{
    char deep[256] = "";

    for (char *end = deep; end < deep + 200;)
        end = stpcpy(end, "a{");
    assert_fails(outcome_of(deep), STATUS_INVALID_ARGUMENT, "nest at most");
    assert_fails(outcome_of("name: \"open\n"), STATUS_INVALID_ARGUMENT, "line 1, column 7");
    assert_fails(outcome_of("\ninput { name: 'x' dims: -2 }"), STATUS_INVALID_ARGUMENT,
                 "line 2, column 19: input: dims");
    assert_fails(outcome_of("input { name: 'x' dims: 4 reshape { shape: 5 } }"), STATUS_INVALID_ARGUMENT,
                 "differ in size");
    assert_fails(outcome_of("output { name: 'y' label_filename: 'a/../../b' }"), STATUS_INVALID_ARGUMENT,
                 "outside");
    assert_fails(outcome_of("input { name: 'x' allow_ragged_batch: true }"), STATUS_UNSUPPORTED,
                 "allow_ragged_batch");
    assert_fails(outcome_of("model_transaction_policy { decoupled: True }"), STATUS_UNSUPPORTED, "decoupled");
    assert_ok(outcome_of("model_transaction_policy { decoupled: false }"));
}

static void reshape_carries_variable_dimensions_over(void **state)
{
    struct shape shape = SHAPE(5, 7, 6);

    assert_ok(triton_reshape(&SHAPE(-1, 6), &SHAPE(2, -1, 3), 1, &shape));
    assert_true(shape_equal(&shape, &SHAPE(5, 2, 7, 3)));
    shape = SHAPE(5, 1);
    assert_ok(triton_reshape(&SHAPE(1), &(struct shape){ 0 }, 1, &shape));
    assert_true(shape_equal(&shape, &SHAPE(5)));
    assert_fails(triton_reshape(&SHAPE(1), &(struct shape){ 0 }, 1, &shape), STATUS_INVALID_ARGUMENT,
                 "a batch of [1]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_spellings_of_text_format_agree),
        cmocka_unit_test(a_misspelt_setting_is_noted_with_the_nearest),
        cmocka_unit_test(faults_are_located),
        cmocka_unit_test(reshape_carries_variable_dimensions_over),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
