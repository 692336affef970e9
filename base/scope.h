/* Clean-up that follows scope, so that an early return cannot leak. */
#pragma once

#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

/* SCOPED(graph_free) struct graph *graph = NULL;  frees a non-null pointer when its scope ends. */
#define SCOPED(release) __attribute__((cleanup(release##_scoped)))

/* SCOPED_FINI(text_fini) struct text text = { 0 };  for objects in the caller's storage. */
#define SCOPED_FINI(fini) __attribute__((cleanup(fini)))

/* Stands beside the declaration of `release`, and makes SCOPED(release) available. */
#define DEFINE_SCOPED(type, release)                                                            \
    static inline void release##_scoped(type *pointer) /* NOLINT(bugprone-macro-parentheses) */ \
    {                                                                                           \
        if (*pointer)                                                                           \
            release(*pointer);                                                                  \
    }

/* Moves a pointer out of a scoped variable, which is left null. */
#define TAKE(pointer)                           \
    ({                                          \
        __typeof__(pointer) taken_ = (pointer); \
        (pointer) = NULL;                       \
        taken_;                                 \
    })

#define TAKE_FD(fd)        \
    ({                     \
        int taken_ = (fd); \
        (fd) = -1;         \
        taken_;            \
    })

static inline void free_scoped(void *pointer)
{
    free(*(void **)pointer);
}

static inline void close_scoped(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}
