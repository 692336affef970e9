/* What the CPU has, and the choice among the forms of a kernel. A file NAME.simd.c is compiled once for each
 * instruction set, and names what it exports with SIMD_NAME():
 *
 *     header      SIMD_DECLARE(void, scale_row, (float *row, int64_t count, float factor));
 *     .simd.c     void SIMD_NAME(scale_row)(float *row, int64_t count, float factor) { ... }
 *     caller      SIMD_PICK(scale_row)(row, count, 2);
 *
 * A table works alike: SIMD_DECLARE(extern const struct kernels, kernels, ) and SIMD_PICK(&kernels). */
#pragma once

#include <stdbool.h>

enum isa {
    ISA_PORTABLE,
    ISA_AVX2,   /* With FMA and F16C. */
    ISA_AVX512, /* F, BW, DQ and VL. */
};

/* The best that the CPU has and ONEDNN_MAX_CPU_ISA allows. Set before main(); only tests change it. */
extern enum isa isa_in_use;

const char *isa_name(void);

/* Whether the AVX-512 forms are in use, and may multiply pairs of bf16 or quadruples of bytes. */
bool isa_has_bf16(void);
bool isa_has_vnni(void);

/* What oneDNN will use, which obeys ONEDNN_MAX_CPU_ISA, whatever tests make of `isa_in_use`. */
const char *cpu_instruction_set(void); /* "avx512_core_bf16" or the like. */
bool cpu_has_vnni(void);               /* Of either width: sums of u8 x s8 products do not saturate. */
bool cpu_has_avx_vnni(void);           /* The 256-bit form, which needs no AVX-512. */
bool cpu_has_amx(void);                /* And the kernel has let this process use it. */

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#if defined(__x86_64__)
#define SIMD_DECLARE(type, name, parameters) \
    type name##_portable parameters;         \
    type name##_avx2 parameters;             \
    type name##_avx512 parameters
#define SIMD_PICK(name) \
    (isa_in_use == ISA_AVX512 ? name##_avx512 : isa_in_use == ISA_AVX2 ? name##_avx2 : name##_portable)
#else
#define SIMD_DECLARE(type, name, parameters) type name##_portable parameters
#define SIMD_PICK(name) (name##_portable)
#endif
/* NOLINTEND(bugprone-macro-parentheses) */

#if defined(SIMD_AVX512)
#define SIMD_NAME(name) name##_avx512
#elif defined(SIMD_AVX2)
#define SIMD_NAME(name) name##_avx2
#else
#define SIMD_NAME(name) name##_portable
#endif

/* GCC has it from version 12. The kernels shuffle only vectors of one size, which the older builtin can. */
#if !__has_builtin(__builtin_shufflevector)
#define LANE_NUMBERS(a) __typeof__(((a) == (a))[0]) __attribute__((vector_size(sizeof(a))))
#define __builtin_shufflevector(a, b, ...) __builtin_shuffle(a, b, (LANE_NUMBERS(a)){ __VA_ARGS__ })
#endif
