#include "daemon/host/interrupter.h"

#include "base/clock.h"

#include <signal.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

#define INTERVAL_NS (200 * NS_PER_US)

static _Thread_local timer_t timer;
static _Thread_local bool is_interrupted;

static void do_nothing(int signal_number)
{
}

void interrupter_begin(void)
{
    if (is_interrupted)
        return;

    struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGURG };

    /* Older C libraries have no other name for this member, and no gettid(). */
    event._sigev_un._tid = (pid_t)syscall(SYS_gettid);
    sigaction(SIGURG, &(struct sigaction){ .sa_handler = do_nothing, .sa_flags = SA_RESTART }, NULL);
    is_interrupted = timer_create(CLOCK_MONOTONIC, &event, &timer) == 0;
    if (is_interrupted)
        timer_settime(timer, 0, &(struct itimerspec){ { 0, INTERVAL_NS }, { 0, INTERVAL_NS } }, NULL);
}

void interrupter_end(void)
{
    if (is_interrupted)
        timer_delete(timer);
    is_interrupted = false;
}
