#include "engine/kernels/sort.h"

#include "base/arithmetic.h"
#include "engine/kernels/map/convert.h"

#include <string.h>

enum {
    BLOCK_ELEMENTS = 512,
    INSERTION_MAX = 64, /* Up to here, a pass over the digits' counts costs more than it saves. */
    DIGITS = 256,
};

#define SIGN_64 (UINT64_C(1) << 63)

/* Floats are a sign and a magnitude. A magnitude above infinity's is a NaN. */
#define FLOAT_KEY(type, bits, infinity)                                                        \
    ({                                                                                         \
        const type sign = (type)1 << (8 * sizeof(type) - 1);                                   \
        type magnitude = (bits) & ~sign;                                                       \
        magnitude > (infinity) ? (type)-1 : (bits)&sign ? sign - magnitude : sign + magnitude; \
    })

static void write_block_keys(uint64_t *keys, const void *elements, enum dtype dtype, int64_t count)
{
    if (dtype == DTYPE_F32) {
        uint32_t words[BLOCK_ELEMENTS];

        memcpy(words, elements, (size_t)count * sizeof *words);
#pragma omp simd
        for (int64_t at = 0; at < count; at++)
            keys[at] = FLOAT_KEY(uint32_t, words[at], 0x7f800000U);
    } else if (dtype_is_float(dtype)) {
        convert_elements(keys, DTYPE_F64, elements, dtype, count);
        for (int64_t at = 0; at < count; at++)
            keys[at] = FLOAT_KEY(uint64_t, keys[at], UINT64_C(0x7ff) << 52);
    } else {
        convert_elements(keys, DTYPE_I64, elements, dtype, count);
        for (int64_t at = 0; dtype_is_signed_integer(dtype) && at < count; at++)
            keys[at] ^= SIGN_64;
    }
}

void sort_keys(uint64_t *out_keys, const void *elements, enum dtype dtype, int64_t count)
{
    for (int64_t at = 0; at < count; at += BLOCK_ELEMENTS)
        write_block_keys(out_keys + at, (const char *)elements + (size_t)at * dtype_size(dtype), dtype,
                         MIN(count - at, BLOCK_ELEMENTS));
}

static void sort_by_insertion(struct sort_entry *entries, int64_t count)
{
    for (int64_t next = 1; next < count; next++) {
        struct sort_entry entry = entries[next];
        int64_t at = next;

        for (; at > 0 && entries[at - 1].key > entry.key; at--)
            entries[at] = entries[at - 1];
        entries[at] = entry;
    }
}

static void sort_by_digit(struct sort_entry *to, const struct sort_entry *from, int64_t count, int shift)
{
    int64_t starts[DIGITS] = { 0 };
    int64_t total = 0;

    for (int64_t at = 0; at < count; at++)
        starts[from[at].key >> shift & (DIGITS - 1)]++;
    for (int digit = 0; digit < DIGITS; digit++) {
        total += starts[digit];
        starts[digit] = total - starts[digit];
    }
    for (int64_t at = 0; at < count; at++)
        to[starts[from[at].key >> shift & (DIGITS - 1)]++] = from[at];
}

void sort_entries(struct sort_entry *entries, struct sort_entry *spare, int64_t count)
{
    struct sort_entry *sides[] = { entries, spare };
    uint64_t differing = 0;
    int side = 0;

    if (count <= INSERTION_MAX) {
        sort_by_insertion(entries, count);
        return;
    }
    for (int64_t at = 1; at < count; at++)
        differing |= entries[at].key ^ entries[0].key;
    for (int shift = 0; shift < 64; shift += 8) {
        if (differing >> shift & (DIGITS - 1)) {
            sort_by_digit(sides[!side], sides[side], count, shift);
            side = !side;
        }
    }
    if (side)
        memcpy(entries, spare, (size_t)count * sizeof *entries);
}
