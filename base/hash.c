#include "base/hash.h"

#include <string.h>
#include <sys/auxv.h>
#include <xxhash.h>

static uint64_t seed;

__attribute__((constructor)) static void draw_seed(void)
{
    /* Hashed, because the kernel's random bytes are also the stack protector's secret. */
    seed = XXH3_64bits((const void *)getauxval(AT_RANDOM), 16); /* NOLINT(performance-no-int-to-ptr) */
}

uint64_t hash_bytes(const void *data, size_t bytes)
{
    return XXH3_64bits_withSeed(data, bytes, seed);
}

uint64_t hash_string(const char *string)
{
    return hash_bytes(string, strlen(string));
}
