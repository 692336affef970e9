#include "tests/support/vector_math.h"

#include "engine/kernels/simd/math.h"

void SIMD_NAME(apply_vector_function)(enum vector_function function, float *to, const float *from,
                                      int64_t count)
{
    for (int64_t index = 0; index < count; index += LANES) {
        vf x = vf_load_part(from + index, count - index);
        vf results[] = { vf_exp(x),  vf_exp2_nonpositive(x), vf_log(x), vf_sigmoid(x), vf_tanh(x), vf_erf(x),
                         vf_gelu(x), vf_gelu_tanh(x) };

        vf_store_part(to + index, results[function], count - index);
    }
}
