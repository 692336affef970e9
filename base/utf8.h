/* utf8proc, for text that is held as char. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Decodes the first character of `bytes` > 0 bytes. Returns its length, or 0 if it is malformed. */
size_t utf8_decode(const char *text, size_t bytes, int32_t *out_character);

bool utf8_is_valid(const char *text, size_t bytes);

/* The number of characters. Each malformed byte counts as one. */
size_t utf8_count(const char *text, size_t bytes);

/* Copies `text` with control characters, direction overrides and malformed bytes spelt as \xNN, so that
 * it cannot forge a log line or steer a terminal. Stops when `out` is full. Returns the bytes of `text`
 * consumed; `out` is always terminated. */
size_t utf8_printable(const char *text, size_t bytes, char *out, size_t out_capacity);
