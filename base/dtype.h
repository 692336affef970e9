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
    DTYPE_STRING = 8, /* Only within the engine: see engine/core/string.h. */
    DTYPE_BOOL = 9,   /* One byte. A client can send any non-zero byte for true. */
    DTYPE_F16 = 10,
    DTYPE_F64 = 11,
    DTYPE_U32 = 12,
    DTYPE_U64 = 13,
    DTYPE_BF16 = 16,
    DTYPE_F8_E4M3FN = 17, /* From here on, see dtype_is_small(). */
    DTYPE_F8_E4M3FNUZ = 18,
    DTYPE_F8_E5M2 = 19,
    DTYPE_F8_E5M2FNUZ = 20,
    DTYPE_U4 = 21,
    DTYPE_I4 = 22,
    DTYPE_F4_E2M1 = 23,
    DTYPE_F8_E8M0 = 24,
    DTYPE_U2 = 25,
    DTYPE_I2 = 26,
    DTYPE_COUNT,
    DTYPE_PACKED = 255, /* The bytes of a value that is no plain tensor: see base/packed.h. */
};

/* The types that values are quantised to, but not computed in. They count as neither floats nor integers.
 * An element has a byte to itself, and lies in its low bits. */
static inline bool dtype_is_small(enum dtype dtype)
{
    return dtype >= DTYPE_F8_E4M3FN && dtype < DTYPE_COUNT;
}

/* 0 for a number that is none of the types above. */
static inline size_t dtype_size(enum dtype dtype)
{
    static const unsigned char sizes[DTYPE_COUNT] = {
        [DTYPE_F32] = 4,  [DTYPE_U8] = 1,
        [DTYPE_I8] = 1,   [DTYPE_U16] = 2,
        [DTYPE_I16] = 2,  [DTYPE_I32] = 4,
        [DTYPE_I64] = 8,  [DTYPE_BOOL] = 1,
        [DTYPE_F16] = 2,  [DTYPE_F64] = 8,
        [DTYPE_U32] = 4,  [DTYPE_U64] = 8,
        [DTYPE_BF16] = 2, [DTYPE_STRING] = sizeof(void *),
    };

    if (dtype_is_small(dtype) || dtype == DTYPE_PACKED)
        return 1;
    return (unsigned)dtype < DTYPE_COUNT ? sizes[dtype] : 0;
}

/* Numbers and truth values, whose bytes mean the same in any process. */
static inline bool dtype_is_plain(enum dtype dtype)
{
    return dtype_size(dtype) && dtype != DTYPE_STRING && dtype != DTYPE_PACKED;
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

static inline bool dtype_is_8_bit_integer(enum dtype dtype)
{
    return dtype == DTYPE_U8 || dtype == DTYPE_I8;
}

/* NumPy's name, such as "float32". It also names the ONNX types that we lack, for error messages. */
const char *dtype_name(enum dtype dtype);

/* DTYPE_NONE unless `name` is a supported type. */
enum dtype dtype_from_name(const char *name);
