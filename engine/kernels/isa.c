#include "engine/kernels/isa.h"

#include <stdlib.h>
#include <strings.h>

enum isa isa_in_use = ISA_PORTABLE;

const char *isa_name(void)
{
    static const char *const names[] = { "portable", "avx2", "avx512" };

    return names[isa_in_use];
}

#if defined(__x86_64__)
static enum isa allowed_isa(void)
{
    const char *cap = getenv("ONEDNN_MAX_CPU_ISA") ?: getenv("DNNL_MAX_CPU_ISA");

    if (!cap)
        return ISA_AVX512;
    if (strcasecmp(cap, "SSE41") == 0 || strcasecmp(cap, "AVX") == 0)
        return ISA_PORTABLE;
    return strncasecmp(cap, "AVX2", 4) == 0 ? ISA_AVX2 : ISA_AVX512;
}

__attribute__((constructor)) static void pick_isa(void)
{
    enum isa allowed = allowed_isa();

    __builtin_cpu_init();
    /* Every CPU with AVX2 and FMA has F16C. */
    if (allowed < ISA_AVX2 || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return;
    isa_in_use = ISA_AVX2;
    if (allowed == ISA_AVX512 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        isa_in_use = ISA_AVX512;
}
#endif
