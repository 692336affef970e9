/* The operator table, and the lists that docs/operators.md has of it. `test_table --write` renews those. */
#include "base/text.h"
#include "engine/ir/op.h"
#include "tests/support/unit.h"

#include <stdio.h>

#define PAGE "docs/operators.md"
#define MARKER "<!-- From here on, written by `build/tests/engine/ops/test_table --write`. -->\n"

enum {
    PAGE_MAX_BYTES = 1 << 16
};

static bool same_operator(const struct op_row *a, const struct op_row *b)
{
    return strcmp(a->domain, b->domain) == 0 && strcmp(a->kind, b->kind) == 0;
}

static void append_lists(struct text *text)
{
    size_t count = 0;
    const struct op_row *const *rows = op_table_rows(&count);

    for (size_t first = 0, last = 0; first < count; first = ++last) {
        const struct op_row *row = rows[first];

        while (last + 1 < count && same_operator(row, rows[last + 1]))
            last++;
        if (strcmp(row->domain, DOMAIN_INTERNAL) == 0)
            continue;
        if (first == 0 || strcmp(row->domain, rows[first - 1]->domain) != 0)
            text_printf(text, "\n## %s\n\n| Operator | Opsets |\n|---|---|\n",
                        *row->domain ? row->domain : "ai.onnx");
        text_printf(text, "| %s | %d", row->kind, row->first_opset);
        if (rows[last]->last_opset > row->first_opset)
            text_printf(text, " to %d", rows[last]->last_opset);
        text_printf(text, " |\n");
    }
}

/* The page as it is, and as it should be. */
static void read_page(struct text *out_page, struct text *out_renewed)
{
    FILE *file = fopen(PAGE, "re");

    assert_non_null(file);
    text_commit(out_page, fread(text_reserve(out_page, PAGE_MAX_BYTES), 1, PAGE_MAX_BYTES, file));
    fclose(file);

    const char *marker = strstr(text_string(out_page), MARKER);
    assert_non_null(marker);
    text_append(out_renewed, out_page->data, (size_t)(marker - out_page->data) + strlen(MARKER));
    append_lists(out_renewed);
}

static void the_docs_list_the_table(void **state)
{
    SCOPED_FINI(text_fini) struct text page = { 0 };
    SCOPED_FINI(text_fini) struct text renewed = { 0 };

    read_page(&page, &renewed);
    if (strcmp(text_string(&page), text_string(&renewed)) != 0)
        fail_msg(PAGE " is out of date: run this program with --write");
}

static void the_versions_of_an_operator_meet_without_gap_or_overlap(void **state)
{
    size_t count = 0;
    const struct op_row *const *rows = op_table_rows(&count);

    assert_true(count > 0);
    for (size_t index = 0; index < count; index++) {
        const struct op_row *row = rows[index];

        if (index > 0 && same_operator(rows[index - 1], row) &&
            rows[index - 1]->last_opset + 1 != row->first_opset)
            fail_msg("%s has no single row for opset %d", row->kind, rows[index - 1]->last_opset);
        assert_ptr_equal(op_table_find(row->domain, row->kind, row->first_opset), row);
        assert_ptr_equal(op_table_find(row->domain, row->kind, row->last_opset), row);
    }
}

static int write_page(void)
{
    SCOPED_FINI(text_fini) struct text page = { 0 };
    SCOPED_FINI(text_fini) struct text renewed = { 0 };

    read_page(&page, &renewed);

    FILE *file = fopen(PAGE, "we");
    if (!file)
        return EXIT_FAILURE;
    fputs(text_string(&renewed), file);
    return fclose(file) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_docs_list_the_table),
        cmocka_unit_test(the_versions_of_an_operator_meet_without_gap_or_overlap),
    };

    if (argc == 2 && strcmp(argv[1], "--write") == 0)
        return write_page();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
