/* Counted objects, found by the bytes that define them and made once: of two threads that miss together, one
 * makes the object and the other waits. Its owner decides when an entry goes. Any thread. */
#pragma once

#include "base/list.h"
#include "base/table.h"
#include "engine/cache/stats.h"

#include <pthread.h>
#include <stdatomic.h>

struct keyed_cache {
    pthread_mutex_t lock;
    pthread_cond_t settled; /* An object has been made, or has failed to be. */
    struct table entries;
    struct list by_age; /* The entries that have their object, the one used longest ago first. */
    struct cache_stats stats;
};

struct cached {
    atomic_size_t *references; /* The count within the object. At zero it is dying, and is found no more. */
    size_t bytes;
};

struct cache_entry {
    struct list link;
    struct cached object; /* Zeroed while it is being made. */
    uint64_t hash;
    size_t key_bytes;
    char key[];
};

void keyed_cache_init(struct keyed_cache *cache);
void keyed_cache_fini(struct keyed_cache *cache);
struct cache_stats keyed_cache_stats(struct keyed_cache *cache);

/* Makes the object of `entry`, with a reference for the caller. Called without the lock. */
typedef status *cache_make(void *context, struct cache_entry *entry, struct cached *out_object);

/* Gives the object for `key` by its count, with a new reference. A hit allocates nothing. */
status *keyed_cache_acquire(struct keyed_cache *cache, const void *key, size_t key_bytes, cache_make *make,
                            void *context, atomic_size_t **out_references);

/* With the lock held. The entry becomes the caller's to free(). */
void keyed_cache_remove(struct keyed_cache *cache, struct cache_entry *entry);

/* As keyed_cache_acquire(), but a miss makes nothing and gives NULL. */
atomic_size_t *keyed_cache_acquire_existing(struct keyed_cache *cache, const void *key, size_t key_bytes);
