#include "base/json_reader.h"

#include "base/arithmetic.h"
#include "base/decimal.h"
#include "base/text_file.h"
#include "base/utf8.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

struct json_reader json_reader_over(const char *text, size_t bytes, struct arena *arena)
{
    return (struct json_reader){ .start = text, .cursor = text, .end = text + bytes, .arena = arena };
}

static bool comes_next(const struct json_reader *reader, const char *word)
{
    size_t length = strlen(word);

    return (size_t)(reader->end - reader->cursor) >= length && memcmp(reader->cursor, word, length) == 0;
}

/* Skips one comment, or a no-break space such as text copied from a web page has. */
static bool skip_filler(struct json_reader *reader)
{
    size_t left = reader->end - reader->cursor;
    const char *after = NULL;

    if (comes_next(reader, "#") || comes_next(reader, "//"))
        after = memchr(reader->cursor, '\n', left) ?: reader->end;
    else if (comes_next(reader, "/*") && (after = memmem(reader->cursor + 2, left - 2, "*/", 2)))
        after += 2;
    else if (comes_next(reader, "\u00a0"))
        after = reader->cursor + 2;
    if (after)
        reader->cursor = after;
    return after;
}

char json_peek(struct json_reader *reader)
{
    while (reader->cursor < reader->end) {
        char next = *reader->cursor;

        if (next == ' ' || next == '\n' || next == '\r' || next == '\t')
            reader->cursor++;
        else if (!reader->lenient || !skip_filler(reader))
            return next;
    }
    return 0;
}

static status *fail_at(const struct json_reader *reader, const char *position, status *failure)
{
    return text_file_locate(failure, reader->start, position);
}

status *json_unexpected(const struct json_reader *reader, const char *expected)
{
    size_t left = reader->end - reader->cursor;
    size_t length = 1;
    char shown[128];

    if (left == 0)
        return fail_at(reader, reader->cursor, INVALID("expected %s, but the text ends", expected));
    while (length < MIN(left, 24) && !strchr(",:]} \t\r\n", reader->cursor[length]))
        length++;
    utf8_printable(reader->cursor, length, shown, sizeof shown);
    return fail_at(reader, reader->cursor, INVALID("expected %s, got '%s'", expected, shown));
}

bool json_accept(struct json_reader *reader, const char *word)
{
    if (json_peek(reader) != word[0] || !comes_next(reader, word))
        return false;
    reader->cursor += strlen(word);
    return true;
}

static bool read_hex4(const char **cursor, const char *end, uint32_t *out_unit)
{
    char digits[5] = { 0 };

    if (end - *cursor < 4)
        return false;
    memcpy(digits, *cursor, 4);
    *cursor += 4;
    *out_unit = (uint32_t)strtoul(digits, NULL, 16);
    return strspn(digits, "0123456789abcdefABCDEF") == 4;
}

/* *cursor is just past the backslash, and before `end`. */
static bool read_escape(const char **cursor, const char *end, uint32_t *out_character)
{
    static const char letters[] = "\"\\/bfnrt";
    static const char meanings[] = "\"\\/\b\f\n\r\t";
    char letter = *(*cursor)++;
    const char *simple = memchr(letters, letter, sizeof letters - 1);
    uint32_t low;

    if (simple) {
        *out_character = meanings[simple - letters];
        return true;
    }
    if (letter != 'u' || !read_hex4(cursor, end, out_character))
        return false;
    if (*out_character < 0xd800 || *out_character > 0xdfff)
        return true;
    if (*out_character > 0xdbff || end - *cursor < 2 || memcmp(*cursor, "\\u", 2) != 0)
        return false;
    *cursor += 2;
    if (!read_hex4(cursor, end, &low) || low < 0xdc00 || low > 0xdfff)
        return false;
    *out_character = 0x10000 + ((*out_character - 0xd800) << 10) + (low - 0xdc00);
    return true;
}

static status *skip_string(struct json_reader *reader, const char **out_content)
{
    if (json_peek(reader) != '"')
        return json_unexpected(reader, "a string in double quotes");
    *out_content = reader->cursor + 1;
    for (const char *cursor = *out_content; cursor < reader->end && (uint8_t)*cursor >= ' '; cursor++) {
        if (*cursor == '"') {
            reader->cursor = cursor + 1;
            return NULL;
        }
        if (*cursor == '\\' && cursor + 1 < reader->end)
            cursor++;
    }
    return fail_at(reader, reader->cursor,
                   INVALID("this string is not closed, or holds a control character"));
}

/* Writes the string that was just skipped, and moves *out past it. It is never longer than its spelling. */
static status *unescape(const struct json_reader *reader, const char *cursor, bool allow_nul, char **out)
{
    const char *end = reader->cursor - 1;

    while (cursor < end) {
        const char *position = cursor++;
        uint32_t character = 0;

        if (*position != '\\')
            *(*out)++ = *position;
        else if (read_escape(&cursor, end, &character) && (character || allow_nul))
            *out += utf8proc_encode_char((int32_t)character, (uint8_t *)*out);
        else if (character >= 0xd800 && character <= 0xdfff)
            return fail_at(
                reader, position,
                INVALID("%.6s is half of a surrogate pair; was the text cut inside a character?", position));
        else
            return fail_at(reader, position,
                           INVALID("this escape is not allowed; a backslash is written \\\\"));
    }
    return NULL;
}

status *json_read_string(struct json_reader *reader, const char **out_string)
{
    const char *content = NULL;
    char *out;

    TRY(skip_string(reader, &content));
    if (reader->cursor - 1 - content > JSON_MAX_STRING_BYTES)
        return fail_at(reader, content,
                       TOO_LARGE("a string may have at most %d bytes", JSON_MAX_STRING_BYTES));
    TRY_ALLOC(out = arena_alloc(reader->arena, reader->cursor - content, 1));
    *out_string = out;
    return unescape(reader, content, false, &out);
}

status *json_read_text(struct json_reader *reader, struct text *out_text)
{
    const char *content = NULL;
    char *out;

    TRY(skip_string(reader, &content));
    text_truncate(out_text, 0);
    TRY_ALLOC(out = text_reserve(out_text, reader->cursor - content));
    TRY(unescape(reader, content, true, &out));
    text_commit(out_text, out - out_text->data);
    return NULL;
}

static bool skip_literal(struct json_reader *reader)
{
    struct decimal number;
    const char *after;

    json_peek(reader);
    if ((after = decimal_scan(reader->cursor, reader->end, &number))) {
        reader->cursor = after;
        return true;
    }
    return json_accept(reader, "true") || json_accept(reader, "false") || json_accept(reader, "null");
}

status *json_read_scalar(struct json_reader *reader, const char **out_text)
{
    if (json_peek(reader) == '"')
        return json_read_string(reader, out_text);

    const char *first = reader->cursor;

    if (!skip_literal(reader))
        return json_unexpected(reader, "a string in double quotes, a number, true or false");
    TRY_ALLOC(*out_text = arena_string(reader->arena, first, reader->cursor - first));
    return NULL;
}

status *json_read_boolean(struct json_reader *reader, bool *out_value)
{
    *out_value = json_accept(reader, "true");
    return *out_value || json_accept(reader, "false") ? NULL : json_unexpected(reader, "true or false");
}

status *json_read_integer(struct json_reader *reader, int64_t minimum, int64_t maximum, int64_t *out_value)
{
    struct decimal number;
    char expected[96];

    json_peek(reader);
    const char *after = decimal_scan(reader->cursor, reader->end, &number);

    if (after && decimal_to_i64(&number, out_value) && *out_value >= minimum && *out_value <= maximum) {
        reader->cursor = after;
        return NULL;
    }
    if (maximum == INT64_MAX)
        snprintf(expected, sizeof expected, "a whole number, %" PRId64 " or more", minimum);
    else
        snprintf(expected, sizeof expected, "a whole number from %" PRId64 " to %" PRId64, minimum, maximum);
    return json_unexpected(reader, expected);
}

struct brackets {
    const char *open;
    const char *close;
    const char *expected_first;
    const char *expected_later;
};

static status *next_element(struct json_reader *reader, const struct brackets *brackets, bool *opened,
                            bool *out_ended)
{
    if (!*opened) {
        if (!json_accept(reader, brackets->open))
            return json_unexpected(reader, brackets->expected_first);
        *opened = true;
        *out_ended = json_accept(reader, brackets->close);
    } else if (json_accept(reader, ",")) {
        *out_ended = reader->lenient && json_accept(reader, brackets->close);
    } else if (!(*out_ended = json_accept(reader, brackets->close))) {
        return json_unexpected(reader, brackets->expected_later);
    }
    return NULL;
}

static const struct brackets braces = { "{", "}", "an object", "',' or '}'" };

static status *expect_colon(struct json_reader *reader)
{
    return json_accept(reader, ":") ? NULL : json_unexpected(reader, "':'");
}

status *json_next_member(struct json_reader *reader, struct json_object *object)
{
    TRY(next_element(reader, &braces, &object->opened, &object->ended));
    if (object->ended)
        return NULL;
    json_peek(reader);
    object->key_position = reader->cursor;
    TRY(json_read_string(reader, &object->key));
    return expect_colon(reader);
}

status *json_next_member_text(struct json_reader *reader, struct json_object *object, struct text *out_key)
{
    TRY(next_element(reader, &braces, &object->opened, &object->ended));
    if (object->ended)
        return NULL;
    TRY(json_read_text(reader, out_key));
    return expect_colon(reader);
}

status *json_next_item(struct json_reader *reader, struct json_array *array)
{
    static const struct brackets square = { "[", "]", "an array", "',' or ']'" };

    return next_element(reader, &square, &array->opened, &array->ended);
}

status *json_read_shape(struct json_reader *reader, struct shape *out_shape)
{
    out_shape->rank = 0;
    for (struct json_array array = { 0 };;) {
        TRY(json_next_item(reader, &array));
        if (array.ended)
            return shape_check(out_shape);
        if (out_shape->rank == SHAPE_MAX_RANK)
            return fail_at(reader, reader->cursor,
                           INVALID("a shape may have at most %d dimensions", SHAPE_MAX_RANK));
        TRY(json_read_integer(reader, 0, INT64_MAX, &out_shape->dims[out_shape->rank++]));
    }
}

static status *skip_value(struct json_reader *reader, int depth)
{
    char first = json_peek(reader);
    const char *content;

    if (first == '"')
        return skip_string(reader, &content);
    if (first != '{' && first != '[')
        return skip_literal(reader) ? NULL : json_unexpected(reader, "a value");
    if (depth == JSON_MAX_DEPTH)
        return fail_at(reader, reader->cursor, INVALID("JSON may nest at most %d deep", JSON_MAX_DEPTH));
    for (struct json_array elements = { 0 };;) {
        TRY(first == '[' ? json_next_item(reader, &elements)
                         : next_element(reader, &braces, &elements.opened, &elements.ended));
        if (elements.ended)
            return NULL;
        if (first == '{') {
            TRY(skip_string(reader, &content));
            TRY(expect_colon(reader));
        }
        TRY(skip_value(reader, depth + 1));
    }
}

status *json_skip_value(struct json_reader *reader)
{
    return skip_value(reader, 0);
}

status *json_expect_end(struct json_reader *reader)
{
    json_peek(reader);
    return reader->cursor == reader->end ? NULL : json_unexpected(reader, "the end of the JSON");
}
