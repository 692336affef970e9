/* Closing a descriptor that a client has passed can wait in the kernel for as long as the client likes: a
 * socket with SO_LINGER does. A signal ends such a wait, so an impatient thread gets a stream of them. Its
 * other calls are restarted, except those that sleep with a time limit. Any thread. */
#pragma once

/* Harmless if the thread is impatient already. */
void impatience_begin(void);

/* Harmless, and free, if it is not. */
void impatience_end(void);
