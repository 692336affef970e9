#include "mem/budget.h"

#include "base/text.h"

#include <pthread.h>
#include <stdatomic.h>

static atomic_size_t limit = SIZE_MAX / 2;
static atomic_size_t used;
static atomic_size_t peak;
static atomic_size_t used_by[MEMORY_USE_COUNT];

static pthread_mutex_t reclaimers_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list reclaimers = LIST_INITIALIZER(reclaimers);

const char *memory_use_name(enum memory_use use)
{
    static const char *const names[MEMORY_USE_COUNT] = {
        "model", "weights", "code", "plans", "workspace", "tensors", "shared", "messages", "pooled",
    };

    return names[use];
}

void budget_add_reclaimer(struct reclaimer *reclaimer)
{
    pthread_mutex_lock(&reclaimers_lock);
    list_append(&reclaimers, &reclaimer->link);
    pthread_mutex_unlock(&reclaimers_lock);
}

void budget_remove_reclaimer(struct reclaimer *reclaimer)
{
    pthread_mutex_lock(&reclaimers_lock);
    list_remove(&reclaimer->link);
    pthread_mutex_unlock(&reclaimers_lock);
}

void budget_set_limit(size_t limit_bytes)
{
    limit = MIN(limit_bytes, SIZE_MAX / 2);
}

/* Charges and returns 0, or returns how many bytes are missing. */
static size_t try_charge(size_t bytes)
{
    size_t limit_bytes = limit;
    size_t before = used;

    do {
        if (before + bytes > limit_bytes)
            return before + bytes - limit_bytes;
    } while (!atomic_compare_exchange_weak(&used, &before, before + bytes));

    size_t highest = peak;
    while (before + bytes > highest && !atomic_compare_exchange_weak(&peak, &highest, before + bytes))
        continue;
    return 0;
}

static bool reclaim_and_charge(size_t bytes, size_t missing_bytes)
{
    pthread_mutex_lock(&reclaimers_lock);
    /* Twice, because what one reclaimer lets go can fall to an earlier one, such as the pool. */
    for (int round = 0; round < 2; round++) {
        LIST_FOR_EACH(struct reclaimer, reclaimer, &reclaimers, link) {
            if (!missing_bytes)
                break;
            reclaimer->reclaim(reclaimer, missing_bytes);
            missing_bytes = try_charge(bytes);
        }
    }
    pthread_mutex_unlock(&reclaimers_lock);
    return missing_bytes == 0;
}

static status *refusal(enum memory_use use, size_t bytes)
{
    struct budget_stats now = budget_stats();
    size_t lasting_bytes = now.bytes[MEMORY_MODEL] + now.bytes[MEMORY_WEIGHTS];
    bool could_fit = bytes <= now.limit_bytes && lasting_bytes <= now.limit_bytes - bytes;

    return status_new(
        could_fit ? STATUS_OVERLOADED : STATUS_TOO_LARGE,
        "needs %s more memory (%s), but %s of the memory limit of %s is in use; see --memory-limit",
        bytes_text(bytes).text, memory_use_name(use), bytes_text(now.used_bytes).text,
        bytes_text(now.limit_bytes).text);
}

status *budget_charge(enum memory_use use, size_t bytes)
{
    if (bytes > limit)
        return refusal(use, bytes);
    size_t missing_bytes = try_charge(bytes);
    if (missing_bytes && !reclaim_and_charge(bytes, missing_bytes))
        return refusal(use, bytes);
    used_by[use] += bytes;
    return NULL;
}

void budget_release(enum memory_use use, size_t bytes)
{
    used_by[use] -= bytes;
    used -= bytes;
}

void budget_transfer(enum memory_use from, enum memory_use to, size_t bytes)
{
    used_by[from] -= bytes;
    used_by[to] += bytes;
}

struct budget_stats budget_stats(void)
{
    struct budget_stats stats = { .limit_bytes = limit, .used_bytes = used, .peak_bytes = peak };

    for (int use = 0; use < MEMORY_USE_COUNT; use++)
        stats.bytes[use] = used_by[use];
    return stats;
}
