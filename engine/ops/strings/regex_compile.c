/* From RE2's syntax to a program. Jumps are relative, so a piece can be moved or repeated as it is. */
#include "base/arithmetic.h"
#include "base/array.h"
#include "base/oniguruma.h"
#include "base/utf8.h"
#include "engine/ops/strings/regex.h"

#include <ctype.h>
#include <string.h>

enum {
    MAX_DEPTH = 200,
    MAX_REPEATS = 1000,
    UNBOUNDED = -1,
};

/* In the order of FLAG_LETTERS. Greed makes no difference to a longest match. */
enum flag {
    IGNORES_CASE = 1,
    HAS_LINES = 2,
    DOT_TAKES_NEWLINE = 4,
};

#define FLAG_LETTERS "imsU"

struct parser {
    struct regex *regex;
    const char *at; /* The pattern ends with a zero byte, and may hold others. */
    const char *end;
    unsigned flags;
    int depth;
    bool is_quoting; /* Between \Q and \E. */
};

static bool accept(struct parser *parser, const char *word)
{
    bool is_next = strncmp(parser->at, word, strlen(word)) == 0;

    parser->at += is_next ? strlen(word) : 0;
    return is_next;
}

static status *insert(struct regex *regex, size_t position, enum regex_code code, int64_t operand)
{
    if (regex->length == REGEX_MAX_INSTRUCTIONS)
        return TOO_LARGE("the pattern has more than the limit of %d parts, with its repeats written out",
                         REGEX_MAX_INSTRUCTIONS);
    TRY(ARRAY_RESERVE(regex->program, regex->capacity, regex->length + 1));
    memmove(regex->program + position + 1, regex->program + position,
            (regex->length++ - position) * sizeof *regex->program);
    regex->program[position] = (struct regex_instruction){ code, (int32_t)operand };
    return NULL;
}

static status *emit(struct regex *regex, enum regex_code code, int64_t operand)
{
    return insert(regex, regex->length, code, operand);
}

/* ---- Single characters ---- */

static status *emit_class(struct parser *parser, const struct text *source)
{
    struct regex *regex = parser->regex;
    OnigOptionType options =
        ONIG_OPTION_POSIX_IS_ASCII | (parser->flags & IGNORES_CASE ? ONIG_OPTION_IGNORECASE : 0);
    struct regex_class class = { 0 };

    TRY(text_status(source));
    TRY(ARRAY_RESERVE(regex->classes, regex->class_capacity, regex->class_count + 1));
    TRY(oniguruma_compile(source, options, ONIG_SYNTAX_PERL, &class.others));
    for (OnigUChar code = 0; code < 128; code++) {
        if (onig_match(class.others, &code, &code + 1, &code, NULL, ONIG_OPTION_NONE) == 1)
            class.ascii[code / 64] |= UINT64_C(1) << code % 64;
    }
    regex->classes[regex->class_count] = class;
    return emit(regex, REGEX_CLASS, (int64_t)regex->class_count++);
}

static status *copy_through(struct parser *parser, const char *last, struct text *source)
{
    const char *found = strstr(parser->at, last);

    REQUIRE(found, "the pattern lacks a \"%s\"", last);
    text_append(source, parser->at, (size_t)(found - parser->at) + strlen(last));
    parser->at = found + strlen(last);
    return NULL;
}

static status *translate_number(struct parser *parser, int base, int most_digits, struct text *source)
{
    char digits[4] = { 0 };
    char *end;

    memcpy(digits, parser->at, strnlen(parser->at, (size_t)most_digits));
    long code = strtol(digits, &end, base);

    REQUIRE(isxdigit((unsigned char)digits[0]) && (end - digits >= 2 || (base == 8 && code == 0)),
            "the pattern has a back reference or a short \\x, which RE2's syntax lacks");
    parser->at += end - digits;
    text_printf(source, "\\x{%lx}", code);
    return NULL;
}

/* Writes what follows a backslash as a member of one of Oniguruma's classes. */
static status *translate_escape(struct parser *parser, struct text *source)
{
    const char letter = *parser->at;

    if (letter >= '0' && letter <= '7')
        return translate_number(parser, 8, 3, source);
    REQUIRE(letter != 0 && isascii(letter) && (!isalnum(letter) || strchr("adDfnpPrsStvwWx", letter)),
            "the pattern has an escape that RE2's syntax lacks: \\%.1s", parser->at);
    parser->at++;
    if (strchr("xpP", letter) && *parser->at == '{') {
        text_printf(source, "\\%c", letter);
        TRY(copy_through(parser, "}", source));
    } else if (letter == 'x') {
        TRY(translate_number(parser, 16, 2, source));
    } else if (strchr("pP", letter) && isalpha((unsigned char)*parser->at)) {
        text_printf(source, "\\%c{%c}", letter, *parser->at++);
    } else if (letter == 's' || letter == 'S') {
        text_append_string(source,
                           letter == 's' ? "\\t\\n\\f\\r " : "\\x00-\\x08\\x0b\\x0e-\\x1f!-\\x{10ffff}");
    } else if (isalpha(letter) && letter != 'v') {
        text_printf(source, "\\%c", letter);
    } else {
        text_printf(source, "\\x{%x}", letter == 'v' ? '\v' : letter);
    }
    return NULL;
}

static status *parse_class(struct parser *parser)
{
    SCOPED_FINI(text_fini) struct text source = { 0 };

    text_append_string(&source, accept(parser, "^") ? "[^" : "[");
    if (accept(parser, "]"))
        text_append_string(&source, "\\]");
    while (!accept(parser, "]")) {
        REQUIRE(parser->at < parser->end, "the pattern lacks a \"]\"");
        if (strncmp(parser->at, "[:", 2) == 0 && strstr(parser->at, ":]")) {
            TRY(copy_through(parser, ":]", &source));
        } else if (accept(parser, "\\")) {
            bool is_set = strchr("dDpPsSwW", *parser->at);

            TRY(translate_escape(parser, &source));
            if (is_set && accept(parser, "-"))
                text_append_string(&source, "\\-");
        } else {
            text_append(&source, parser->at++, 1);
        }
    }
    text_append_string(&source, "]");
    return emit_class(parser, &source);
}

static status *parse_character(struct parser *parser)
{
    SCOPED_FINI(text_fini) struct text source = { 0 };
    int32_t code;

    if (!parser->is_quoting && accept(parser, ".")) {
        text_append_string(&source, parser->flags & DOT_TAKES_NEWLINE ? "(?s:.)" : ".");
    } else if (!parser->is_quoting && accept(parser, "\\")) {
        text_append_string(&source, "[");
        TRY(translate_escape(parser, &source));
        text_append_string(&source, "]");
    } else {
        parser->at += utf8_decode(parser->at, (size_t)(parser->end - parser->at), &code);
        if (!(parser->flags & IGNORES_CASE))
            return emit(parser->regex, REGEX_CHARACTER, code);
        text_printf(&source, "[\\x{%x}]", code);
    }
    return emit_class(parser, &source);
}

/* ---- Structure ---- */

static status *parse_alternatives(struct parser *parser);

static status *parse_flags(struct parser *parser)
{
    for (bool clears = false; *parser->at != ':' && *parser->at != ')'; parser->at++) {
        const char *letter = *parser->at ? strchr(FLAG_LETTERS, *parser->at) : NULL;

        if (*parser->at == '-') {
            clears = true;
            continue;
        }
        REQUIRE(letter, "the pattern has a kind of group that RE2's syntax lacks, such as a lookahead");
        unsigned flag = 1U << (strlen(FLAG_LETTERS) - strlen(letter));

        parser->flags = clears ? parser->flags & ~flag : parser->flags | flag;
    }
    return NULL;
}

static status *parse_group(struct parser *parser)
{
    const unsigned outer_flags = parser->flags;

    if (accept(parser, "?P<") || accept(parser, "?<")) {
        while (isalnum((unsigned char)*parser->at) || *parser->at == '_')
            parser->at++;
        REQUIRE(accept(parser, ">"), "the pattern has a lookbehind or a bad name for a group");
    } else if (accept(parser, "?")) {
        TRY(parse_flags(parser));
        if (*parser->at++ == ')')
            return NULL;
    }
    if (++parser->depth > MAX_DEPTH)
        return TOO_LARGE("the pattern's groups are nested deeper than the limit of %d", MAX_DEPTH);
    TRY(parse_alternatives(parser));
    REQUIRE(accept(parser, ")"), "the pattern lacks a \")\"");
    parser->depth--;
    parser->flags = outer_flags;
    return NULL;
}

static status *parse_atom(struct parser *parser)
{
    const bool has_lines = parser->flags & HAS_LINES;
    const struct {
        const char *word;
        enum regex_code code;
    } assertions[] = {
        { "^", has_lines ? REGEX_LINE_START : REGEX_TEXT_START },
        { "$", has_lines ? REGEX_LINE_END : REGEX_TEXT_END },
        { "\\A", REGEX_TEXT_START },
        { "\\z", REGEX_TEXT_END },
        { "\\b", REGEX_WORD_EDGE },
        { "\\B", REGEX_NO_WORD_EDGE },
    };

    if (parser->is_quoting || accept(parser, "\\Q")) {
        parser->is_quoting = !accept(parser, "\\E") && parser->at < parser->end;
        if (parser->is_quoting)
            TRY(parse_character(parser));
        parser->is_quoting = parser->is_quoting && !accept(parser, "\\E");
        return NULL;
    }
    for (size_t index = 0; index < ARRAY_COUNT(assertions); index++) {
        if (accept(parser, assertions[index].word))
            return emit(parser->regex, assertions[index].code, 0);
    }
    if (accept(parser, "("))
        return parse_group(parser);
    REQUIRE(!*parser->at || !strchr("*+?", *parser->at), "the pattern's \"%c\" has nothing to repeat",
            *parser->at);
    return accept(parser, "[") ? parse_class(parser) : parse_character(parser);
}

/* A brace that starts no count is a literal. */
static bool parse_count(struct parser *parser, long *out_least, long *out_most)
{
    char *end;

    *out_least = *parser->at == '+';
    *out_most = *parser->at == '?' ? 1 : UNBOUNDED;
    if (accept(parser, "*") || accept(parser, "+") || accept(parser, "?"))
        return true;
    if (*parser->at != '{' || !isdigit((unsigned char)parser->at[1]))
        return false;
    *out_most = *out_least = strtol(parser->at + 1, &end, 10);
    if (*end == ',')
        *out_most = isdigit((unsigned char)*++end) ? strtol(end, &end, 10) : UNBOUNDED;
    if (*end == '}')
        parser->at = end + 1;
    return *end == '}';
}

/* Repeats all from `first` on. */
static status *repeat(struct regex *regex, size_t first, long least, long most)
{
    const int64_t length = (int64_t)(regex->length - first);
    const long copies = most == UNBOUNDED ? MAX(least, 1) : most;

    REQUIRE(copies <= MAX_REPEATS && least <= copies, "a repeat's counts must be in order, and at most %d",
            MAX_REPEATS);
    if (copies == 0)
        regex->length = first;
    for (long copy = 0; copy < copies && length > 0; copy++) {
        if (copy >= least) {
            TRY(insert(regex, copy == 0 ? first++ : regex->length, REGEX_FORK,
                       (copies - copy) * (length + 1) + (most == UNBOUNDED)));
        }
        for (size_t index = first; copy > 0 && index < first + (size_t)length; index++)
            TRY(emit(regex, regex->program[index].code, regex->program[index].operand));
    }
    return most == UNBOUNDED ? emit(regex, REGEX_FORK, -length) : NULL;
}

static status *parse_sequence(struct parser *parser)
{
    while (parser->at < parser->end && (parser->is_quoting || (*parser->at != '|' && *parser->at != ')'))) {
        const size_t first = parser->regex->length;
        long least;
        long most;

        TRY(parse_atom(parser));
        if (!parser->is_quoting && parse_count(parser, &least, &most)) {
            accept(parser, "?");
            TRY(repeat(parser->regex, first, least, most));
        }
    }
    return NULL;
}

/* Until the end is known, each jump to it holds the position of the one before. */
static status *parse_alternatives(struct parser *parser)
{
    struct regex *regex = parser->regex;
    int32_t last_jump = -1;

    for (size_t first = regex->length;; first = regex->length) {
        TRY(parse_sequence(parser));
        if (!accept(parser, "|"))
            break;
        TRY(insert(regex, first, REGEX_FORK, (int64_t)(regex->length - first) + 2));
        TRY(emit(regex, REGEX_JUMP, last_jump));
        last_jump = (int32_t)regex->length - 1;
    }
    while (last_jump >= 0) {
        int32_t earlier = regex->program[last_jump].operand;

        regex->program[last_jump].operand = (int32_t)regex->length - last_jump;
        last_jump = earlier;
    }
    return NULL;
}

status *regex_init(struct regex *regex, const char *pattern, size_t bytes)
{
    struct parser parser = { regex, pattern, pattern + bytes };

    if (bytes > REGEX_MAX_BYTES)
        return TOO_LARGE("the pattern has more than the limit of %d bytes", REGEX_MAX_BYTES);
    REQUIRE(utf8_is_valid(pattern, bytes), "the pattern is not UTF-8");
    TRY(parse_alternatives(&parser));
    REQUIRE(parser.at == parser.end, "the pattern has a \")\" too many");
    return emit(regex, REGEX_MATCH, 0);
}

void regex_fini(struct regex *regex)
{
    for (size_t index = 0; index < regex->class_count; index++)
        onig_free(regex->classes[index].others);
    free(regex->classes);
    free(regex->program);
    *regex = (struct regex){ 0 };
}
