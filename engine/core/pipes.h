/* What the choice of a kernel must know about the CPU beyond its instruction set. */
#pragma once

#include <stdbool.h>

/* Whether a core can start two additions of 512 bits beside two multiply-adds, as Zen 5 can. */
bool cpu_adds_beside_multiplying(void);
