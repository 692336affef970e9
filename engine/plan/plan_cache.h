/* The plans of all models, bounded in bytes; the least recently used go first. Any thread. */
#pragma once

#include "engine/cache/stats.h"
#include "engine/plan/plan.h"

status *plan_cache_new(size_t limit_bytes, struct plan_cache **out_cache);
void plan_cache_free(struct plan_cache *cache);
struct cache_stats plan_cache_stats(struct plan_cache *cache);

/* Finds the plan for this key, or builds it and takes the key. Workers only. The plan outlives eviction
 * until plan_unref(). */
status *plan_cache_acquire(struct plan_cache *cache, struct plan_key *key, struct plan **out_plan);

/* The same without building: NULL on a miss, which is not counted. */
struct plan *plan_cache_acquire_cached(struct plan_cache *cache, const struct plan_key *key);

void plan_cache_forget(struct plan_cache *cache, struct program *program);
