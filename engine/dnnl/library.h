/* What the rest of the engine may ask of oneDNN as a whole. Any thread. */
#pragma once

#include "base/status.h"

/* Generates one small kernel, so that a sandbox that forbids it is found before the first request. */
status *dnnl_startup_check(void);

/* Creates what this thread needs to run primitives. After a failure its first primitive tries again. */
status *dnnl_thread_init(void);

/* "3.13.4" or the like. */
const char *dnnl_library_version(void);
