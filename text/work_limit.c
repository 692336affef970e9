#include "text/work_limit.h"

#include <time.h>

enum {
    SPARE_CHARACTERS = 65536,
    CHARACTERS_PER_BYTE = 64,
    SPARE_NS = 250000000,
    NS_PER_BYTE = 4000,
};

static int64_t read_clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

struct work_limit work_limit_for(size_t text_bytes)
{
    return (struct work_limit){
        .characters_left = SPARE_CHARACTERS + text_bytes * CHARACTERS_PER_BYTE,
        .allowed_ns = SPARE_NS + (int64_t)text_bytes * NS_PER_BYTE,
        .tick_ns = read_clock_ns(CLOCK_MONOTONIC_COARSE),
    };
}

status *work_limit_produce(struct work_limit *limit, size_t characters)
{
    if (characters > limit->characters_left)
        return TOO_LARGE("the tokeniser makes more than %d characters of each byte of this text",
                         CHARACTERS_PER_BYTE);
    limit->characters_left -= characters;
    return NULL;
}

/* The CPU clock costs a system call, so it is read only when the coarse clock has moved. */
bool work_limit_is_late(struct work_limit *limit)
{
    int64_t tick_ns = read_clock_ns(CLOCK_MONOTONIC_COARSE);

    if (tick_ns == limit->tick_ns)
        return false;

    int64_t used_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);

    limit->tick_ns = tick_ns;
    limit->deadline_ns = limit->deadline_ns ?: used_ns + limit->allowed_ns;
    return used_ns > limit->deadline_ns;
}
