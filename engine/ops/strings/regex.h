/* Regular expressions as RE2 reads and matches them: of the matches that start first, the longest.
 *
 * A pattern becomes a program that follows all its alternatives at once (Thompson, 1968). So a search takes
 * time in proportion to the text, needs no memory for it, and can pause at any character. A backtracking
 * matcher has none of these, and Oniguruma only says which characters a class holds. */
#pragma once

#include "base/status.h"

#include <stdint.h>

enum {
    REGEX_MAX_BYTES = 16384,
    REGEX_MAX_INSTRUCTIONS = 32768,
};

enum regex_code {
    REGEX_CHARACTER,
    REGEX_CLASS,
    REGEX_FORK, /* Goes on, and also jumps. */
    REGEX_JUMP,
    REGEX_TEXT_START,
    REGEX_TEXT_END,
    REGEX_LINE_START,
    REGEX_LINE_END,
    REGEX_WORD_EDGE,
    REGEX_NO_WORD_EDGE,
    REGEX_MATCH,
};

struct regex_instruction {
    enum regex_code code;
    int32_t operand; /* A character, a class, or the distance of a jump. */
};

struct regex_class {
    uint64_t ascii[2];
    struct re_pattern_buffer *others;
};

struct regex {
    struct regex_instruction *program;
    struct regex_class *classes;
    size_t length;
    size_t capacity;
    size_t class_count;
    size_t class_capacity;
    size_t charged_bytes; /* To the memory budget. */
};

/* On zeroed storage, from a pattern that a zero byte follows. regex_fini() is due also after a failure. */
status *regex_init(struct regex *regex, const char *pattern, size_t bytes);
void regex_fini(struct regex *regex);

struct regex_thread {
    uint32_t instruction;
    uint32_t start;
};

/* Zeroed at first, and used for one search after another. */
struct regex_search {
    bool is_running;
    bool is_found;
    size_t start; /* Of the match, in bytes. */
    size_t end;

    const struct regex *regex;
    const char *text;
    size_t length;
    size_t position;
    bool is_anchored;
    int64_t steps_left; /* Of all its searches. */

    size_t capacity;
    size_t thread_count;
    struct regex_thread *threads;
    struct regex_thread *stack;
    uint64_t *visits;
    uint64_t round;
};

/* The text has under 4 GiB. An anchored match starts at `from`. A search from 0 adds to the steps that this
 * one and later ones may take. */
status *regex_search_begin(struct regex_search *search, const struct regex *regex, const char *text,
                           size_t length, size_t from, bool is_anchored);

/* Until it has ended or has used up `*steps`. Malformed UTF-8 matches nothing. */
status *regex_search_continue(struct regex_search *search, int64_t *steps);
void regex_search_fini(struct regex_search *search);
