/* Builds JSON with cJSON, and adds what that lacks: exact 64-bit integers, strings that are always UTF-8,
 * and one check for all allocations. A failed addition spoils its parent, so that the document does not
 * print.
 *
 * `key` is NULL within an array. Keys and strings are copied. `parent` may be NULL, after a failure. Any
 * thread. */
#pragma once

#include "base/shape.h"
#include "base/text.h"

#include <cjson/cJSON.h>

/* Returns the item, or NULL. */
cJSON *json_add_take(cJSON *parent, const char *key, cJSON *item);

cJSON *json_add_object(cJSON *parent, const char *key);
cJSON *json_add_array(cJSON *parent, const char *key);
void json_add_bool(cJSON *parent, const char *key, bool value);
void json_add_int(cJSON *parent, const char *key, int64_t value);
void json_add_uint(cJSON *parent, const char *key, uint64_t value);
void json_add_shape(cJSON *parent, const char *key, const struct shape *shape);

/* Malformed UTF-8 becomes U+FFFD, as it does in keys. NULL becomes null. */
void json_add_string(cJSON *parent, const char *key, const char *value);

/* An integer in quotes. */
void json_add_int_string(cJSON *parent, const char *key, int64_t value);

/* Appends the document. A failure shows in text_status(). */
void json_print_take(cJSON *document, struct text *out_text);
