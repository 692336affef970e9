#include "daemon/host/closer.h"

#include "daemon/host/interrupter.h"
#include "daemon/host/thread.h"

#include <unistd.h>

enum {
    /* Each descriptor gets a thread, up to this many. The rest wait for one to come free. */
    MAX_THREADS = 256,
    MAX_WAITING = 1 << 16,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static int waiting[MAX_WAITING];
static size_t waiting_count;
static size_t unclosed_count; /* Those, and the ones that a thread is closing. */
static size_t thread_count;

static void close_now(int fd)
{
    interrupter_begin();
    close(fd);
    interrupter_end();
}

static void *closer_main(void *stays)
{
    pthread_mutex_lock(&lock);
    while (stays || waiting_count > 0) {
        if (waiting_count == 0) {
            pthread_cond_wait(&has_work, &lock);
            continue;
        }

        int fd = waiting[--waiting_count];
        pthread_mutex_unlock(&lock);
        close_now(fd);
        pthread_mutex_lock(&lock);
        unclosed_count--;
    }
    thread_count--;
    pthread_mutex_unlock(&lock);
    return NULL;
}

static status *add_thread(void)
{
    pthread_t thread;

    TRY(thread_start("inferd-close", closer_main, thread_count == 0 ? &thread_count : NULL, &thread));
    pthread_detach(thread);
    thread_count++;
    return NULL;
}

status *closer_start(void)
{
    pthread_mutex_lock(&lock);
    status *failure = thread_count == 0 ? add_thread() : NULL;
    pthread_mutex_unlock(&lock);
    return failure;
}

static bool hand_over(int fd)
{
    pthread_mutex_lock(&lock);
    if (unclosed_count >= thread_count && thread_count < MAX_THREADS)
        status_free(add_thread());

    bool is_taken = thread_count > 0 && waiting_count < MAX_WAITING;
    if (is_taken) {
        waiting[waiting_count++] = fd;
        unclosed_count++;
        pthread_cond_signal(&has_work);
    }
    pthread_mutex_unlock(&lock);
    return is_taken;
}

void closer_close(const int *fds, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fds[i] >= 0 && !hand_over(fds[i]))
            close_now(fds[i]);
}

bool closer_is_idle(void)
{
    pthread_mutex_lock(&lock);
    bool is_idle = unclosed_count == 0 && thread_count <= 1;
    pthread_mutex_unlock(&lock);
    return is_idle;
}
