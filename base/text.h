/* A growing run of bytes, always terminated. Zeroed storage is an empty text. A failed allocation
 * sticks, and later appends do nothing, so a writer checks once, with text_status(), at the end. */
#pragma once

#include "base/status.h"

struct text {
    char *data; /* NULL until the first append. */
    size_t length;
    size_t capacity;
    bool failed;
};

void text_fini(struct text *text);
status *text_status(const struct text *text);

/* Never NULL. */
const char *text_string(const struct text *text);

/* Room for `bytes` more, or NULL. The caller writes there and calls text_commit() with what it used. */
char *text_reserve(struct text *text, size_t bytes);
void text_commit(struct text *text, size_t bytes);

/* Keeps the first `length` bytes. */
void text_truncate(struct text *text, size_t length);

void text_append(struct text *text, const void *data, size_t bytes);
void text_append_string(struct text *text, const char *string);
void text_printf(struct text *text, const char *format, ...) PRINTF_LIKE(2);

/* A quoted JSON string. Malformed UTF-8 becomes U+FFFD. */
void text_append_json(struct text *text, const char *string);

/* Safe for a terminal: see utf8_printable(). */
void text_append_printable(struct text *text, const char *string);

struct bytes_text {
    char text[24];
};

/* "1.5 GiB", for messages: bytes_text(n).text lasts to the end of the full expression. */
struct bytes_text bytes_text(size_t bytes);
