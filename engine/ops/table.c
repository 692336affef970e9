/* The operator table: the rows that the linker gathered, sorted on first use. */
#include "engine/ops/op.h"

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

/* Rows whose opsets overlap are equal, which makes a look-up a search for a row of one opset. */
static int compare_rows(const void *first, const void *second)
{
    const struct op_row *a = *(const struct op_row *const *)first;
    const struct op_row *b = *(const struct op_row *const *)second;
    int order = compare_names(a, b);

    return order ? order : (a->first_opset > b->last_opset) - (a->last_opset < b->first_opset);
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
    int version = (int)CLAMP(opset, 0, OPSET_MAX);
    const struct op_row *key = &(struct op_row){ domain, kind, version, version, NULL };
    size_t count;
    const struct op_row *const *table = op_table_rows(&count);
    const struct op_row *const *found = bsearch(&key, table, count, sizeof(struct op_row *), compare_rows);

    return found ? *found : NULL;
}
