/* What a process or a user asks of the daemon, in all and lately.
 *
 * The recent figures are sums in which an event's weight decays exponentially. They are brought up to date
 * when a request starts or ends, so they need no timer. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Start from zeroes. All that is counted here is counted in the parent too. */
struct activity {
    struct activity *parent;
    _Atomic uint64_t core_ns; /* Time multiplied by threads. */
    uint64_t requests;
    uint64_t errors;
    size_t in_hand;

    /* Private. */
    int64_t began_ns;
    struct recent_activity {
        int64_t at_ns;
        uint64_t counted_core_ns;
        double requests;
        double errors;
        double core_ns;
    } recent;
};

/* A request begins or ceases to wait or run. */
void activity_enter(struct activity *activity);
void activity_leave(struct activity *activity);

/* A request has ended. It need never have entered. */
void activity_count(struct activity *activity, bool has_failed);

/* Any thread. Accepts NULL. */
static inline void activity_add_core_time(struct activity *activity, int64_t core_ns)
{
    for (; activity; activity = activity->parent)
        atomic_fetch_add_explicit(&activity->core_ns, (uint64_t)core_ns, memory_order_relaxed);
}

/* Whether it has made a request in the last minute. */
bool activity_is_recent(const struct activity *activity);

struct activity_rates {
    double requests; /* These two are for each second. */
    double errors;
    double cores;
};

struct activity_rates activity_rates(const struct activity *activity);
