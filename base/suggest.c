#include "base/suggest.h"

#include "base/arithmetic.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* Longer names are not compared, which bounds the work that a client can ask for. */
enum {
    LONGEST_NAME = 128
};

static int folded(char letter)
{
    return letter == '-' ? '_' : tolower((unsigned char)letter);
}

/* Edits, counting a swap of neighbours as one, and ignoring case and the kind of dash. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    uint8_t rows[3][LONGEST_NAME + 1] = { 0 };

    for (size_t j = 0; j <= b_length; j++)
        rows[0][j] = (uint8_t)j;
    for (size_t i = 1; i <= a_length; i++) {
        uint8_t *row = rows[i % 3];
        const uint8_t *above = rows[(i + 2) % 3];

        row[0] = (uint8_t)i;
        for (size_t j = 1; j <= b_length; j++) {
            int best = above[j - 1] + (folded(a[i - 1]) != folded(b[j - 1]));

            best = MIN(best, MIN(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, rows[(i + 1) % 3][j - 2] + 1);
            row[j] = (uint8_t)best;
        }
    }
    return rows[a_length % 3][b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
    size_t given_length = strnlen(suggestion->given, LONGEST_NAME + 1);
    size_t candidate_length = strnlen(candidate, LONGEST_NAME + 1);
    size_t longer = MAX(given_length, candidate_length);

    if (longer > LONGEST_NAME)
        return;
    size_t distance = edit_distance(suggestion->given, given_length, candidate, candidate_length);
    bool contained = MIN(given_length, candidate_length) >= 3 &&
                     (strcasestr(candidate, suggestion->given) || strcasestr(suggestion->given, candidate));
    if (!contained && distance > (longer + 2) / 3)
        return;
    if (!suggestion->nearest || distance < suggestion->distance) {
        suggestion->nearest = candidate;
        suggestion->distance = distance;
    }
}

struct suggestion_text suggestion_text(const struct suggestion *suggestion)
{
    struct suggestion_text result = { "" };

    if (suggestion->nearest)
        snprintf(result.text, sizeof result.text, "; did you mean \"%s\"?", suggestion->nearest);
    return result;
}
