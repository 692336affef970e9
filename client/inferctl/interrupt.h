/* Lets a long command end tidily on SIGINT or SIGTERM. A second signal ends the process. */
#pragma once

#include <stdbool.h>

/* From now on the signal makes a wait fail with EINTR. */
void interrupt_catch(void);
bool interrupt_was_caught(void);
