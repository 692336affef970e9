#include "engine/kernels/map/small.h"
#include "base/arithmetic.h"
#include "engine/kernels/map/convert.h"
#include "engine/kernels/quantize/quantize.h"

#include <math.h>

enum {
    BLOCK_ELEMENTS = 256
};

/* The parameters of up to a block of elements. Each has its own at its index times `step`. */
struct parameters {
    int64_t count;
    int64_t step;
    const float *scales;
    float zeros[BLOCK_ELEMENTS];
};

static void read_parameters(const struct quantization *how, int64_t first, int64_t total,
                            struct parameters *out_block)
{
    out_block->count = MIN(total - first, BLOCK_ELEMENTS);
    out_block->step = how->per_element;
    out_block->scales = how->scales + first * out_block->step;

    int64_t count = how->per_element ? out_block->count : 1;
    for (int64_t at = 0; !how->zero_points && at < count; at++)
        out_block->zeros[at] = 0;
    if (how->zero_points)
        convert_elements(out_block->zeros, DTYPE_F32,
                         (const uint8_t *)how->zero_points + first * out_block->step, how->dtype, count);
}

void quantize_small(const float *from, uint8_t *to, int64_t count, const struct quantization *how,
                    bool saturates)
{
    const struct small_type *type = &small_types[how->dtype];
    struct parameters block;
    union {
        float reals[BLOCK_ELEMENTS];
        int32_t integers[BLOCK_ELEMENTS];
    } wide;

    for (int64_t first = 0; first < count; first += BLOCK_ELEMENTS) {
        read_parameters(how, first, count, &block);
        for (int64_t at = 0; at < block.count; at++) {
            float scaled = from[first + at] / block.scales[at * block.step];
            float zero = block.zeros[at * block.step];

            if (type->compute == DTYPE_F32)
                wide.reals[at] = scaled + zero;
            else
                wide.integers[at] =
                    (int32_t)fminf(fmaxf(rintf(scaled) + zero, (float)type->lowest), (float)type->highest);
        }
        type->narrow(to + first, (const void *[MAP_MAX_OPERANDS]){ &wide }, block.count,
                     saturates ? SMALL_SATURATES : SMALL_OVERFLOWS, SMALL_ROUNDS_UP);
    }
}

void dequantize_small(const uint8_t *from, float *to, int64_t count, const struct quantization *how)
{
    struct parameters block;

    convert_elements(to, DTYPE_F32, from, how->dtype, count);
    for (int64_t first = 0; first < count; first += BLOCK_ELEMENTS) {
        read_parameters(how, first, count, &block);
        for (int64_t at = 0; at < block.count; at++)
            to[first + at] = (to[first + at] - block.zeros[at * block.step]) * block.scales[at * block.step];
    }
}
