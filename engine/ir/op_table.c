/* The operator table: the rows that the linker gathered, sorted on first use. */
#include "engine/ir/op.h"

#include <pthread.h>
#include <string.h>

enum {
    TABLE_MAX_ROWS = 2048
};

/* The linker defines these two for a section whose name is an identifier. */
extern const struct op_family *const families_start[] __asm__("__start_op_families") __attribute__((weak));
extern const struct op_family *const families_end[] __asm__("__stop_op_families") __attribute__((weak));

static const struct op_row *rows[TABLE_MAX_ROWS];
static size_t row_count;
static pthread_once_t sorted = PTHREAD_ONCE_INIT;

static int compare_names(const struct op_row *a, const struct op_row *b)
{
    int order = strcmp(a->domain, b->domain);

    return order ? order : strcmp(a->kind, b->kind);
}

static int compare_rows(const void *first, const void *second)
{
    const struct op_row *a = *(const struct op_row *const *)first;
    const struct op_row *b = *(const struct op_row *const *)second;
    int order = compare_names(a, b);

    return order ? order : a->first_opset - b->first_opset;
}

static void sort_rows(void)
{
    for (const struct op_family *const *family = families_start; family != families_end; family++) {
        /* A sanitizer may pad the section with zeroes. */
        for (size_t index = 0; *family && index < (*family)->count && row_count < TABLE_MAX_ROWS; index++)
            rows[row_count++] = &(*family)->rows[index];
    }
    qsort(rows, row_count, sizeof(struct op_row *), compare_rows);
}

const struct op_row *const *op_table_rows(size_t *out_count)
{
    pthread_once(&sorted, sort_rows);
    *out_count = row_count;
    return rows;
}

const struct op_row *op_table_find(const char *domain, const char *kind, int64_t opset)
{
    const struct op_row *key = &(struct op_row){ domain, kind, (int)CLAMP(opset, 0, OPSET_MAX) };
    size_t end;
    const struct op_row *const *table = op_table_rows(&end);

    for (size_t begin = 0; begin < end;) {
        size_t middle = begin + (end - begin) / 2;

        if (compare_rows(&table[middle], &key) <= 0)
            begin = middle + 1;
        else
            end = middle;
    }
    return end > 0 && compare_names(table[end - 1], key) == 0 ? table[end - 1] : NULL;
}

/* `condition` is what follows an attribute's name in a row's list. */
static bool condition_holds(const char *condition, int64_t opset, const struct attribute *value)
{
    if (*condition == '<')
        return opset < strtoll(condition + 1, NULL, 10);
    if (*condition == '=' && value)
        return value->kind == ATTRIBUTE_INT && value->integer == strtoll(condition + 1, NULL, 10);
    return true;
}

bool op_row_knows_attribute(const struct op_row *row, int64_t opset, const char *name,
                            const struct attribute *value)
{
    size_t length = strlen(name);

    /* ONNX leaves such names to the private notes of tools. */
    if (strncmp(name, "__", 2) == 0)
        return true;
    for (const char *entry = row->attributes ?: ""; *entry; entry += strspn(entry, " ")) {
        if (strcspn(entry, " <=") == length && strncmp(entry, name, length) == 0 &&
            condition_holds(entry + length, opset, value))
            return true;
        entry += strcspn(entry, " ");
    }
    return false;
}
