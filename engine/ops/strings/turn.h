/* The work on a string depends on its length, which no plan knows. So these operators are evaluated in turns,
 * and count what they do in steps of a few nanoseconds. */
#pragma once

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

static inline string_ref *view_strings(const struct view *view)
{
    return view_data(view);
}
