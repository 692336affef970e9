#include "daemon/host/line_writer.h"

#include "base/clock.h"
#include "daemon/host/thread.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>

enum {
    REDIRECT_CHECK_MS = 100 /* How soon a stalled pipe is given up for a new descriptor. */
};

/* The thread empties one half of `queue` while the other fills. */
struct line_writer {
    struct line_writer_options options;
    pthread_t thread;
    atomic_int next_fd;
    _Atomic uint64_t lost;

    pthread_mutex_t lock;
    pthread_cond_t has_work;
    bool is_stopping;
    size_t filled_bytes;
    size_t filling;

    /* The thread's. */
    int fd;
    bool is_failing;
    bool is_mid_line;
    uint64_t reported;

    char queue[];
};

static void release_fd(int fd)
{
    if (fd > STDERR_FILENO)
        close(fd);
}

/* Returns how much was written. If that is not all, errno says why. */
static size_t write_all(struct line_writer *writer, const char *data, size_t bytes)
{
    size_t done = 0;

    while (done < bytes) {
        ssize_t written = write(writer->fd, data + done, bytes - done);

        if (written > 0)
            done += (size_t)written;
        else if (errno == EAGAIN && writer->next_fd < 0)
            poll(&(struct pollfd){ writer->fd, POLLOUT }, 1, REDIRECT_CHECK_MS);
        else if (errno != EINTR)
            break;
    }
    if (done > 0)
        writer->is_mid_line = data[done - 1] != '\n';
    return done;
}

static void write_lines(struct line_writer *writer, const char *data, size_t bytes)
{
    /* A line that a full disk cut short must not spoil the next one. */
    size_t done = !writer->is_mid_line || write_all(writer, "\n", 1) ? write_all(writer, data, bytes) : 0;
    int error = errno;

    for (size_t i = done; i < bytes; i++)
        if (data[i] == '\n')
            writer->lost++;

    uint64_t lost = writer->lost;

    if (done < bytes && !writer->is_failing) {
        writer->options.report_loss(error, 0);
    } else if (done == bytes && lost > writer->reported) {
        writer->options.report_loss(0, lost - writer->reported);
        writer->reported = lost;
    }
    writer->is_failing = done < bytes;
}

static void *writer_main(void *context)
{
    struct line_writer *writer = context;

    for (;;) {
        pthread_mutex_lock(&writer->lock);
        while (!writer->filled_bytes && !writer->is_stopping && writer->next_fd < 0)
            pthread_cond_wait(&writer->has_work, &writer->lock);

        const char *data = writer->queue + writer->filling * writer->options.queue_bytes;
        size_t bytes = writer->filled_bytes;
        int next_fd = atomic_exchange(&writer->next_fd, -1);

        writer->filling ^= 1;
        writer->filled_bytes = 0;
        pthread_mutex_unlock(&writer->lock);
        if (next_fd >= 0) {
            release_fd(writer->fd);
            writer->fd = next_fd;
        } else if (bytes == 0) {
            return NULL;
        }
        if (bytes > 0)
            write_lines(writer, data, bytes);
        if (writer->options.pause_ns && bytes < writer->options.queue_bytes / 8)
            nanosleep(&(struct timespec){ .tv_nsec = writer->options.pause_ns }, NULL);
    }
}

status *line_writer_new(const struct line_writer_options *options, int fd, struct line_writer **out_writer)
{
    SCOPED(free) struct line_writer *writer = malloc(sizeof *writer + 2 * options->queue_bytes);

    TRY_ALLOC(writer);
    *writer = (struct line_writer){ .options = *options,
                                    .next_fd = -1,
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .has_work = PTHREAD_COND_INITIALIZER,
                                    .fd = fd };
    TRY(thread_start(options->thread_name, writer_main, writer, &writer->thread));
    *out_writer = TAKE(writer);
    return NULL;
}

bool line_writer_free(struct line_writer *writer)
{
    struct timespec deadline;

    pthread_mutex_lock(&writer->lock);
    writer->is_stopping = true;
    pthread_mutex_unlock(&writer->lock);
    pthread_cond_signal(&writer->has_work);
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    if (pthread_timedjoin_np(writer->thread, NULL, &deadline) != 0)
        return false;
    release_fd(writer->fd);
    free(writer);
    return true;
}

bool line_writer_add(struct line_writer *writer, const char *prefix, const char *line, size_t spare_bytes)
{
    size_t bytes = strlen(prefix) + strlen(line) + 1;

    pthread_mutex_lock(&writer->lock);

    bool fits = writer->filled_bytes + bytes + spare_bytes <= writer->options.queue_bytes;

    if (fits) {
        char *end = writer->queue + writer->filling * writer->options.queue_bytes + writer->filled_bytes;

        *stpcpy(stpcpy(end, prefix), line) = '\n';
        writer->filled_bytes += bytes;
    } else {
        writer->lost++;
    }
    pthread_mutex_unlock(&writer->lock);
    pthread_cond_signal(&writer->has_work);
    return fits;
}

void line_writer_redirect(struct line_writer *writer, int fd)
{
    pthread_mutex_lock(&writer->lock);

    int unused_fd = atomic_exchange(&writer->next_fd, fd);

    pthread_mutex_unlock(&writer->lock);
    pthread_cond_signal(&writer->has_work);
    release_fd(unused_fd);
}

uint64_t line_writer_lost(const struct line_writer *writer)
{
    return writer->lost;
}
