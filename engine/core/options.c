#include "engine/core/options.h"

#include "engine/core/cpu.h"

const char *precision_name(enum precision precision)
{
    switch (precision) {
    case PRECISION_F32:
        return "f32";
    case PRECISION_BF16:
        return "bf16";
    }
    return "unknown";
}

enum precision precision_on_this_cpu(enum precision wanted)
{
    switch (wanted) {
    case PRECISION_F32:
        break;
    case PRECISION_BF16:
        return isa_has_bf16() ? wanted : PRECISION_F32;
    }
    return wanted;
}
