/* Reading the daemon's JSON, and printing for people. Whatever is printed here is safe for a terminal. */
#pragma once

#include "base/text.h"
#include "client/lib/error.h"

#include <cjson/cJSON.h>
#include <stdio.h>

DEFINE_SCOPED(cJSON *, cJSON_Delete)

/* Declares `item`. A NULL container is empty. */
#define JSON_FOR_EACH(item, container) \
    for (const cJSON *item = cJSON_GetArrayItem(container, 0); item; item = item->next)

/* Parses and frees text from the library. */
status *json_parse_take(char *text, cJSON **out_json);

/* The model's info. A `version` of 0 is the newest. */
status *json_fetch_info(inferd_client *client, const char *model, uint64_t version, cJSON **out_info);

/* A missing member reads as NULL, "" or 0. */
const cJSON *json_member(const cJSON *object, const char *key);
const char *json_string(const cJSON *object, const char *key);
double json_number(const cJSON *object, const char *key);

status *json_print(const cJSON *json);

/* "[1, batch, ?]", from an array of numbers, names and nulls. */
void text_append_json_shape(struct text *text, const cJSON *shape);

/* One line, to which it adds the newline. */
void print_line(FILE *stream, const char *format, ...) PRINTF_LIKE(2);

/* Cells in aligned columns. `layout` has a letter for each column: 'l' aligns it left and 'r' right. */
struct columns {
    const char *layout;
    struct text cells;
};

void columns_fini(struct columns *columns);

/* Fills the next cell, row by row. */
void columns_add(struct columns *columns, const char *format, ...) PRINTF_LIKE(2);

/* Fills a cell with each word. */
void columns_add_titles(struct columns *columns, const char *titles);
status *columns_print(const struct columns *columns, const char *indent);
