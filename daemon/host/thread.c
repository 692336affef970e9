#include "daemon/host/thread.h"

#include "base/arithmetic.h"

#include <signal.h>

#define STACK_BYTES (8 * MIB)

status *thread_start(const char *name, void *(*main)(void *argument), void *argument, pthread_t *out_thread)
{
    pthread_attr_t attributes;
    sigset_t blocked;
    sigset_t previous;

    sigemptyset(&blocked);
    sigaddset(&blocked, SIGHUP);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGTERM);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    int error = pthread_create(out_thread, &attributes, main, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    if (error)
        return status_from_errno(error, "cannot start the thread \"%s\"", name);
    pthread_setname_np(*out_thread, name);
    return NULL;
}
