#pragma once

#include "base/status.h"

#include <pthread.h>

/* Starts a thread with a constant name of up to 15 bytes, a stack of 8 MiB whatever the process's own limit
 * is, and the asynchronous signals blocked. */
status *thread_start(const char *name, void *(*main)(void *argument), void *argument, pthread_t *out_thread);
