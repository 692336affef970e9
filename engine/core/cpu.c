#include "engine/core/cpu.h"

#include <stdlib.h>
#include <strings.h>

enum isa isa_in_use = ISA_PORTABLE;
static bool vnni_allowed;
static bool bf16_allowed;

const char *isa_name(void)
{
    static const char *const names[] = { "portable", "avx2", "avx512" };

    return names[isa_in_use];
}

bool isa_has_bf16(void)
{
    return isa_in_use == ISA_AVX512 && bf16_allowed;
}

bool isa_has_vnni(void)
{
    return isa_in_use == ISA_AVX512 && vnni_allowed;
}

#if defined(AVX512_MODEL)
#define SUPPORTS_AVX512(feature) true
#else
#define SUPPORTS_AVX512(feature) __builtin_cpu_supports("avx512" feature)
#endif

#if defined(__x86_64__)
static enum isa allowed_isa(const char *cap)
{
    if (strcasecmp(cap, "SSE41") == 0 || strcasecmp(cap, "AVX") == 0)
        return ISA_PORTABLE;
    return strncasecmp(cap, "AVX2", 4) == 0 ? ISA_AVX2 : ISA_AVX512;
}

__attribute__((constructor)) static void pick_isa(void)
{
    const char *cap = getenv("ONEDNN_MAX_CPU_ISA") ?: getenv("DNNL_MAX_CPU_ISA") ?: "";
    enum isa allowed = allowed_isa(cap);

    __builtin_cpu_init();
    /* Every CPU with AVX2 and FMA has F16C. */
    if (allowed < ISA_AVX2 || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return;
    isa_in_use = ISA_AVX2;
    if (allowed == ISA_AVX512 && SUPPORTS_AVX512("f") && SUPPORTS_AVX512("bw") && SUPPORTS_AVX512("dq") &&
        SUPPORTS_AVX512("vl"))
        isa_in_use = ISA_AVX512;
    vnni_allowed = SUPPORTS_AVX512("vnni") && strcasecmp(cap, "AVX512_CORE") != 0;
    bf16_allowed = vnni_allowed && SUPPORTS_AVX512("bf16") && strcasecmp(cap, "AVX512_CORE_VNNI") != 0;
}
#endif
