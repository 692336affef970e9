/* The types that products and convolutions read and write. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum element {
    ELEMENT_F32,
    ELEMENT_BF16,
    ELEMENT_U8,
    ELEMENT_I8,
    ELEMENT_I16,
    ELEMENT_I32,
};

static inline int64_t element_bytes(enum element element)
{
    static const int8_t sizes[] = { 4, 2, 1, 1, 2, 4 };

    return sizes[element];
}

static inline bool element_is_integer(enum element element)
{
    return element >= ELEMENT_U8;
}
