#include "text/pattern.h"

#include "base/oniguruma.h"
#include "text/unicode.h"

#include <string.h>
#include <utf8proc.h>

enum {
    MAX_PATTERN_BYTES = 4096,
    /* A greedy loop keeps an entry for each character, and may give each back a few times. */
    SPARE_STEPS = 100000,
    STACK_ENTRIES_PER_BYTE = 2,
    RETRIES_PER_BYTE = 16,
};

/* \g can take exponential time to compile. \G and \K mean something else to a search than to a match. */
static status *refuse_escapes(const struct text *source)
{
    for (size_t i = 0; i + 1 < source->length; i++) {
        if (source->data[i] == '\\' && source->data[++i] && strchr("gGK", source->data[i]))
            return UNSUPPORTED("\\%c is not supported in a regular expression", source->data[i]);
    }
    return NULL;
}

status *pattern_init(struct pattern *pattern, const struct fields *component)
{
    SCOPED_FINI(text_fini) struct text source = { 0 };
    struct fields choice;

    TRY(field_object(component, "pattern", &choice));
    pattern->is_literal = field_exists(&choice, "String");
    TRY(field_text(&choice, pattern->is_literal ? "String" : "Regex", &source));
    if (source.length > MAX_PATTERN_BYTES)
        return TOO_LARGE("a pattern may have at most %d bytes", MAX_PATTERN_BYTES);
    if (!pattern->is_literal)
        TRY(refuse_escapes(&source));
    return oniguruma_compile(&source, ONIG_OPTION_NONE,
                             pattern->is_literal ? ONIG_SYNTAX_ASIS : ONIG_SYNTAX_ONIGURUMA, &pattern->regex);
}

void pattern_fini(struct pattern *pattern)
{
    onig_free(TAKE(pattern->regex));
}

/* A letter, number or mark that is newer than the system's Oniguruma is shown to it as an old one. */
static uint32_t stand_in(uint32_t code)
{
    if (code < 0x800 || ONIGENC_IS_CODE_PRINT(ONIG_ENCODING_UTF8, code))
        return code;
    if (unicode_is(code, UNICODE_REGEX_LETTER))
        return 0x5d0;
    if (unicode_is(code, UNICODE_REGEX_NUMBER))
        return 0x660;
    return unicode_is(code, UNICODE_EXTENDS) ? 0x300 : code;
}

static status *begin(struct pattern_search *search)
{
    size_t bytes = 0;
    char *out;

    TRY_ALLOC(out = text_reserve(&search->subject, 4 * search->span.count));
    for (size_t i = 0; i < search->span.count; i++) {
        uint32_t code = search->span.items[i].code;

        bytes +=
            utf8proc_encode_char(search->pattern->is_literal ? code : stand_in(code), (uint8_t *)out + bytes);
    }
    text_commit(&search->subject, bytes);
    TRY_ALLOC(search->limits = onig_new_match_param());
    onig_set_match_stack_limit_size_of_match_param(search->limits,
                                                   SPARE_STEPS + STACK_ENTRIES_PER_BYTE * bytes);
    onig_set_retry_limit_in_match_of_match_param(search->limits, SPARE_STEPS + RETRIES_PER_BYTE * bytes);
    return NULL;
}

/* Tries each position itself, since onig_search() could not be interrupted. */
status *pattern_search_next(struct pattern_search *search)
{
    bool is_first = !search->limits;

    if (is_first)
        TRY(begin(search));

    const char *subject = search->subject.data;
    const char *cursor = subject + search->stop_bytes;

    for (size_t start = search->stop; start <= search->span.count; start++, next_code(&cursor)) {
        int bytes = onig_match_with_param(search->pattern->regex, (const OnigUChar *)subject,
                                          (const OnigUChar *)subject + search->subject.length,
                                          (const OnigUChar *)cursor, NULL, ONIG_OPTION_NONE, search->limits);

        if (bytes == ONIGERR_MEMORY)
            return status_no_memory();
        if (bytes < ONIG_MISMATCH || work_limit_is_late(search->limit))
            return TOO_LARGE("the tokeniser's regular expression needs too many steps for this text");
        /* An empty match right after another does not count. */
        if (bytes == ONIG_MISMATCH || (bytes == 0 && start == search->stop && !is_first))
            continue;
        search->start = search->stop = start;
        for (const char *end = cursor + bytes; cursor < end; search->stop++)
            next_code(&cursor);
        search->stop_bytes = cursor - subject;
        return NULL;
    }
    search->ended = true;
    return NULL;
}

void pattern_search_fini(struct pattern_search *search)
{
    text_fini(&search->subject);
    if (search->limits)
        onig_free_match_param(search->limits);
}
