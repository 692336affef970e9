/* Closing a descriptor that a client has passed waits for as long as its file system likes. Any thread. */
#pragma once

#include "base/status.h"

/* Starts the one thread that stays for the life of the process. More come and go while it is busy. */
status *closer_start(void);

/* Closes them on those threads, and never blocks. Negative ones are skipped. */
void closer_close(const int *fds, size_t count);

bool closer_is_idle(void);
