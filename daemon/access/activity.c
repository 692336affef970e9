#include "daemon/access/activity.h"

#include "base/arithmetic.h"
#include "base/clock.h"

#include <math.h>

#define DECAY_NS (3.0 * NS_PER_S)
#define RECENT_NS (60 * NS_PER_S)

static struct recent_activity recent_at(const struct activity *activity, int64_t now_ns)
{
    const struct recent_activity *before = &activity->recent;
    uint64_t core_ns = activity->core_ns;
    double decays = (double)MAX(now_ns - before->at_ns, 1) / DECAY_NS;
    double lost = -expm1(-decays);

    /* Core time is taken to have come evenly since the last update. */
    return (struct recent_activity){
        .at_ns = now_ns,
        .counted_core_ns = core_ns,
        .requests = before->requests * (1 - lost),
        .errors = before->errors * (1 - lost),
        .core_ns = before->core_ns * (1 - lost) + (double)(core_ns - before->counted_core_ns) * lost / decays,
    };
}

static void update(struct activity *activity, int64_t now_ns)
{
    activity->began_ns = activity->began_ns ?: now_ns;
    activity->recent = recent_at(activity, now_ns);
}

void activity_enter(struct activity *activity)
{
    for (int64_t now_ns = clock_now_ns(); activity; activity = activity->parent) {
        update(activity, now_ns);
        activity->in_hand++;
    }
}

void activity_leave(struct activity *activity)
{
    for (; activity; activity = activity->parent)
        activity->in_hand--;
}

void activity_count(struct activity *activity, bool has_failed)
{
    for (int64_t now_ns = clock_now_ns(); activity; activity = activity->parent) {
        update(activity, now_ns);
        activity->requests++;
        activity->errors += has_failed;
        activity->recent.requests++;
        activity->recent.errors += has_failed;
    }
}

bool activity_is_recent(const struct activity *activity)
{
    return activity->requests > 0 && clock_now_ns() - activity->recent.at_ns < RECENT_NS;
}

struct activity_rates activity_rates(const struct activity *activity)
{
    int64_t now_ns = clock_now_ns();
    struct recent_activity recent = recent_at(activity, now_ns);
    /* A newcomer's sums cover only its life, taken as a second at least so that one request is no flood. */
    double span_ns = DECAY_NS * -expm1(-(double)MAX(now_ns - activity->began_ns, NS_PER_S) / DECAY_NS);

    return (struct activity_rates){ recent.requests * NS_PER_S / span_ns, recent.errors * NS_PER_S / span_ns,
                                    recent.core_ns / span_ns };
}
