#include "client/inferctl/interrupt.h"

#include <signal.h>
#include <stddef.h>

static volatile sig_atomic_t was_caught;

static void note(int signal)
{
    was_caught = true;
}

void interrupt_catch(void)
{
    struct sigaction action = { .sa_handler = note, .sa_flags = SA_RESETHAND };

    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

bool interrupt_was_caught(void)
{
    return was_caught;
}
