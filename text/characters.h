/* Text on its way through a tokeniser: each character remembers the bytes of the input that it came from. */
#pragma once

#include "base/status.h"

#include <stdint.h>

/* Bounds what normalisers can make of a text. */
enum {
    CHARACTERS_MAX = 8 << 20
};

struct character {
    uint32_t code;
    union {
        struct {
            uint32_t start;
            uint32_t stop;
        };
        /* Until characters_align(). */
        struct {
            int32_t change; /* 1: inserted. 0: replaces one character. -N: and removes the N after it. */
            uint32_t sort_key;
        };
    };
};

struct span {
    const struct character *items;
    size_t count;
};

/* Zeroed storage is empty. A failure to grow sticks, so a writer checks once, with characters_status(). */
struct characters {
    struct character *items;
    size_t count;
    size_t capacity;
    bool failed;
};

void characters_fini(struct characters *characters);
status *characters_status(const struct characters *characters);
bool characters_grow(struct characters *characters);

/* Appends `code`, with the offsets of `source`. */
static inline void characters_add(struct characters *characters, uint32_t code, struct character source)
{
    source.code = code;
    if (characters->count < characters->capacity || characters_grow(characters))
        characters->items[characters->count++] = source;
}

static inline struct span characters_span(const struct characters *characters)
{
    return (struct span){ characters->items, characters->count };
}

static inline struct span span_slice(struct span span, size_t start, size_t stop)
{
    return (struct span){ span.items + start, stop - start };
}

/* Replaces the content with bytes [start, stop) of `text`. */
status *characters_decode(struct characters *characters, const char *text, size_t start, size_t stop);

/* Turns each character's `change` into offsets, taken from `source`, which it is a rewriting of. */
void characters_align(struct characters *characters, struct span source);

/* Reads one character of UTF-8 that is known to be valid, and moves past it. */
static inline uint32_t next_code(const char **cursor)
{
    uint32_t code = (uint8_t) * (*cursor)++;

    if (code < 0x80)
        return code;

    int following = 1 + (code >= 0xe0) + (code >= 0xf0);

    for (code &= 0x3f >> following; following > 0; following--)
        code = code << 6 | (*(*cursor)++ & 0x3f);
    return code;
}

static inline size_t code_bytes(uint32_t code)
{
    return 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
}

/* Names the offset of the first byte that is not. */
status *require_utf8(const char *text, size_t bytes);
