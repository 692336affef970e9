/* Strings, sequences, maps and empty optionals: between the caller's structures and the packed form. */
#pragma once

#include "base/arena.h"
#include "client/lib/client.h"

static inline bool value_travels_packed(const struct inferd_value *value)
{
    return !value->tensor && (value->dtype == INFERD_STRING || value->dtype == INFERD_SEQUENCE ||
                              value->dtype == INFERD_MAP || value->dtype == INFERD_NONE);
}

/* Makes an inline tensor, whose data lies in the arena. */
status *value_pack(const struct inferd_value *value, struct arena *arena, struct native_tensor *out_tensor);

/* Replaces a packed value with what it holds, which is copied to the arena. */
status *value_unpack(struct inferd_value *value, struct arena *arena);
