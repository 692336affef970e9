#include "text/unicode.h"

#include "base/arithmetic.h"

#include <utf8proc.h>

/* Lasts until the next run. Each ASCII character has its own. */
struct class_run {
    uint32_t first;
    uint16_t classes;
};

struct lowercase_run {
    uint32_t first;
    uint32_t last;
    uint32_t stride;
    int32_t shift;
};

#include "text/unicode_tables.inc"

/* The last run that starts at or before `code`. */
#define FIND_RUN(runs, code)                                         \
    ({                                                               \
        __typeof__(&(runs)[0]) run_ = (runs);                        \
        for (size_t left_ = ARRAY_COUNT(runs); left_ > 1;) {         \
            run_ += run_[left_ / 2].first <= (code) ? left_ / 2 : 0; \
            left_ -= left_ / 2;                                      \
        }                                                            \
        run_;                                                        \
    })

unsigned unicode_classes(uint32_t code)
{
    return code < 128 ? class_runs[code].classes : FIND_RUN(class_runs, code)->classes;
}

uint32_t unicode_lowercase(uint32_t code)
{
    if (code < 128)
        return code - 'A' < 26 ? code + ('a' - 'A') : code;

    const struct lowercase_run *run = FIND_RUN(lowercase_runs, code);

    return code <= run->last && (code - run->first) % run->stride == 0 ? code + run->shift : code;
}

/* A character that every utf8proc joins to its neighbours as the reference joins `code`. */
static int32_t grapheme_stand_in(int32_t code)
{
    bool extends = unicode_is(code, UNICODE_EXTENDS);
    bool prepends = unicode_is(code, UNICODE_PREPENDS);

    if (extends != utf8proc_grapheme_break('a', code) && prepends != utf8proc_grapheme_break(code, 'a'))
        return code;
    return extends ? 0x300 : prepends ? 0x600 : 'a';
}

bool unicode_grapheme_ends(uint32_t before, uint32_t after, int32_t *state)
{
    if (before < 0x300 && after < 0x300) {
        *state = 0;
        return before != '\r' || after != '\n';
    }
    return utf8proc_grapheme_break_stateful(grapheme_stand_in(before), grapheme_stand_in(after), state);
}
