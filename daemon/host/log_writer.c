#include "daemon/host/log_writer.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/log.h"
#include "daemon/host/line_writer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>

#define QUEUE_BYTES (256 * KIB)

static struct line_writer *writer;
static bool is_journal;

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

struct time_text time_text_now(void)
{
    struct time_text now;
    struct timespec time;
    struct tm utc;

    clock_gettime(CLOCK_REALTIME, &time);

    size_t length = strftime(now.text, sizeof now.text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&time.tv_sec, &utc));

    snprintf(now.text + length, sizeof now.text - length, ".%03dZ", (int)(time.tv_nsec / NS_PER_MS));
    return now;
}

/* The journal keeps the time itself, and reads the priority from the prefix. */
static void enqueue(enum log_level level, const char *message)
{
    static const int priorities[] = { LOG_ERR, LOG_WARNING, LOG_INFO, LOG_DEBUG };
    char prefix[64];

    if (is_journal)
        snprintf(prefix, sizeof prefix, "<%d>", priorities[level]);
    else
        snprintf(prefix, sizeof prefix, "%s %s: ", time_text_now().text, log_level_name(level));
    line_writer_add(writer, prefix, message, 0);
}

/* While writing fails, there is nowhere to say so. */
static void report_loss(int error, uint64_t lines)
{
    char note[96];

    snprintf(note, sizeof note, "dropped %" PRIu64 " lines of this log, because its reader was too slow",
             lines);
    if (!error)
        enqueue(LOG_LEVEL_WARNING, note);
}

status *log_writer_start(void)
{
    static const struct line_writer_options options = { "inferd-log", QUEUE_BYTES, 0, report_loss };

    is_journal = stderr_is_journal();
    TRY(line_writer_new(&options, STDERR_FILENO, &writer));
    log_set_sink(enqueue);
    return NULL;
}

bool log_writer_add_bare(const char *line)
{
    return writer && line_writer_add(writer, "", line, QUEUE_BYTES / 4);
}

void log_writer_stop(void)
{
    if (!line_writer_free(writer))
        return;
    log_set_sink(NULL);
    writer = NULL;
}
