#include "daemon/host/closer.h"

#include "base/array.h"
#include "daemon/host/interrupter.h"
#include "daemon/host/thread.h"

#include <unistd.h>

enum {
    /* Each descriptor gets a thread, up to this many. The rest wait for one to come free. */
    MAX_THREADS = 256
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int *waiting;
static size_t waiting_count;
static size_t waiting_capacity;
static size_t threads;

/* -1 tells the thread to end. */
static int take_next(void)
{
    pthread_mutex_lock(&lock);
    int fd = waiting_count ? waiting[--waiting_count] : -1;
    threads -= fd < 0;
    pthread_mutex_unlock(&lock);
    return fd;
}

static void close_now(int fd)
{
    interrupter_begin();
    close(fd);
    interrupter_end();
}

static void *closer_main(void *unused)
{
    for (int fd; (fd = take_next()) >= 0;)
        close_now(fd);
    return NULL;
}

static status *hand_over(int fd)
{
    pthread_t thread;

    TRY(ARRAY_RESERVE(waiting, waiting_capacity, waiting_count + 1));
    if (threads < MAX_THREADS && status_consume(thread_start("inferd-close", closer_main, NULL, &thread))) {
        pthread_detach(thread);
        threads++;
    }
    REQUIRE(threads > 0, "there is no thread to close it");
    waiting[waiting_count++] = fd;
    return NULL;
}

void closer_close(const int *fds, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (fds[i] < 0)
            continue;
        pthread_mutex_lock(&lock);
        bool is_taken = status_consume(hand_over(fds[i]));
        pthread_mutex_unlock(&lock);
        if (!is_taken)
            close_now(fds[i]);
    }
}
