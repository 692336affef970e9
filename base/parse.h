/* Values as people type them in flags and files. Spaces around a value are ignored. A failure says what
 * was expected and what came; the caller adds which setting it was. */
#pragma once

#include "base/shape.h"

status *parse_integer(const char *text, int64_t minimum, int64_t maximum, int64_t *out_value);

/* A finite decimal number that is not negative. */
status *parse_number(const char *text, double *out_value);

/* true, yes, on, 1 and their opposites. */
status *parse_boolean(const char *text, bool *out_value);

/* "4096", "512M", "2g", "1.5GiB" or "2 GB". Every unit is a power of 1024. */
status *parse_size(const char *text, size_t *out_bytes);

/* Seconds, or "250us", "500ms", "10 s", "5m", "2h", "1d". */
status *parse_duration(const char *text, int64_t *out_ns);

/* "1x3x224x224". The result has passed shape_check(). */
status *parse_shape(const char *text, struct shape *out_shape);

/* The index of `text` among `choices`, which is "a|b|c", in any case; -1 if it is not there. */
int parse_find_choice(const char *text, const char *choices);
