#include "daemon/host/thread.h"

#include "base/arithmetic.h"

#include <signal.h>

#define STACK_BYTES (8 * MIB)

struct start {
    const char *name;
    void *(*main)(void *argument);
    void *argument;
};

/* It names itself first, so that the threads of an OpenMP team inherit the name. */
static void *begin(void *allocated)
{
    struct start start = *(struct start *)allocated;

    free(allocated);
    pthread_setname_np(pthread_self(), start.name);
    return start.main(start.argument);
}

status *thread_start(const char *name, void *(*main)(void *argument), void *argument, pthread_t *out_thread)
{
    struct start *start = malloc(sizeof *start);
    pthread_attr_t attributes;
    sigset_t blocked;
    sigset_t previous;

    TRY_ALLOC(start);
    *start = (struct start){ name, main, argument };
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGHUP);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGTERM);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    int error = pthread_create(out_thread, &attributes, begin, start);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    if (!error)
        return NULL;
    free(start);
    return status_from_errno(error, "cannot start the thread \"%s\"", name);
}
