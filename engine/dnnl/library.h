/* What the rest of the engine may ask of oneDNN as a whole. Any thread. */
#pragma once

#include "base/status.h"

/* Generates one small kernel, so that a sandbox that forbids it is found before the first request. */
status *dnnl_startup_check(void);

/* "3.13.4", and "avx512_core_bf16" or the like. These obey ONEDNN_MAX_CPU_ISA. */
const char *dnnl_library_version(void);
const char *dnnl_instruction_set(void);

/* Whether the CPU multiplies bf16 pairs; sums u8 x s8 products without saturating; has tile units. */
bool dnnl_has_bf16(void);
bool dnnl_has_vnni(void);
bool dnnl_has_amx(void);
