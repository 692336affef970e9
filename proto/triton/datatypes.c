#include "proto/triton/datatypes.h"

#include "base/suggest.h"

#include <string.h>

static const char *const names[DTYPE_COUNT] = {
    [DTYPE_BOOL] = "BOOL",  [DTYPE_U8] = "UINT8",     [DTYPE_U16] = "UINT16", [DTYPE_U32] = "UINT32",
    [DTYPE_U64] = "UINT64", [DTYPE_I8] = "INT8",      [DTYPE_I16] = "INT16",  [DTYPE_I32] = "INT32",
    [DTYPE_I64] = "INT64",  [DTYPE_F32] = "FP32",     [DTYPE_F64] = "FP64",   [DTYPE_F16] = "FP16",
    [DTYPE_BF16] = "BF16",  [DTYPE_STRING] = "BYTES",
};

const char *kserve_type_name(enum dtype dtype)
{
    return (unsigned)dtype < DTYPE_COUNT && names[dtype] ? names[dtype] : "INVALID";
}

status *kserve_type_from_name(const char *name, enum dtype *out_dtype)
{
    struct suggestion suggestion = { .given = name };

    for (enum dtype dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        if (names[dtype] && strcmp(names[dtype], name) == 0) {
            *out_dtype = dtype;
            return NULL;
        }
    }
    /* As config.pbtxt spells it. */
    if (strcmp(name, "STRING") == 0) {
        *out_dtype = DTYPE_STRING;
        return NULL;
    }
    for (enum dtype dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (names[dtype])
            suggestion_offer(&suggestion, names[dtype]);
    if (dtype_from_name(name) != DTYPE_NONE)
        suggestion.nearest = names[dtype_from_name(name)];
    return INVALID("unknown datatype \"%s\"%s", name, suggestion_text(&suggestion).text);
}
