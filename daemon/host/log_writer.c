#include "daemon/host/log_writer.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/log.h"
#include "daemon/host/thread.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>

#define QUEUE_BYTES (256 * KIB)

/* The writer empties one buffer while the other fills. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    pthread_t thread;
    bool is_journal;
    bool is_stopping;
    size_t dropped;
    size_t filled_bytes;
    int filling;
} writer = { .lock = PTHREAD_MUTEX_INITIALIZER, .has_work = PTHREAD_COND_INITIALIZER };

static char buffers[2][QUEUE_BYTES];

/* The variable can be inherited by a process whose stderr goes elsewhere. */
static bool stderr_is_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat file;
    char actual[48];

    if (!stream || fstat(STDERR_FILENO, &file) != 0)
        return false;
    snprintf(actual, sizeof actual, "%ju:%ju", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino);
    return strcmp(stream, actual) == 0;
}

/* Called with the lock. The journal keeps the time itself, and reads the priority from the prefix. */
static bool append(enum log_level level, const char *message)
{
    static const int priorities[] = { LOG_ERR, LOG_WARNING, LOG_INFO, LOG_DEBUG };
    char *end = buffers[writer.filling] + writer.filled_bytes;
    size_t room = QUEUE_BYTES - writer.filled_bytes;
    int bytes;

    if (writer.is_journal) {
        bytes = snprintf(end, room, "<%d>%s\n", priorities[level], message);
    } else {
        struct timespec now;
        struct tm utc;
        char seconds[32];

        clock_gettime(CLOCK_REALTIME, &now);
        strftime(seconds, sizeof seconds, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &utc));
        bytes = snprintf(end, room, "%s.%03dZ %s: %s\n", seconds, (int)(now.tv_nsec / NS_PER_MS),
                         log_level_name(level), message);
    }
    if ((size_t)bytes >= room)
        return false;
    writer.filled_bytes += (size_t)bytes;
    return true;
}

static void enqueue(enum log_level level, const char *message)
{
    pthread_mutex_lock(&writer.lock);
    writer.dropped += writer.dropped || !append(level, message);
    pthread_mutex_unlock(&writer.lock);
    pthread_cond_signal(&writer.has_work);
}

/* Lines are lost if the reader has gone. */
static void write_all(const char *data, size_t bytes)
{
    while (bytes > 0) {
        ssize_t written = write(STDERR_FILENO, data, bytes);

        if (written > 0) {
            data += written;
            bytes -= (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){ STDERR_FILENO, POLLOUT }, 1, -1);
        } else if (errno != EINTR) {
            return;
        }
    }
}

static void *writer_main(void *unused)
{
    pthread_mutex_lock(&writer.lock);
    while (writer.filled_bytes || !writer.is_stopping) {
        const char *data = buffers[writer.filling];
        size_t bytes = writer.filled_bytes;

        if (bytes == 0) {
            pthread_cond_wait(&writer.has_work, &writer.lock);
            continue;
        }
        writer.filling ^= 1;
        writer.filled_bytes = 0;
        if (writer.dropped) {
            char note[96];

            snprintf(note, sizeof note, "dropped %zu lines of this log, because its reader was too slow",
                     writer.dropped);
            append(LOG_LEVEL_WARNING, note);
            writer.dropped = 0;
        }
        pthread_mutex_unlock(&writer.lock);
        write_all(data, bytes);
        pthread_mutex_lock(&writer.lock);
    }
    pthread_mutex_unlock(&writer.lock);
    return NULL;
}

status *log_writer_start(void)
{
    writer.is_journal = stderr_is_journal();
    TRY(thread_start("inferd-log", writer_main, NULL, &writer.thread));
    log_set_sink(enqueue);
    return NULL;
}

void log_writer_stop(void)
{
    struct timespec deadline;

    pthread_mutex_lock(&writer.lock);
    writer.is_stopping = true;
    pthread_mutex_unlock(&writer.lock);
    pthread_cond_signal(&writer.has_work);
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    pthread_timedjoin_np(writer.thread, NULL, &deadline);
}
