#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Decodes the first character of `bytes` > 0 bytes. Returns its length, or 0 if it is malformed. */
size_t utf8_decode(const char *text, size_t bytes, uint32_t *out_character);

/* Returns the length written. `character` is a Unicode scalar value. */
size_t utf8_encode(uint32_t character, char out[4]);

bool utf8_is_valid(const char *text, size_t bytes);

/* Copies `text` with control characters, direction overrides and malformed bytes spelt as \xNN, so that
 * it cannot forge a log line or steer a terminal. Stops when `out` is full. Returns the bytes of `text`
 * consumed; `out` is always terminated. */
size_t utf8_printable(const char *text, size_t bytes, char *out, size_t out_capacity);
