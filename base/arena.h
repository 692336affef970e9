/* Many small objects with one lifetime. Zeroed storage is an empty arena. No locking. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct arena {
    struct arena_block *blocks;
    struct arena_cleanup *cleanups;
    size_t bytes;       /* Taken from the heap so far. */
    size_t limit_bytes; /* Allocations fail beyond this; 0 for no limit. */
};

void arena_fini(struct arena *arena);

/* Zeroed and aligned to 16 bytes. NULL only on failure, even for a count of 0. */
void *arena_alloc(struct arena *arena, size_t count, size_t item_bytes);
void *arena_copy(struct arena *arena, const void *data, size_t bytes);

/* Has arena_fini() call `release`. On failure it calls it now, and returns false. */
bool arena_defer(struct arena *arena, void (*release)(void *object), void *object);

/* A terminated copy of `length` bytes. */
char *arena_string(struct arena *arena, const char *string, size_t length);

#define ARENA_NEW(arena, type, count) ((type *)arena_alloc(arena, count, sizeof(type)))
