/* A scoped leak checker. It sees every allocation of the process, oneDNN's and libuv's too, by standing in
 * for the allocator and for mmap(). So only one file of a program includes this. */
#pragma once

#include "base/arithmetic.h"

#include <dirent.h>
#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* What is alive: in all, or more than when a scope began. */
struct leaks {
    int64_t bytes;
    int64_t objects;
    int64_t mapped_bytes;
    int64_t descriptors;
};

static _Atomic int64_t alive_bytes;
static _Atomic int64_t alive_objects;
static _Atomic int64_t alive_mapped_bytes;

static void count_block(int sign, size_t bytes)
{
    alive_bytes += sign * (int64_t)bytes;
    alive_objects += sign;
}

/* NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name) */
#ifdef __SANITIZE_ADDRESS__

size_t __sanitizer_get_allocated_size(const volatile void *block);
int __sanitizer_get_ownership(const volatile void *block);

void __sanitizer_malloc_hook(const volatile void *block, size_t bytes)
{
    count_block(1, bytes);
}

void __sanitizer_free_hook(const volatile void *block)
{
    if (__sanitizer_get_ownership(block))
        count_block(-1, __sanitizer_get_allocated_size(block));
}

#else

void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t bytes);
void *__libc_realloc(void *block, size_t bytes);
void *__libc_memalign(size_t alignment, size_t bytes);
void __libc_free(void *block);

static void *counted(void *block)
{
    if (block)
        count_block(1, malloc_usable_size(block));
    return block;
}

void *malloc(size_t bytes)
{
    return counted(__libc_malloc(bytes));
}

void *calloc(size_t count, size_t bytes)
{
    return counted(__libc_calloc(count, bytes));
}

void *realloc(void *block, size_t bytes)
{
    size_t old_bytes = malloc_usable_size(block);
    void *moved = __libc_realloc(block, bytes);

    if (block && (moved || bytes == 0))
        count_block(-1, old_bytes);
    return counted(moved);
}

void *aligned_alloc(size_t alignment, size_t bytes)
{
    return counted(__libc_memalign(alignment, bytes));
}

void *memalign(size_t alignment, size_t bytes)
{
    return counted(__libc_memalign(alignment, bytes));
}

int posix_memalign(void **out_block, size_t alignment, size_t bytes)
{
    *out_block = counted(__libc_memalign(alignment, bytes));
    return *out_block ? 0 : ENOMEM;
}

void free(void *block)
{
    if (block)
        count_block(-1, malloc_usable_size(block));
    __libc_free(block);
}

#endif

/* libc's own mappings, for its heap and for stacks, do not come through here. */
void *mmap(void *address, size_t bytes, int protection, int flags, int fd, off_t offset)
{
    void *mapping = (void *)syscall(SYS_mmap, address, bytes, protection, flags, fd, offset); /* NOLINT */

    if (mapping != MAP_FAILED && !(flags & MAP_FIXED))
        alive_mapped_bytes += (int64_t)align_up(bytes, (size_t)getpagesize());
    return mapping;
}

int munmap(void *address, size_t bytes)
{
    int result = (int)syscall(SYS_munmap, address, bytes);

    if (result == 0)
        alive_mapped_bytes -= (int64_t)align_up(bytes, (size_t)getpagesize());
    return result;
}
/* NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name) */

static int64_t count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int64_t count = 0;

    if (!folder)
        abort();
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* A scope is the counts at its beginning, so scopes nest. */
static struct leaks leak_scope_begin(void)
{
    int64_t descriptors = count_descriptors();

    return (struct leaks){ alive_bytes, alive_objects, alive_mapped_bytes, descriptors };
}

static struct leaks leaks_since(const struct leaks *scope)
{
    struct leaks now = leak_scope_begin();

    return (struct leaks){ now.bytes - scope->bytes, now.objects - scope->objects,
                           now.mapped_bytes - scope->mapped_bytes, now.descriptors - scope->descriptors };
}

static bool leak_scope_is_clean(const struct leaks *scope)
{
    struct leaks leaks = leaks_since(scope);

    return !leaks.bytes && !leaks.objects && !leaks.mapped_bytes && !leaks.descriptors;
}
