#include "engine/core/subnormals.h"

#include <stdint.h>

#if defined(__x86_64__)
#include <xmmintrin.h>

enum {
    FLUSH_TO_ZERO = 0x8000,
    DENORMALS_ARE_ZERO = 0x40,
    FLUSHING = FLUSH_TO_ZERO | DENORMALS_ARE_ZERO,
};

bool subnormals_set_flushing(bool flushes)
{
    uint32_t control = _mm_getcsr();

    _mm_setcsr(flushes ? control | FLUSHING : control & ~(uint32_t)FLUSHING);
    return control & FLUSHING;
}
#elif defined(__aarch64__)
enum {
    FLUSH_TO_ZERO = 1 << 24
};

bool subnormals_set_flushing(bool flushes)
{
    uint64_t control;

    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0"
                     :
                     : "r"(flushes ? control | FLUSH_TO_ZERO : control & ~(uint64_t)FLUSH_TO_ZERO));
    return control & FLUSH_TO_ZERO;
}
#else
bool subnormals_set_flushing(bool flushes)
{
    return false;
}
#endif
