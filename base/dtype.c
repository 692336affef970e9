#include "base/dtype.h"

#include "base/arithmetic.h"

#include <string.h>

static const char *const names[] = {
    "undefined", "float32",    "uint8",      "int8",         "uint16",         "int16",      "int32",
    "int64",     "string",     "bool",       "float16",      "float64",        "uint32",     "uint64",
    "complex64", "complex128", "bfloat16",   "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz",
    "uint4",     "int4",       "float4e2m1", "float8e8m0",   "uint2",          "int2",
};

const char *dtype_name(enum dtype dtype)
{
    if (dtype == DTYPE_PACKED)
        return "a packed value";
    return (size_t)dtype < ARRAY_COUNT(names) ? names[dtype] : "an unknown type";
}

enum dtype dtype_from_name(const char *name)
{
    for (enum dtype dtype = DTYPE_NONE; dtype < DTYPE_COUNT; dtype++) {
        if (dtype_is_plain(dtype) && strcmp(names[dtype], name) == 0)
            return dtype;
    }
    return DTYPE_NONE;
}
