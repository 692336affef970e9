#include "engine/plan/plan_cache.h"

#include "base/log.h"
#include "base/table.h"

#include <pthread.h>

enum {
    /* Small plans would otherwise pile up for thousands of shapes before their bytes reached the limit. */
    MAX_PLANS = 1024
};

struct plan_cache {
    pthread_mutex_t lock;
    struct table plans;
    struct list recency; /* Most recently used first. */
    size_t limit_bytes;
    struct cache_stats stats;
    struct reclaimer reclaimer;
};

static bool plan_matches(const void *plan, const void *key)
{
    return plan_key_equal(&((const struct plan *)plan)->key, key);
}

static void drop(struct plan_cache *cache, struct plan *plan)
{
    table_remove(&cache->plans, plan->hash, plan);
    list_remove(&plan->recency_link);
    list_remove(&plan->program_link);
    cache->stats.entries--;
    cache->stats.bytes -= plan->bytes;
    budget_release(MEMORY_PLANS, plan->bytes);
    plan_unref(plan);
}

/* It also makes room for one more entry. */
static void evict_down_to(struct plan_cache *cache, size_t bytes)
{
    while (cache->stats.bytes > bytes || cache->stats.entries >= MAX_PLANS) {
        drop(cache, LIST_LAST(&cache->recency, struct plan, recency_link));
        cache->stats.evictions++;
    }
}

static void reclaim(struct reclaimer *reclaimer, size_t wanted_bytes)
{
    struct plan_cache *cache = CONTAINER_OF(reclaimer, struct plan_cache, reclaimer);

    pthread_mutex_lock(&cache->lock);
    evict_down_to(cache, cache->stats.bytes - MIN(wanted_bytes, cache->stats.bytes));
    pthread_mutex_unlock(&cache->lock);
}

status *plan_cache_new(size_t limit_bytes, struct plan_cache **out_cache)
{
    struct plan_cache *cache = malloc(sizeof *cache);

    TRY_ALLOC(cache);
    *cache = (struct plan_cache){ PTHREAD_MUTEX_INITIALIZER, .limit_bytes = limit_bytes,
                                  .reclaimer = { reclaim } };
    list_init(&cache->recency);
    budget_add_reclaimer(&cache->reclaimer);
    *out_cache = cache;
    return NULL;
}

void plan_cache_free(struct plan_cache *cache)
{
    if (!cache)
        return;
    budget_remove_reclaimer(&cache->reclaimer);
    table_fini(&cache->plans);
    free(cache);
}

struct cache_stats plan_cache_stats(struct plan_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    struct cache_stats stats = cache->stats;
    pthread_mutex_unlock(&cache->lock);
    return stats;
}

struct plan *plan_cache_acquire_cached(struct plan_cache *cache, const struct plan_key *key)
{
    uint64_t hash = plan_key_hash(key);

    pthread_mutex_lock(&cache->lock);
    struct plan *plan = table_find(&cache->plans, hash, plan_matches, key);
    if (plan) {
        plan->references++;
        list_remove(&plan->recency_link);
        list_prepend(&cache->recency, &plan->recency_link);
        cache->stats.hits++;
    }
    pthread_mutex_unlock(&cache->lock);
    return plan;
}

/* A plan that does not get in, because its twin did or memory is short, still serves its own run. */
static void offer(struct plan_cache *cache, struct plan *plan)
{
    bool charged =
        plan->bytes <= cache->limit_bytes && status_consume(budget_charge(MEMORY_PLANS, plan->bytes));

    plan->hash = plan_key_hash(&plan->key);
    pthread_mutex_lock(&cache->lock);
    cache->stats.misses++;
    if (charged && !table_find(&cache->plans, plan->hash, plan_matches, &plan->key) &&
        status_consume(table_insert(&cache->plans, plan->hash, plan))) {
        evict_down_to(cache, cache->limit_bytes - plan->bytes);
        plan->references++;
        list_prepend(&cache->recency, &plan->recency_link);
        list_append(&plan->key.program->plans, &plan->program_link);
        cache->stats.entries++;
        cache->stats.bytes += plan->bytes;
    } else if (charged) {
        budget_release(MEMORY_PLANS, plan->bytes);
    }
    pthread_mutex_unlock(&cache->lock);
}

status *plan_cache_acquire(struct plan_cache *cache, struct plan_key *key, struct plan **out_plan)
{
    *out_plan = plan_cache_acquire_cached(cache, key);
    if (*out_plan)
        return NULL;
    TRY(plan_build_take(key, out_plan));
    log_debug("allocated %zu bytes for a plan of %zu steps", (*out_plan)->bytes, (*out_plan)->step_count);
    offer(cache, *out_plan);
    return NULL;
}

void plan_cache_forget(struct plan_cache *cache, struct program *program)
{
    pthread_mutex_lock(&cache->lock);
    LIST_FOR_EACH_SAFE(struct plan, plan, &program->plans, program_link)
        drop(cache, plan);
    pthread_mutex_unlock(&cache->lock);
}
