#include "daemon/models/eviction.h"

#include "base/clock.h"

#include <semaphore.h>

#define PATIENCE_NS (3 * NS_PER_S)
#define ON_DEMAND_PATIENCE_NS (10 * NS_PER_S)
#define LOOK_EVERY_NS (5 * NS_PER_MS)

enum {
    /* No more of the limit is kept for a model that loads on demand, so that a user can still fill most of
     * it. */
    KEPT_PART = 3
};

/* When the turn to wait is free again. It runs out by itself, since its holder can block on a file. */
static _Atomic int64_t turn_ends_ns;

/* With a broken file in its place, the copy in memory is the only good one. */
static bool is_evictable(const struct model_entry *entry)
{
    return entry->demand && entry->served && !entry->failure;
}

/* One that has been loaded for a request is not idle before that request has it. */
static bool is_idle(const struct model_entry *entry)
{
    return entry->served->references == 1 && !entry->waiters && !entry->loads;
}

bool registry_evict(struct registry *registry, struct task *done)
{
    struct model_entry *stalest = NULL;

    LIST_FOR_EACH(struct model_entry, entry, &registry->entries, link)
        if (is_evictable(entry) && is_idle(entry) &&
            (!stalest || entry->last_used_ns < stalest->last_used_ns))
            stalest = entry;
    if (!stalest)
        return false;
    log_info("unloaded model \"%s\", which was idle, to make room", stalest->name);
    model_entry_unload(stalest, done);
    return true;
}

void model_entry_review_evictable(struct model_entry *entry)
{
    if (entry->served)
        served_model_set_evictable(entry->served, is_evictable(entry));
}

/* A load needs room for a layer besides. */
static size_t room_to_load_bytes(const struct model_entry *entry)
{
    size_t bytes = entry->footprint_bytes ?: entry->file_bytes;

    return bytes + bytes / 8;
}

status *model_entry_check_room(const struct model_entry *entry, const struct served_model *served)
{
    size_t limit_bytes = budget_stats().limit_bytes;
    size_t replaced_bytes = entry->served ? entry->served->footprint_bytes : 0;
    const struct model_entry *largest = NULL;

    LIST_FOR_EACH(const struct model_entry, other, &entry->registry->entries, link)
        if (other->demand && room_to_load_bytes(other) <= limit_bytes / KEPT_PART &&
            (!largest || room_to_load_bytes(other) > room_to_load_bytes(largest)))
            largest = other;
    if (!largest)
        return NULL;

    /* If the room was not there before, a refusal would not bring it back. */
    size_t needed_bytes = budget_lasting_bytes() + room_to_load_bytes(largest) + budget_reserve_bytes();
    if (needed_bytes <= limit_bytes + replaced_bytes || needed_bytes > limit_bytes + served->footprint_bytes)
        return NULL;
    return TOO_LARGE(
        "it would take the %s of the memory limit of %s that is kept for models which load on demand, "
        "such as \"%s\"; see --memory-limit",
        bytes_text(room_to_load_bytes(largest)).text, bytes_text(limit_bytes).text, largest->name);
}

struct errand {
    struct registry *registry;
    bool has_evicted;
    struct task task;
    sem_t answered;
};

static void answer(struct task *task)
{
    sem_post(&CONTAINER_OF(task, struct errand, task)->answered);
}

static void evict_on_loop(struct task *task)
{
    struct errand *errand = CONTAINER_OF(task, struct errand, task);

    task->run = answer;
    errand->has_evicted = registry_evict(errand->registry, task);
    if (!errand->has_evicted)
        answer(task);
}

bool registry_evict_and_wait(struct registry *registry)
{
    struct errand errand = { registry, .task.run = evict_on_loop };

    sem_init(&errand.answered, 0, 0);
    loop_post(registry->loop, &errand.task);
    while (sem_wait(&errand.answered) != 0)
        continue;
    sem_destroy(&errand.answered);
    return errand.has_evicted;
}

static bool take_turn(struct load_claim *claim)
{
    int64_t now_ns = clock_now_ns();
    int64_t ends_ns = turn_ends_ns;

    if (ends_ns > now_ns ||
        !atomic_compare_exchange_strong(&turn_ends_ns, &ends_ns, now_ns + claim->patience_ns))
        return false;
    claim->turn_ends_ns = now_ns + claim->patience_ns;
    return true;
}

static void pause_briefly(void)
{
    nanosleep(&(struct timespec){ .tv_nsec = LOOK_EVERY_NS }, NULL);
}

static bool make_room(struct claim *base)
{
    struct load_claim *claim = CONTAINER_OF(base, struct load_claim, claim);

    if (registry_evict_and_wait(claim->registry))
        return true;
    claim->lacked_turn = !claim->turn_ends_ns && !take_turn(claim);
    if (clock_now_ns() >= claim->turn_ends_ns)
        return false;
    pause_briefly();
    return true;
}

void load_claim_init(struct load_claim *claim, struct registry *registry, struct account *account,
                     bool is_on_demand)
{
    *claim = (struct load_claim){
        .claim = { .account = account, .is_load = true, .make_room = make_room },
        .registry = registry,
        .patience_ns = is_on_demand ? ON_DEMAND_PATIENCE_NS : PATIENCE_NS,
    };
}

void load_claim_fini(struct load_claim *claim)
{
    claim_fini(&claim->claim);
    if (claim->turn_ends_ns)
        atomic_compare_exchange_strong(&turn_ends_ns, &claim->turn_ends_ns, 0);
}

bool load_claim_await_turn(struct load_claim *claim)
{
    if (!claim->lacked_turn)
        return false;
    while (!take_turn(claim))
        pause_briefly();
    return true;
}
