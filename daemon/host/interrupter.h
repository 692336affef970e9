/* Closing a descriptor that a client has passed can wait in the kernel for as long as the client likes: a
 * socket with SO_LINGER does. A signal ends such a wait, so between these two calls the thread gets a stream
 * of them. Its other calls are restarted, except those that sleep with a time limit. Any thread. */
#pragma once

/* Harmless if the thread has begun already. */
void interrupter_begin(void);

/* Harmless, and free, if it has not. */
void interrupter_end(void);
