#include "engine/kernels/map/convert.h"

#include "base/arithmetic.h"
#include "engine/kernels/map/small.h"

#include <string.h>

enum {
    BLOCK_ELEMENTS = 512
};

int convert_steps(enum dtype to, enum dtype from, struct convert_step out_steps[CONVERT_MAX_STEPS])
{
    const struct convert_table *table = SIMD_PICK(&convert_table);
    enum dtype wide_from = map_compute_type(from);
    enum dtype wide_to = map_compute_type(to);
    const struct convert_step route[CONVERT_MAX_STEPS] = {
        { table->widen[from] ?: small_types[from].widen, wide_from },
        { table->across[map_type_of(wide_from)][map_type_of(wide_to)], wide_to },
        { table->narrow[to] ?: small_types[to].narrow, to },
    };
    int count = 0;

    if (to == from || (dtype_is_integer(to) && dtype_is_integer(from) && dtype_size(to) == dtype_size(from)))
        return 0;
    for (int step = 0; step < CONVERT_MAX_STEPS; step++) {
        if (route[step].kernel)
            out_steps[count++] = route[step];
    }
    return count;
}

void convert_elements(void *to, enum dtype to_dtype, const void *from, enum dtype from_dtype, int64_t count)
{
    struct convert_step steps[CONVERT_MAX_STEPS];
    int step_count = convert_steps(to_dtype, from_dtype, steps);
    _Alignas(64) char buffers[CONVERT_MAX_STEPS - 1][BLOCK_ELEMENTS * sizeof(uint64_t)];

    if (step_count == 0) {
        memcpy(to, from, (size_t)count * dtype_size(to_dtype));
        return;
    }
    for (int64_t at = 0; at < count; at += BLOCK_ELEMENTS) {
        const void *operands[MAP_MAX_OPERANDS] = { (const char *)from + (size_t)at * dtype_size(from_dtype) };

        for (int step = 0; step < step_count; step++) {
            void *out =
                step == step_count - 1 ? (char *)to + (size_t)at * dtype_size(to_dtype) : buffers[step];

            steps[step].kernel(out, operands, MIN(count - at, BLOCK_ELEMENTS), 0, 0);
            operands[0] = out;
        }
    }
}
