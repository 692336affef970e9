#include "engine/core/options.h"

#include "engine/core/cpu.h"

const char *precision_name(enum precision precision)
{
    return (const char *[]){ "f32", "bf16", "int8" }[precision];
}

enum precision precision_on_this_cpu(enum precision wanted)
{
    return wanted == PRECISION_BF16 && !isa_has_bf16() ? PRECISION_F32 : wanted;
}

const char *kernels_name(enum kernels kernels)
{
    return (const char *[]){ "auto", "onednn", "own" }[kernels];
}

const char *padding_name(enum padding padding)
{
    return (const char *[]){ "keep", "skip" }[padding];
}

bool model_options_equal(const struct model_options *a, const struct model_options *b)
{
    return a->precision == b->precision && a->optimize == b->optimize && a->kernels == b->kernels &&
           a->padding == b->padding && a->feeds_defaults == b->feeds_defaults;
}
