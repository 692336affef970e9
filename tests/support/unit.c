#include "tests/support/unit.h"

#include "base/clock.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void check_status(status *outcome, enum status_code code, const char *fragment, const char *file, int line)
{
    bool as_expected =
        status_code(outcome) == code && (!outcome || strstr(status_message(outcome), fragment));

    if (!as_expected)
        print_error("expected %s with \"%s\"; got %s: %s\n", status_code_name(code), fragment,
                    status_code_name(status_code(outcome)), outcome ? status_message(outcome) : "");
    status_free(outcome);
    if (!as_expected)
        _fail(file, line);
}

uint64_t random_bits(void)
{
    static unsigned short state[3];
    static bool seeded;

    if (!seeded) {
        const char *given = getenv("TEST_SEED");
        uint32_t seed = (uint32_t)(given ? strtoul(given, NULL, 10) : (uint64_t)clock_now_ns());

        print_message("TEST_SEED=%u\n", seed);
        memcpy(state + 1, &seed, sizeof seed);
        seeded = true;
    }
    uint64_t high = (uint32_t)jrand48(state);
    return high << 32 | (uint32_t)jrand48(state);
}

int64_t random_between(int64_t lowest, int64_t highest)
{
    return lowest + (int64_t)((random_bits() >> 8) % (uint64_t)(highest - lowest + 1));
}

float random_float(float magnitude)
{
    return (float)random_between(-(1 << 23), 1 << 23) * 0x1p-23F * magnitude;
}

struct mapping {
    struct mapping *next;
    size_t bytes;
};

static struct mapping *mappings;

void *guarded_bytes(size_t bytes)
{
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    size_t usable = align_up(sizeof(struct mapping) + bytes, page_bytes);
    struct mapping *mapping = mmap(NULL, usable + page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    assert_true(mapping != MAP_FAILED);
    assert_int_equal(mprotect(mapping, usable, PROT_READ | PROT_WRITE), 0);
    *mapping = (struct mapping){ mappings, usable + page_bytes };
    mappings = mapping;
    return (char *)mapping + usable - bytes;
}

float *guarded_random_floats(int64_t count, float magnitude)
{
    float *numbers = guarded_bytes((size_t)count * sizeof *numbers);

    for (int64_t index = 0; index < count; index++)
        numbers[index] = random_float(magnitude);
    return numbers;
}

void guarded_release_all(void)
{
    while (mappings) {
        struct mapping *mapping = mappings;

        mappings = mapping->next;
        munmap(mapping, mapping->bytes);
    }
}
