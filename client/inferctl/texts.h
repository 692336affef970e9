/* Texts that the user gives, a line each. */
#pragma once

#include "base/text.h"

/* Zeroed storage is an empty list. */
struct texts {
    const char **items;
    size_t count;
    size_t capacity;
    struct text content;
};

/* "-" is standard input. Any style of line ends will do, and an empty line is an empty text. */
status *texts_read(struct texts *texts, const char *path);
status *texts_add(struct texts *texts, const char *borrowed);
void texts_fini(struct texts *texts);
