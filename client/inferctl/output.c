#include "client/inferctl/output.h"

#include "base/arithmetic.h"
#include "base/utf8.h"

#include <stdarg.h>
#include <string.h>

enum {
    MAX_COLUMNS = 16,
    COLUMN_GAP = 2,
};

status *json_parse_take(char *text, cJSON **out_json)
{
    *out_json = cJSON_Parse(text);
    free(text);
    return *out_json ? NULL : status_new(STATUS_INTERNAL, "inferd's answer is not JSON");
}

status *json_fetch_info(inferd_client *client, const char *model, uint64_t version, cJSON **out_info)
{
    char *text;

    TRY_CLIENT(inferd_info(client, model, version, &text));
    return json_parse_take(text, out_info);
}

const cJSON *json_member(const cJSON *object, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

const char *json_string(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(json_member(object, key)) ?: "";
}

double json_number(const cJSON *object, const char *key)
{
    const cJSON *member = json_member(object, key);

    return cJSON_IsNumber(member) ? member->valuedouble : 0;
}

status *json_print(const cJSON *json)
{
    SCOPED(free) char *text = isatty(STDOUT_FILENO) ? cJSON_Print(json) : cJSON_PrintUnformatted(json);

    TRY_ALLOC(text);
    puts(text);
    return NULL;
}

void text_append_json_shape(struct text *text, const cJSON *shape)
{
    if (!cJSON_IsArray(shape)) {
        text_append_string(text, "any shape");
        return;
    }
    text_append_string(text, "[");
    JSON_FOR_EACH(dim, shape) {
        text_append_string(text, dim == shape->child ? "" : ", ");
        if (cJSON_IsNumber(dim))
            text_printf(text, "%.0f", dim->valuedouble);
        else
            text_append_string(text, cJSON_GetStringValue(dim) ?: "?");
    }
    text_append_string(text, "]");
}

static void append_printable(struct text *text, const char *format, va_list values)
{
    char *raw;

    if (vasprintf(&raw, format, values) < 0) {
        text->failed = true;
        return;
    }
    text_append_printable(text, raw);
    free(raw);
}

void print_line(FILE *stream, const char *format, ...)
{
    SCOPED_FINI(text_fini) struct text line = { 0 };
    va_list values;

    va_start(values, format);
    append_printable(&line, format, values);
    va_end(values);
    fprintf(stream, "%s\n", text_string(&line));
}

void columns_fini(struct columns *columns)
{
    text_fini(&columns->cells);
}

/* Cells lie one after another, each with its terminator. */
void columns_add(struct columns *columns, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    append_printable(&columns->cells, format, values);
    va_end(values);
    text_append(&columns->cells, "", 1);
}

void columns_add_titles(struct columns *columns, const char *titles)
{
    for (size_t length; *titles; titles += length + (titles[length] == ' ')) {
        length = strcspn(titles, " ");
        columns_add(columns, "%.*s", (int)length, titles);
    }
}

status *columns_print(const struct columns *columns, const char *indent)
{
    const char *start = text_string(&columns->cells);
    const char *end = start + columns->cells.length;
    size_t count = MIN(strlen(columns->layout), (size_t)MAX_COLUMNS);
    int widths[MAX_COLUMNS] = { 0 };
    size_t column = 0;
    int owed_spaces = 0; /* Printed only before more text, so that no line ends in spaces. */

    TRY(text_status(&columns->cells));
    for (const char *cell = start; cell < end; cell += strlen(cell) + 1, column = (column + 1) % count)
        widths[column] = MAX(widths[column], (int)utf8_count(cell, strlen(cell)));
    column = 0;
    for (const char *cell = start; cell < end; cell += strlen(cell) + 1, column = (column + 1) % count) {
        int spare = widths[column] - (int)utf8_count(cell, strlen(cell));
        int before = columns->layout[column] == 'r' ? spare : 0;

        if (column == 0)
            fputs(indent, stdout);
        owed_spaces = (column ? owed_spaces + COLUMN_GAP : 0) + before;
        if (*cell) {
            printf("%*s%s", owed_spaces, "", cell);
            owed_spaces = 0;
        }
        owed_spaces += spare - before;
        if (column == count - 1)
            putchar('\n');
    }
    return NULL;
}
