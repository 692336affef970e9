#include "base/suggest.h"
#include "base/text.h"
#include "base/utf8.h"
#include "tests/support/unit.h"

static void json_strings_cannot_break_out(void **state)
{
    SCOPED_FINI(text_fini) struct text text = { 0 };

    text_append_json(&text, "a\"b\\c\n\xff\xc3\xa9");
    assert_string_equal(text_string(&text), "\"a\\\"b\\\\c\\u000a\\ufffd\xc3\xa9\"");
}

static void printable_text_cannot_forge_a_line_or_steer_a_terminal(void **state)
{
    const char reversing[] = { (char)0xe2, (char)0x80, (char)0xae, 0 };
    SCOPED_FINI(text_fini) struct text text = { 0 };

    text_append_printable(&text, "a\nb\x1b[2J\xff\xc3\xa9");
    text_append_printable(&text, reversing);
    assert_string_equal(text_string(&text), "a\\x0ab\\x1b[2J\\xff\xc3\xa9\\xe2\\x80\\xae");
}

static void formatted_text_grows_to_any_length(void **state)
{
    SCOPED_FINI(text_fini) struct text text = { 0 };
    size_t length = 0;

    for (int width = 1; width < 600; length += (size_t)width++)
        text_printf(&text, "%*d", width, 7);
    assert_ok(text_status(&text));
    assert_int_equal(strlen(text_string(&text)), length);
}

static void malformed_utf8_is_noticed(void **state)
{
    const char *const malformed[] = { "\x80",         "\xc0\xaf",         "\xe0\x80\xaf",
                                      "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82" };

    for (size_t index = 0; index < ARRAY_COUNT(malformed); index++)
        assert_false(utf8_is_valid(malformed[index], strlen(malformed[index])));
}

static const char *nearest_input(const char *given)
{
    struct suggestion suggestion = { given };

    suggestion_offer(&suggestion, "input_ids");
    suggestion_offer(&suggestion, "attention_mask");
    return suggestion.nearest ?: "none";
}

static void only_near_names_are_suggested(void **state)
{
    assert_string_equal(nearest_input("inptu-IDs"), "input_ids");
    assert_string_equal(nearest_input("mask"), "attention_mask");
    assert_string_equal(nearest_input("pixel_values"), "none");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_strings_cannot_break_out),
        cmocka_unit_test(printable_text_cannot_forge_a_line_or_steer_a_terminal),
        cmocka_unit_test(formatted_text_grows_to_any_length),
        cmocka_unit_test(malformed_utf8_is_noticed),
        cmocka_unit_test(only_near_names_are_suggested),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
