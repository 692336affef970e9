/* Finds the name that a user probably meant. Start with { .given = name }, offer each candidate, and
 * append suggestion_text(&suggestion).text to the error. */
#pragma once

#include <stddef.h>

struct suggestion {
    const char *given;
    const char *nearest; /* Borrowed from a candidate; NULL while none is near. */
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);

struct suggestion_text {
    char text[160];
};

/* `; did you mean "name"?`, or nothing. */
struct suggestion_text suggestion_text(const struct suggestion *suggestion);
