#include "daemon/app/relief.h"

#include "base/clock.h"
#include "daemon/models/eviction.h"
#include "daemon/sched/scheduler.h"

#define TICK_NS (20 * NS_PER_MS)

/* Long enough to see a client stall, and then to have its memory back. */
#define PATIENCE_NS (3 * NS_PER_S)

enum {
    SHORT_OF_MEMORY = 1,
    SHORT_FOR_LOAD = 2, /* Or for a run that cannot wait. Both evict for themselves. */
    SHORT_OF_QUOTA = 4,
};

struct relief {
    struct server *server;
    atomic_uint shortages; /* Since the last tick. */
    atomic_bool is_awake;
    bool is_evicting;
    struct task wake;
    struct task evicted;
    struct timer timer;
};

static void notice(struct relief *relief, unsigned shortage)
{
    relief->shortages |= shortage;
    if (!atomic_exchange(&relief->is_awake, true))
        loop_post(relief->server->loop, &relief->wake);
}

static void notice_memory(void *relief, bool is_load)
{
    const struct claim *claim = claim_current();
    bool evicts_itself = is_load || (claim && claim->is_committed && claim->make_room);

    notice(relief, evicts_itself ? SHORT_FOR_LOAD : SHORT_OF_MEMORY);
}

static void notice_quota(void *relief)
{
    notice(relief, SHORT_OF_QUOTA);
}

static void evicted(struct task *task)
{
    struct relief *relief = CONTAINER_OF(task, struct relief, evicted);

    /* Those were refused before this memory was back. Whoever still lacks some will say so again. */
    relief->shortages &= ~(unsigned)SHORT_OF_MEMORY;
    relief->is_evicting = false;
}

static void tick(struct timer *timer)
{
    struct relief *relief = CONTAINER_OF(timer, struct relief, timer);
    struct server *server = relief->server;
    unsigned shortages = atomic_exchange(&relief->shortages, 0);

    if ((shortages & SHORT_OF_MEMORY) && !relief->is_evicting)
        relief->is_evicting = registry_evict(&server->registry, &relief->evicted);
    if (shortages && !relief->is_evicting)
        connections_end_stalled(server->connections, shortages & SHORT_FOR_LOAD);
    if (!shortages) {
        relief->is_awake = false;
        if (!relief->shortages || atomic_exchange(&relief->is_awake, true))
            return;
    }
    timer_start(server->loop, timer, clock_now_ns() + TICK_NS);
}

static void wake(struct task *task)
{
    tick(&CONTAINER_OF(task, struct relief, wake)->timer);
}

status *relief_new(struct server *server, struct relief **out_relief)
{
    TRY_ALLOC(*out_relief = malloc(sizeof **out_relief));
    **out_relief =
        (struct relief){ .server = server, .wake.run = wake, .evicted.run = evicted, .timer.fire = tick };
    budget_on_shortage(notice_memory, *out_relief);
    users_on_crowding(server->access.users, notice_quota, *out_relief);
    scheduler_set_patience(server->scheduler, PATIENCE_NS);
    return NULL;
}

static bool has_no_task(void *context)
{
    const struct relief *relief = context;

    return !relief->is_evicting && (!relief->is_awake || timer_is_active(&relief->timer));
}

void relief_free(struct relief *relief)
{
    if (!relief)
        return;
    budget_on_shortage(NULL, NULL);
    if (!has_no_task(relief))
        loop_run_until(relief->server->loop, has_no_task, relief);
    timer_stop(&relief->timer);
    free(relief);
}
