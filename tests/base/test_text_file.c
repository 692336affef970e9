#include "base/text_file.h"
#include "tests/support/unit.h"

#define LITERAL(text) text, sizeof(text) - 1

static status *outcome_of(const char *data, size_t bytes)
{
    SCOPED_FINI(text_fini) struct text text = { 0 };

    return text_file_decode(data, bytes, &text);
}

static void a_mark_and_any_line_ends_read_as_a_clean_file(void **state)
{
    static const char *const files[] = { "кот\n\n🐕\n", "\ufeffкот\r\n\r\n🐕\r\n", "кот\r\r🐕\r\x1a" };

    for (size_t i = 0; i < ARRAY_COUNT(files); i++) {
        SCOPED_FINI(text_fini) struct text text = { 0 };

        assert_ok(text_file_decode(files[i], strlen(files[i]), &text));
        assert_string_equal(text_string(&text), files[0]);
    }
}

static void other_encodings_are_refused_with_the_line(void **state)
{
    assert_fails(outcome_of(LITERAL("a\r\nb\r\n\xea\xee\xf2")), STATUS_INVALID_ARGUMENT,
                 "line 3: this is not UTF-8 text; save it as UTF-8");
    assert_fails(outcome_of(LITERAL("\xff\xfex\0")), STATUS_INVALID_ARGUMENT, "line 1: this is not UTF-8");
    assert_fails(outcome_of(LITERAL("x\0\n\0")), STATUS_INVALID_ARGUMENT, "line 1: this is not UTF-8");
    assert_fails(outcome_of(LITERAL("a\n\xe2\x82")), STATUS_INVALID_ARGUMENT, "line 2: this is not UTF-8");
}

static void columns_count_characters(void **state)
{
    const char *text = "a\nкот!";

    assert_fails(text_file_locate(INVALID("here"), text, strchr(text, '!')), STATUS_INVALID_ARGUMENT,
                 "line 2, column 4: here");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mark_and_any_line_ends_read_as_a_clean_file),
        cmocka_unit_test(other_encodings_are_refused_with_the_line),
        cmocka_unit_test(columns_count_characters),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
