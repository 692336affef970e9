/* What every C test needs: cmocka, checks of a status, and random numbers that can be replayed. */
#pragma once

#include "base/arithmetic.h"
#include "base/status.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
/* After the headers that it takes for granted. */
#include <cmocka.h>

/* Both consume the status. */
#define assert_ok(call) check_status(call, STATUS_OK, "", __FILE__, __LINE__)
#define assert_fails(call, code, fragment) check_status(call, code, fragment, __FILE__, __LINE__)
void check_status(status *outcome, enum status_code code, const char *fragment, const char *file, int line);

/* The first call prints the seed, which $TEST_SEED sets. */
uint64_t random_bits(void);
int64_t random_between(int64_t lowest, int64_t highest);
float random_float(float magnitude);

/* Memory whose last byte lies just before a page that faults. It lasts until guarded_release_all(). */
void *guarded_bytes(size_t bytes);
float *guarded_random_floats(int64_t count, float magnitude);
void guarded_release_all(void);

/* Runs `check` once with each form of our kernels that the CPU can run. */
void for_each_isa(void (*check)(void));
