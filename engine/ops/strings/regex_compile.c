/* From RE2's syntax to a program. Jumps are relative, so a piece can be moved or repeated as it is. */
#include "base/arithmetic.h"
#include "base/array.h"
#include "base/oniguruma.h"
#include "base/utf8.h"
#include "engine/ops/strings/regex.h"
#include "mem/budget.h"

#include <ctype.h>
#include <string.h>

enum {
    MAX_DEPTH = 200,
    MAX_REPEATS = 1000,
    UNBOUNDED = -1,
};

/* Oniguruma does not say how much it holds. These lie above what 6.9 takes for a class, for the ranges of
 * a property such as \pL, and for the other cases of letters. */
#define CLASS_BYTES KIB
#define PROPERTY_BYTES (8 * KIB)
#define CASES_BYTES (24 * KIB)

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

static status *charge(struct regex *regex, size_t bytes)
{
    TRY(budget_charge(MEMORY_MODEL, bytes));
    regex->charged_bytes += bytes;
    return NULL;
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

static size_t class_bytes(const struct text *source, bool ignores_case)
{
    size_t bytes = 2 * sizeof(OnigCodePoint) * source->length;

    for (const char *at = text_string(source); at < text_string(source) + source->length; at++) {
        bytes += *at == '[' ? CLASS_BYTES + (ignores_case ? CASES_BYTES : 0) : 0;
        bytes += strncmp(at, "\\p", 2) == 0 ? PROPERTY_BYTES : 0;
    }
    return MAX(bytes, CLASS_BYTES);
}

static status *emit_class(struct parser *parser, const struct text *source)
{
    struct regex *regex = parser->regex;
    OnigOptionType options =
        ONIG_OPTION_POSIX_IS_ASCII | (parser->flags & IGNORES_CASE ? ONIG_OPTION_IGNORECASE : 0);
    struct regex_class class = { 0 };

    TRY(text_status(source));
    TRY(charge(regex, class_bytes(source, parser->flags & IGNORES_CASE)));
    TRY(ARRAY_RESERVE(regex->classes, regex->class_capacity, regex->class_count + 1));
    TRY(oniguruma_compile(source, options, ONIG_SYNTAX_PERL, &class.others));
    for (OnigUChar code = 0; code < 128; code++) {
        if (onig_match(class.others, &code, &code + 1, &code, NULL, ONIG_OPTION_NONE) == 1)
            class.ascii[code / 64] |= UINT64_C(1) << code % 64;
    }
    regex->classes[regex->class_count] = class;
    return emit(regex, REGEX_CLASS, (int64_t)regex->class_count++);
}

/* A class in Oniguruma's syntax. When case is ignored, RE2 folds a group such as \W before it takes the
 * complement, and Oniguruma after, which would put "s" in it for the sake of the long s. So each complement
 * gets brackets of its own. */
struct set {
    struct text members;
    struct text complements;
};

static void set_fini(struct set *set)
{
    text_fini(&set->members);
    text_fini(&set->complements);
}

static void add_group(struct set *set, bool is_complement, const char *members)
{
    if (is_complement)
        text_printf(&set->complements, "[^%s]|", members);
    else
        text_append_string(&set->members, members);
}

static status *emit_set(struct parser *parser, const struct set *set, bool is_negated)
{
    SCOPED_FINI(text_fini) struct text source = { 0 };

    TRY(text_status(&set->members));
    TRY(text_status(&set->complements));
    text_printf(&source, "%s%s", is_negated ? "(?!" : "(?:", text_string(&set->complements));
    text_append_string(&source, set->members.length ? "[" : "(?!");
    text_append(&source, text_string(&set->members), set->members.length);
    text_printf(&source, "%s)%s", set->members.length ? "]" : ")", is_negated ? "(?s:.)" : "");
    return emit_class(parser, &source);
}

/* Reads a group's name up to `closer`, or one letter without that. */
static status *parse_named_group(struct parser *parser, const char *closer, bool is_posix, bool is_complement,
                                 struct set *set)
{
    SCOPED_FINI(text_fini) struct text group = { 0 };

    is_complement ^= closer && accept(parser, "^");

    const char *end = closer ? strstr(parser->at, closer) : parser->at + 1;

    REQUIRE(end, "the pattern lacks a \"%s\"", closer);
    text_printf(&group, is_posix ? "[:%.*s:]" : "\\p{%.*s}", (int)(end - parser->at), parser->at);
    TRY(text_status(&group));
    parser->at = end + (closer ? strlen(closer) : 0);

    /* Oniguruma's lack ASCII's symbols, and include what Unicode has not assigned. */
    if (strcmp(text_string(&group), "[:punct:]") == 0)
        add_group(set, is_complement, "!-/:-@\\[-`{-~");
    else if (strcmp(text_string(&group), "\\p{C}") == 0)
        add_group(set, is_complement, "\\p{Cc}\\p{Cf}\\p{Co}");
    else
        add_group(set, is_complement, text_string(&group));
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

/* Adds what follows a backslash. */
static status *parse_escape(struct parser *parser, struct set *set)
{
    const char letter = *parser->at;

    if (letter >= '0' && letter <= '7')
        return translate_number(parser, 8, 3, &set->members);
    REQUIRE(letter != 0 && isascii(letter) && (!isalnum(letter) || strchr("adDfnpPrsStvwWx", letter)),
            "the pattern has an escape that RE2's syntax lacks: \\%.1s", parser->at);
    parser->at++;
    if (strchr("pP", letter)) {
        REQUIRE(*parser->at == '{' || isalpha((unsigned char)*parser->at), "the pattern's \\%c lacks a name",
                letter);
        return parse_named_group(parser, accept(parser, "{") ? "}" : NULL, false, letter == 'P', set);
    }
    if (letter == 'x' && *parser->at == '{') {
        const size_t length = strspn(parser->at + 1, "0123456789abcdefABCDEF") + 2;

        REQUIRE(parser->at[length - 1] == '}', "the pattern lacks a \"}\"");
        text_printf(&set->members, "\\x%.*s", (int)length, parser->at);
        parser->at += length;
    } else if (letter == 'x') {
        TRY(translate_number(parser, 16, 2, &set->members));
    } else if (strchr("dDsSwW", letter)) {
        add_group(set, isupper(letter),
                  tolower(letter) == 'd'   ? "0-9"
                  : tolower(letter) == 's' ? "\\t\\n\\f\\r "
                                           : "0-9A-Za-z_");
    } else if (isalpha(letter) && letter != 'v') {
        text_printf(&set->members, "\\%c", letter);
    } else {
        text_printf(&set->members, "\\x{%x}", letter == 'v' ? '\v' : letter);
    }
    return NULL;
}

static status *parse_class(struct parser *parser)
{
    SCOPED_FINI(set_fini) struct set set = { 0 };
    const bool is_negated = accept(parser, "^");

    if (accept(parser, "]"))
        text_append_string(&set.members, "\\]");
    while (!accept(parser, "]")) {
        bool is_group = true;

        REQUIRE(parser->at < parser->end, "the pattern lacks a \"]\"");
        if (*parser->at == '[' && strstr(parser->at, ":]") && accept(parser, "[:")) {
            TRY(parse_named_group(parser, ":]", true, false, &set));
        } else if (accept(parser, "\\")) {
            is_group = strchr("dDpPsSwW", *parser->at);
            TRY(parse_escape(parser, &set));
        } else {
            is_group = false;
            text_append_string(&set.members, *parser->at == '^' ? "\\" : "");
            text_append(&set.members, parser->at++, 1);
        }
        if (is_group && accept(parser, "-"))
            text_append_string(&set.members, "\\-");
    }
    return emit_set(parser, &set, is_negated);
}

static status *parse_character(struct parser *parser)
{
    SCOPED_FINI(set_fini) struct set set = { 0 };
    int32_t code;

    if (!parser->is_quoting && accept(parser, ".")) {
        text_append_string(&set.members, parser->flags & DOT_TAKES_NEWLINE ? "" : "\\n");
        return emit_set(parser, &set, true);
    }
    if (!parser->is_quoting && accept(parser, "\\")) {
        TRY(parse_escape(parser, &set));
    } else {
        parser->at += utf8_decode(parser->at, (size_t)(parser->end - parser->at), &code);
        if (!(parser->flags & IGNORES_CASE))
            return emit(parser->regex, REGEX_CHARACTER, code);
        text_printf(&set.members, "\\x{%x}", code);
    }
    return emit_set(parser, &set, false);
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
    TRY(emit(regex, REGEX_MATCH, 0));
    return charge(regex, regex->capacity * sizeof *regex->program);
}

void regex_fini(struct regex *regex)
{
    for (size_t index = 0; index < regex->class_count; index++)
        onig_free(regex->classes[index].others);
    free(regex->classes);
    free(regex->program);
    budget_release(MEMORY_MODEL, regex->charged_bytes);
    *regex = (struct regex){ 0 };
}
