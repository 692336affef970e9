/* Closing a descriptor that a client has passed waits for as long as its file system likes. */
#pragma once

#include <stddef.h>

/* Closes them on other threads, and never blocks. Negative ones are skipped. Any thread. */
void closer_close(const int *fds, size_t count);
