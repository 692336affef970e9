/* Reads JSON a value at a time without building a tree, so that a tensor costs only its own bytes and an
 * error has a position. A copy of a reader is a bookmark. The text need not be terminated.
 *
 *     for (struct json_object object = { 0 };;) {
 *         TRY(json_next_member(reader, &object));
 *         if (object.ended)
 *             break;
 *         ... read or skip the value of object.key ...
 *     }
 */
#pragma once

#include "base/arena.h"
#include "base/shape.h"
#include "base/text.h"

enum {
    JSON_MAX_DEPTH = 64,
    JSON_MAX_STRING_BYTES = 65536, /* Of a string that is read, not skipped. */
};

struct json_reader {
    const char *start;
    const char *cursor;
    const char *end;
    struct arena *arena; /* Holds the strings that are read. */
    bool lenient;        /* Accepts comments and trailing commas. */
};

struct json_object {
    bool opened;
    bool ended;
    const char *key;
    const char *key_position;
};

struct json_array {
    bool opened;
    bool ended;
};

struct json_reader json_reader_over(const char *text, size_t bytes, struct arena *arena);

/* Skips white space, and returns the next byte, or 0 at the end. */
char json_peek(struct json_reader *reader);

status *json_next_member(struct json_reader *reader, struct json_object *object);
status *json_next_item(struct json_reader *reader, struct json_array *array);

status *json_read_string(struct json_reader *reader, const char **out_string);

/* For a string or a key of any length, which may hold NULs. They replace the text's content, take nothing
 * from the arena, and do not check that it is UTF-8. */
status *json_read_text(struct json_reader *reader, struct text *out_text);
status *json_next_member_text(struct json_reader *reader, struct json_object *object, struct text *out_key);

/* A string's content, or the spelling of a number, true, false or null. */
status *json_read_scalar(struct json_reader *reader, const char **out_text);

status *json_read_boolean(struct json_reader *reader, bool *out_value);
status *json_read_integer(struct json_reader *reader, int64_t minimum, int64_t maximum, int64_t *out_value);

/* An array of dimensions that passes shape_check(). */
status *json_read_shape(struct json_reader *reader, struct shape *out_shape);

/* Consumes `word`, such as "null", if it comes next. */
bool json_accept(struct json_reader *reader, const char *word);

status *json_skip_value(struct json_reader *reader);
status *json_expect_end(struct json_reader *reader);

/* "line L, column C: expected <what>, got <what is at the cursor>". */
status *json_unexpected(const struct json_reader *reader, const char *expected) RETURNS_FAILURE;
