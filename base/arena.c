#include "base/arena.h"

#include "base/arithmetic.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = 16,
    SMALLEST_BLOCK_BYTES = 1024,
    LARGEST_BLOCK_BYTES = 32768,
};

struct arena_block {
    struct arena_block *next;
    size_t used_bytes;
    size_t capacity_bytes;
    _Alignas(ALIGNMENT) char data[];
};

struct arena_cleanup {
    struct arena_cleanup *next;
    void (*release)(void *object);
    void *object;
};

void arena_fini(struct arena *arena)
{
    for (; arena->cleanups; arena->cleanups = arena->cleanups->next)
        arena->cleanups->release(arena->cleanups->object);
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;

        arena->blocks = block->next;
        free(block);
    }
    arena->bytes = 0;
}

static struct arena_block *add_block(struct arena *arena, size_t needed_bytes)
{
    size_t usual_bytes = CLAMP(arena->bytes, SMALLEST_BLOCK_BYTES, LARGEST_BLOCK_BYTES);
    bool dedicated = needed_bytes > usual_bytes / 4 && arena->blocks;
    size_t capacity_bytes = dedicated ? needed_bytes : MAX(needed_bytes, usual_bytes);

    if (arena->limit_bytes && arena->bytes + capacity_bytes > arena->limit_bytes)
        return NULL;
    struct arena_block *block = malloc(sizeof *block + capacity_bytes);
    if (!block)
        return NULL;
    /* A large object goes behind the current block, whose free space stays in use. */
    struct arena_block **position = dedicated ? &arena->blocks->next : &arena->blocks;
    *block = (struct arena_block){ .next = *position, .capacity_bytes = capacity_bytes };
    *position = block;
    arena->bytes += capacity_bytes;
    ASAN_POISON_MEMORY_REGION(block->data, capacity_bytes);
    return block;
}

void *arena_alloc(struct arena *arena, size_t count, size_t item_bytes)
{
    struct arena_block *block = arena->blocks;
    size_t bytes;

    if (!checked_mul(count, item_bytes, &bytes) || bytes > SIZE_MAX / 4)
        return NULL;
    size_t padded_bytes = align_up(MAX(bytes, 1), ALIGNMENT);
    if (!block || block->capacity_bytes - block->used_bytes < padded_bytes)
        block = add_block(arena, padded_bytes);
    if (!block)
        return NULL;

    void *object = block->data + block->used_bytes;
    block->used_bytes += padded_bytes;
    ASAN_UNPOISON_MEMORY_REGION(object, bytes);
    return memset(object, 0, bytes);
}

void *arena_copy(struct arena *arena, const void *data, size_t bytes)
{
    void *copy = arena_alloc(arena, bytes, 1);

    return copy && bytes ? memcpy(copy, data, bytes) : copy;
}

bool arena_defer(struct arena *arena, void (*release)(void *object), void *object)
{
    struct arena_cleanup *cleanup = ARENA_NEW(arena, struct arena_cleanup, 1);

    if (!cleanup) {
        release(object);
        return false;
    }
    *cleanup = (struct arena_cleanup){ .next = arena->cleanups, .release = release, .object = object };
    arena->cleanups = cleanup;
    return true;
}

char *arena_string(struct arena *arena, const char *string, size_t length)
{
    char *copy = arena_alloc(arena, length + 1, 1);

    return copy && length ? memcpy(copy, string, length) : copy;
}
