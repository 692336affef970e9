#include "proto/triton/pbtxt.h"

#include "base/text_file.h"

#include <ctype.h>
#include <string.h>
#include <utf8proc.h>

struct parser {
    const char *start;
    const char *cursor;
    struct arena *arena;
};

static char peek(struct parser *parser)
{
    for (;;) {
        parser->cursor += strspn(parser->cursor, " \t\r\n\f\v");
        if (*parser->cursor != '#')
            return *parser->cursor;
        parser->cursor += strcspn(parser->cursor, "\n");
    }
}

static bool accept(struct parser *parser, char wanted)
{
    if (peek(parser) != wanted)
        return false;
    parser->cursor++;
    return true;
}

static status *unexpected(const struct parser *parser, const char *expected)
{
    int length = (int)strcspn(parser->cursor, " \t\r\n");

    return text_file_locate(*parser->cursor ? INVALID("expected %s, got '%.*s'", expected,
                                                      length > 24 ? 24 : length, parser->cursor)
                                            : INVALID("expected %s, but the file ends", expected),
                            parser->start, parser->cursor);
}

static status *read_word(struct parser *parser, const char *expected, const char **out_word)
{
    size_t length = 0;

    peek(parser);
    while (isalnum((unsigned char)parser->cursor[length]) ||
           (parser->cursor[length] && strchr("_.+-", parser->cursor[length])))
        length++;
    if (length == 0)
        return unexpected(parser, expected);
    TRY_ALLOC(*out_word = arena_string(parser->arena, parser->cursor, length));
    parser->cursor += length;
    return NULL;
}

/* 0 if there is no digit. */
static uint32_t read_digits(struct parser *parser, int base, size_t most)
{
    char digits[9] = { 0 };
    size_t count = strspn(parser->cursor, base == 8 ? "01234567" : "0123456789abcdefABCDEF");

    count = count < most ? count : most;
    memcpy(digits, parser->cursor, count);
    parser->cursor += count;
    return (uint32_t)strtoul(digits, NULL, base);
}

static bool read_escape(struct parser *parser, struct text *content)
{
    static const char letters[] = "abfnrtv?\\'\"";
    static const char meanings[] = "\a\b\f\n\r\t\v?\\'\"";
    char letter = *parser->cursor;
    const char *simple = memchr(letters, letter, sizeof letters - 1);
    char encoded[4];

    if (!letter)
        return false;
    parser->cursor += !isdigit((unsigned char)letter);
    if (letter == 'u' || letter == 'U') {
        int32_t character = (int32_t)read_digits(parser, 16, letter == 'u' ? 4 : 8);

        if (character == 0 || !utf8proc_codepoint_valid(character))
            return false;
        text_append(content, encoded, (size_t)utf8proc_encode_char(character, (uint8_t *)encoded));
        return true;
    }
    if (simple)
        encoded[0] = meanings[simple - letters];
    else if (letter == 'x')
        encoded[0] = (char)read_digits(parser, 16, 2);
    else
        encoded[0] = isdigit((unsigned char)letter) ? (char)read_digits(parser, 8, 3) : '\0';
    text_append(content, encoded, 1);
    return encoded[0] != '\0';
}

/* Strings that follow each other are one. */
static status *read_string(struct parser *parser, const char **out_string)
{
    SCOPED_FINI(text_fini) struct text content = { 0 };

    for (char quote; (quote = peek(parser)) == '"' || quote == '\''; parser->cursor++) {
        const char *opening = parser->cursor++;

        while (*parser->cursor != quote) {
            const char *position = parser->cursor++;

            if (!*position || *position == '\n')
                return text_file_locate(INVALID("this string is not closed"), parser->start, opening);
            if (*position != '\\')
                text_append(&content, position, 1);
            else if (!read_escape(parser, &content))
                return text_file_locate(INVALID("this escape is not allowed"), parser->start, position);
        }
    }
    TRY(text_status(&content));
    TRY_ALLOC(*out_string = arena_string(parser->arena, text_string(&content), content.length));
    return NULL;
}

static status *read_fields(struct parser *parser, char closing, int depth, struct pbtxt_field **link);

/* Appends a field like `named` at **link, and moves *link past it. */
static status *read_value(struct parser *parser, const struct pbtxt_field *named, int depth,
                          struct pbtxt_field ***link)
{
    struct pbtxt_field *field;
    char first = peek(parser);

    TRY_ALLOC(field = arena_copy(parser->arena, named, sizeof *named));
    **link = field;
    *link = &field->next;
    if (first == '"' || first == '\'')
        return read_string(parser, &field->value);
    if (first != '{' && first != '<')
        return read_word(parser, "a value", &field->value);
    if (depth == PBTXT_MAX_DEPTH)
        return text_file_locate(INVALID("messages may nest at most %d deep", PBTXT_MAX_DEPTH), parser->start,
                                parser->cursor);
    parser->cursor++;
    return read_fields(parser, first == '{' ? '}' : '>', depth + 1, &field->children);
}

static status *read_fields(struct parser *parser, char closing, int depth, struct pbtxt_field **link)
{
    while (closing ? !accept(parser, closing) : peek(parser) != '\0') {
        struct pbtxt_field named = { .position = parser->cursor };

        TRY(read_word(parser, closing ? "a field's name or the end of the message" : "a field's name",
                      &named.name));
        if (!accept(parser, ':') && (!peek(parser) || !strchr("{<[", *parser->cursor)))
            return unexpected(parser, "':'");
        if (accept(parser, '[')) {
            for (; !accept(parser, ']'); accept(parser, ','))
                TRY(read_value(parser, &named, depth, &link));
        } else {
            TRY(read_value(parser, &named, depth, &link));
        }
        if (!accept(parser, ','))
            accept(parser, ';');
    }
    return NULL;
}

status *pbtxt_parse(const char *text, struct arena *arena, struct pbtxt_field **out_fields)
{
    *out_fields = NULL;
    return read_fields(&(struct parser){ text, text, arena }, '\0', 0, out_fields);
}

const struct pbtxt_field *pbtxt_find(const struct pbtxt_field *fields, const char *name)
{
    while (fields && strcmp(fields->name, name) != 0)
        fields = fields->next;
    return fields;
}
