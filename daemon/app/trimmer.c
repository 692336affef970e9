#include "daemon/app/trimmer.h"

#include "base/clock.h"
#include "daemon/loop/offload.h"
#include "mem/shared.h"

#define QUIET_NS (5 * NS_PER_S)

/* Less is not worth the page faults that the next request would take. */
#define WORTH_TRIMMING_BYTES (64 * MIB)

struct trimmer {
    struct server *server;
    bool was_busy; /* Since the timer was set. */
    bool is_trimming;
    struct timer timer;
    struct work_item work;
};

static void trim(struct work_item *work)
{
    shared_trim();
    engine_trim(CONTAINER_OF(work, struct trimmer, work)->server->engine);
}

static void wait_for_quiet(struct trimmer *trimmer)
{
    trimmer->was_busy = false;
    if (budget_stats().bytes[MEMORY_POOLED] >= WORTH_TRIMMING_BYTES)
        timer_start(trimmer->server->loop, &trimmer->timer, clock_now_ns() + QUIET_NS);
}

static void trimmed(struct work_item *work)
{
    struct trimmer *trimmer = CONTAINER_OF(work, struct trimmer, work);

    trimmer->is_trimming = false;
    wait_for_quiet(trimmer);
}

static void look(struct timer *timer)
{
    struct trimmer *trimmer = CONTAINER_OF(timer, struct trimmer, timer);

    if (trimmer->was_busy) {
        wait_for_quiet(trimmer);
        return;
    }
    trimmer->is_trimming = true;
    offload_submit(trimmer->server->offload, OFFLOAD_QUICK, &trimmer->work);
}

static void note_run(void *context)
{
    struct trimmer *trimmer = context;

    trimmer->was_busy = true;
    if (!trimmer->is_trimming && !timer_is_active(&trimmer->timer))
        wait_for_quiet(trimmer);
}

status *trimmer_new(struct server *server, struct trimmer **out_trimmer)
{
    TRY_ALLOC(*out_trimmer = malloc(sizeof **out_trimmer));
    **out_trimmer =
        (struct trimmer){ .server = server, .timer.fire = look, .work = { .run = trim, .done = trimmed } };
    server->calls.on_run_freed = note_run;
    server->calls.context = *out_trimmer;
    return NULL;
}

void trimmer_free(struct trimmer *trimmer)
{
    if (trimmer)
        timer_stop(&trimmer->timer);
    free(trimmer);
}
