/* oneDNN is the detector, so our kernels and its own cannot disagree. It reads CPUID for any vendor, asks the
 * kernel for AMX, and applies ONEDNN_MAX_CPU_ISA. */
#include "engine/core/cpu.h"

#include "base/arithmetic.h"

#include <dnnl.h>
#include <stdlib.h>
#include <strings.h>

enum isa isa_in_use = ISA_PORTABLE;
static dnnl_cpu_isa_t library_set;
static dnnl_cpu_isa_t own_set; /* The same, except where tests run our AVX-512 kernels on a model. */

static const struct {
    dnnl_cpu_isa_t set;
    const char *name;
} best_first[] = {
    { dnnl_cpu_isa_avx10_2_amx_2, "avx10_2_amx_2" },
    { dnnl_cpu_isa_avx10_2, "avx10_2" },
    { dnnl_cpu_isa_avx512_core_amx, "avx512_core_amx" },
    { dnnl_cpu_isa_avx512_core_fp16, "avx512_core_fp16" },
    { dnnl_cpu_isa_avx512_core_bf16, "avx512_core_bf16" },
    { dnnl_cpu_isa_avx512_core_vnni, "avx512_core_vnni" },
    { dnnl_cpu_isa_avx512_core, "avx512_core" },
    { dnnl_cpu_isa_avx2_vnni_2, "avx2_vnni_2" },
    { dnnl_cpu_isa_avx2_vnni, "avx2_vnni" },
    { dnnl_cpu_isa_avx2, "avx2" },
    { dnnl_cpu_isa_avx, "avx" },
    { dnnl_cpu_isa_sse41, "sse41" },
};

/* Each set's number holds the bits of the sets that it includes. */
static bool includes(dnnl_cpu_isa_t set, dnnl_cpu_isa_t part)
{
    return (set & part) == part;
}

#if defined(__x86_64__)
#include <cpuid.h>

#if defined(AVX512_MODEL)
static dnnl_cpu_isa_t modelled_set(void)
{
    for (size_t index = 0; index < ARRAY_COUNT(best_first); index++)
        if (strcasecmp(getenv("ONEDNN_MAX_CPU_ISA") ?: "", best_first[index].name) == 0)
            return best_first[index].set;
    return dnnl_cpu_isa_avx512_core_bf16;
}
#endif

__attribute__((constructor)) static void detect(void)
{
    unsigned eax, ebx, ecx, edx;

    own_set = library_set = dnnl_get_effective_cpu_isa();
#if defined(AVX512_MODEL)
    own_set = modelled_set();
#endif
    /* A hypervisor can hide these two and leave AVX2. */
    __cpuid(1, eax, ebx, ecx, edx);
    if ((ecx & bit_FMA) && (ecx & bit_F16C) && includes(own_set, dnnl_cpu_isa_avx2))
        isa_in_use = includes(own_set, dnnl_cpu_isa_avx512_core) ? ISA_AVX512 : ISA_AVX2;
}
#endif

const char *isa_name(void)
{
    static const char *const names[] = { "portable", "avx2", "avx512" };

    return names[isa_in_use];
}

bool isa_has_bf16(void)
{
    return isa_in_use == ISA_AVX512 && includes(own_set, dnnl_cpu_isa_avx512_core_bf16);
}

bool isa_has_vnni(void)
{
    return isa_in_use == ISA_AVX512 && includes(own_set, dnnl_cpu_isa_avx512_core_vnni);
}

const char *cpu_instruction_set(void)
{
    for (size_t index = 0; index < ARRAY_COUNT(best_first); index++)
        if (includes(library_set, best_first[index].set))
            return best_first[index].name;
    return "generic";
}

bool cpu_has_vnni(void)
{
    return includes(library_set, dnnl_cpu_isa_avx512_core_vnni) || cpu_has_avx_vnni();
}

bool cpu_has_avx_vnni(void)
{
    return includes(library_set, dnnl_cpu_isa_avx2_vnni);
}

bool cpu_has_amx(void)
{
    return includes(library_set, dnnl_cpu_isa_avx512_core_amx);
}
