#include "engine/core/cpu.h"
#include "tests/support/unit.h"

void for_each_isa(void (*check)(void))
{
    const enum isa best = isa_in_use;

    for (int isa = ISA_PORTABLE; isa <= (int)best; isa++) {
        isa_in_use = isa;
        check();
        guarded_release_all();
    }
}
