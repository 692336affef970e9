/* The work on a string depends on its length, which no plan knows. So these operators are evaluated in turns,
 * and count what they do in steps of a few nanoseconds. */
#pragma once

#include "base/utf8.h"
#include "engine/core/string.h"
#include "engine/ops/arguments.h"
#include "engine/ops/control/datum.h"

enum {
    TURN_STEPS = 1 << 19,
    STRING_STEPS = 8, /* For each string, besides one for each byte. */
};

static inline status *datum_require_strings(const struct datum *datum, const char *role)
{
    TRY(datum_require_tensor(datum, role));
    return require_type(datum->view.dtype, TYPES_STRING, role);
}

/* Most text is ASCII, which utf8proc takes as long over as any other. */
static inline bool string_is_utf8(string_ref string)
{
    size_t ascii = 0;

    while (ascii < string_length(string) && (unsigned char)string->bytes[ascii] < 128)
        ascii++;
    return utf8_is_valid(string_bytes(string) + ascii, string_length(string) - ascii);
}

static inline string_ref *view_strings(const struct view *view)
{
    return view_data(view);
}
