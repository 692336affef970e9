/* Element types, numbered as in ONNX's TensorProto. The numbers travel on the wire. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum dtype {
    DTYPE_NONE = 0,
    DTYPE_F32 = 1,
    DTYPE_U8 = 2,
    DTYPE_I8 = 3,
    DTYPE_U16 = 4,
    DTYPE_I16 = 5,
    DTYPE_I32 = 6,
    DTYPE_I64 = 7,
    DTYPE_BOOL = 9, /* One byte. A client can send any non-zero byte for true. */
    DTYPE_F16 = 10,
    DTYPE_F64 = 11,
    DTYPE_U32 = 12,
    DTYPE_U64 = 13,
    DTYPE_BF16 = 16,
    DTYPE_COUNT,
};

/* 0 for a number that is none of the types above. */
static inline size_t dtype_size(enum dtype dtype)
{
    static const unsigned char sizes[DTYPE_COUNT] = {
        [DTYPE_F32] = 4, [DTYPE_U8] = 1,  [DTYPE_I8] = 1,   [DTYPE_U16] = 2, [DTYPE_I16] = 2,
        [DTYPE_I32] = 4, [DTYPE_I64] = 8, [DTYPE_BOOL] = 1, [DTYPE_F16] = 2, [DTYPE_F64] = 8,
        [DTYPE_U32] = 4, [DTYPE_U64] = 8, [DTYPE_BF16] = 2,
    };

    return (unsigned)dtype < DTYPE_COUNT ? sizes[dtype] : 0;
}

static inline bool dtype_is_float(enum dtype dtype)
{
    return dtype == DTYPE_F32 || dtype == DTYPE_F64 || dtype == DTYPE_F16 || dtype == DTYPE_BF16;
}

static inline bool dtype_is_signed_integer(enum dtype dtype)
{
    return dtype == DTYPE_I8 || dtype == DTYPE_I16 || dtype == DTYPE_I32 || dtype == DTYPE_I64;
}

static inline bool dtype_is_unsigned_integer(enum dtype dtype)
{
    return dtype == DTYPE_U8 || dtype == DTYPE_U16 || dtype == DTYPE_U32 || dtype == DTYPE_U64;
}

static inline bool dtype_is_integer(enum dtype dtype)
{
    return dtype_is_signed_integer(dtype) || dtype_is_unsigned_integer(dtype);
}

/* NumPy's name, such as "float32". It also names the ONNX types that we lack, for error messages. */
const char *dtype_name(enum dtype dtype);

/* DTYPE_NONE unless `name` is a supported type. */
enum dtype dtype_from_name(const char *name);
