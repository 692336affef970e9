#include "engine/kernels/reduce/sort.h"

#include "base/arithmetic.h"
#include "engine/kernels/map/convert.h"

#include <string.h>

enum {
    BLOCK_ELEMENTS = 512,
    INSERTION_MAX = 64, /* Up to here, a pass over the digits' counts costs more than it saves. */
    DIGIT_BITS = 8,
    /* One finds the digits that differ, two sort by each digit, and one brings the result home. */
    SWEEPS = 1 + 2 * 64 / DIGIT_BITS + 1,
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

static void counts_to_starts(int64_t *starts)
{
    int64_t total = 0;

    for (int digit = 0; digit < SORT_DIGITS; digit++) {
        total += starts[digit];
        starts[digit] = total - starts[digit];
    }
}

int64_t sort_step_count(int64_t count)
{
    return count <= INSERTION_MAX ? 1 : SWEEPS * divide_up(count, SORT_STEP_ENTRIES);
}

static void sweep_part(struct sort_state *state, struct sort_entry *restrict to,
                       const struct sort_entry *restrict from, int sweep, int64_t begin, int64_t end)
{
    int64_t *restrict starts = state->starts;
    int shift = (sweep - 1) / 2 * DIGIT_BITS;

    if (sweep % 2 == 1) {
        if (begin == 0)
            memset(starts, 0, sizeof state->starts);
        for (int64_t at = begin; at < end; at++)
            starts[from[at].key >> shift & (SORT_DIGITS - 1)]++;
    } else {
        if (begin == 0)
            counts_to_starts(starts);
        for (int64_t at = begin; at < end; at++)
            to[starts[from[at].key >> shift & (SORT_DIGITS - 1)]++] = from[at];
    }
}

void sort_step(struct sort_state *state, struct sort_entry *entries, struct sort_entry *spare, int64_t count,
               int64_t step)
{
    if (count <= INSERTION_MAX) {
        sort_by_insertion(entries, count);
        return;
    }

    int64_t parts = divide_up(count, SORT_STEP_ENTRIES);
    int sweep = (int)(step / parts);
    int64_t begin = step % parts * SORT_STEP_ENTRIES;
    int64_t end = MIN(begin + SORT_STEP_ENTRIES, count);
    if (sweep == 0) {
        uint64_t differing = begin ? state->differing : 0;

        for (int64_t at = begin; at < end; at++)
            differing |= entries[at].key ^ entries[0].key;
        state->differing = differing;
        state->in_spare = false;
    } else if (sweep == SWEEPS - 1) {
        if (state->in_spare)
            memcpy(entries + begin, spare + begin, (size_t)(end - begin) * sizeof *entries);
    } else if (state->differing >> (sweep - 1) / 2 * DIGIT_BITS & (SORT_DIGITS - 1)) {
        sweep_part(state, state->in_spare ? entries : spare, state->in_spare ? spare : entries, sweep, begin,
                   end);
        state->in_spare ^= sweep % 2 == 0 && end == count;
    }
}

void sort_entries(struct sort_entry *entries, struct sort_entry *spare, int64_t count)
{
    struct sort_state state;

    for (int64_t step = 0, steps = sort_step_count(count); step < steps; step++)
        sort_step(&state, entries, spare, count, step);
}
