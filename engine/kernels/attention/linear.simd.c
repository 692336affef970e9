/* Two passes over the state. The first decays it, and recalls what it holds for the key. The second writes
 * the value, or its difference from what was recalled, and reads with the first query. Each pass keeps its
 * sums for a strip of columns in registers. */
#include "engine/kernels/attention/linear.h"

#include "engine/kernels/simd/vector.h"

#include <math.h>

enum {
    STRIP_VECTORS = 4
};

#define FOR_EACH_VECTOR(index) _Pragma("GCC unroll 4") for (int64_t index = 0; index < vectors; index++)

/* `count` columns from `first` on, in `vectors` vectors. Only a lone vector can be partly filled. */
SIMD_INLINE void attend_strip(const struct linear_token *token, int64_t first, int64_t vectors, int64_t count)
{
    float *state = token->state + first;
    int64_t width = token->width;
    float kept = token->decay ? expf(token->decay[0]) : 1;
    vf written[STRIP_VECTORS] = { 0 };

    for (int64_t row = 0; (token->decay || token->rate) && row < token->rows; row++) {
        float key = token->key[row];

        if (token->decay && token->decay_stride)
            kept = expf(token->decay[row]);
        FOR_EACH_VECTOR(at)
        {
            vf decayed = vf_load_part(state + row * width + at * LANES, count) * kept;

            vf_store_part(state + row * width + at * LANES, decayed, count);
            written[at] += decayed * key;
        }
    }
    FOR_EACH_VECTOR(at)
    {
        vf value = vf_load_part(token->value + first + at * LANES, count);

        written[at] = token->rate ? (value - written[at]) * *token->rate : value;
    }
    for (int64_t query = 0; query < token->query_count; query++) {
        vf sums[STRIP_VECTORS] = { 0 };

        for (int64_t row = 0; row < token->rows; row++) {
            float key = token->key[row];
            float weight = token->queries[query * token->rows + row];

            FOR_EACH_VECTOR(at)
            {
                vf held = vf_load_part(state + row * width + at * LANES, count);

                if (query == 0) {
                    held += written[at] * key;
                    vf_store_part(state + row * width + at * LANES, held, count);
                }
                sums[at] += held * weight;
            }
        }
        FOR_EACH_VECTOR(at)
        {
            vf_store_part(token->results + query * width + first + at * LANES, sums[at] * token->scale,
                          count);
        }
    }
}

void SIMD_NAME(linear_attend)(const struct linear_token *token)
{
    const int64_t strip = (int64_t)STRIP_VECTORS * LANES;
    int64_t first = 0;

    for (; first + strip <= token->columns; first += strip)
        attend_strip(token, first, STRIP_VECTORS, LANES);
    for (; first < token->columns; first += LANES)
        attend_strip(token, first, 1, token->columns - first);
}
