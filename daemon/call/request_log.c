#include "daemon/call/request_log.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "daemon/host/line_writer.h"
#include "daemon/host/log_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

/* About 10,000 lines wait, and as many are being written. */
#define QUEUE_BYTES (4 * MIB)
#define PAUSE_NS (10 * NS_PER_MS)

static bool names_daemons_log(const struct config *config)
{
    return config->request_log && strcmp(config->request_log, "-") == 0;
}

static status *cannot_open(int error, const char *path)
{
    return status_from_errno(error, "cannot open the request log \"%s\"", path);
}

status *request_log_open(const struct config *config, int *out_fd)
{
    const int flags = O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;

    *out_fd = -1;
    if (!config->request_log || names_daemons_log(config))
        return NULL;
    *out_fd = open(config->request_log, O_WRONLY | flags, 0640);
    /* A named pipe, whose reader has yet to come. */
    if (*out_fd < 0 && errno == ENXIO)
        *out_fd = open(config->request_log, O_RDWR | flags, 0640);
    return *out_fd < 0 ? cannot_open(errno, config->request_log) : NULL;
}

status *request_log_check(const struct config *config)
{
    const char *path = config->request_log;

    if (!path || names_daemons_log(config))
        return NULL;

    SCOPED(free) char *copy = strdup(path);
    struct stat file;
    bool exists = stat(path, &file) == 0;

    TRY_ALLOC(copy);
    if (exists && S_ISDIR(file.st_mode))
        return cannot_open(EISDIR, path);
    return access(exists ? path : dirname(copy), W_OK) == 0 ? NULL : cannot_open(errno, path);
}

static void report_loss(int error, uint64_t lines)
{
    if (error) {
        SCOPED(status_free) status *failure = status_from_errno(error, "cannot write the request log");

        log_error("%s", status_message(failure));
    } else {
        log_warning("dropped %" PRIu64 " lines of the request log, whose file did not take them in time",
                    lines);
    }
}

status *request_log_configure(struct request_log *log, const struct config *config, int fd)
{
    static const struct line_writer_options options = { "inferd-requests", QUEUE_BYTES, PAUSE_NS,
                                                        report_loss };
    SCOPED(close) int owned_fd = fd;

    if (fd >= 0 && log->writer)
        line_writer_redirect(log->writer, fd);
    else if (fd >= 0)
        TRY(line_writer_new(&options, fd, &log->writer));
    log->is_in_file = TAKE_FD(owned_fd) >= 0;
    log->is_in_daemons_log = names_daemons_log(config);
    log->slow_ns = config->slow_request_ns;
    return NULL;
}

void request_log_fini(struct request_log *log)
{
    if (log->writer && !line_writer_free(log->writer))
        log_warning("the request log's last lines are lost, because its file does not take them");
    text_fini(&log->line);
}

uint64_t request_log_dropped(const struct request_log *log)
{
    return log->dropped + (log->writer ? line_writer_lost(log->writer) : 0);
}

/* ---- The line. It is written by hand, since a tree of cJSON would cost an allocation for each key. ---- */

static void append_string(struct text *line, const char *key, const char *value)
{
    text_printf(line, ",\"%s\":", key);
    text_append_json(line, value);
}

static void append_ms(struct text *line, const char *key, int64_t duration_ns)
{
    int64_t us = MAX(duration_ns, 0) / NS_PER_US;

    text_printf(line, ",\"%s_ms\":%" PRId64 ".%03d", key, us / 1000, (int)(us % 1000));
}

static void append_ids(struct text *line, const struct request_record *record)
{
    append_string(line, "id", record_id(record).text);
    if (*record->id && *record->header_id)
        append_string(line, "x_request_id", record->header_id);
    if (*record->traceparent)
        text_printf(line, ",\"trace_id\":\"%.*s\",\"traceparent\":\"%s\"", TRACE_ID_DIGITS,
                    record->traceparent + strlen("00-"), record->traceparent);
}

static void append_caller(struct text *line, const struct peer *peer)
{
    if (!peer->is_remote)
        text_printf(line, ",\"uid\":%u,\"pid\":%d", (unsigned)peer->user->uid, (int)peer->process->pid);
    append_string(line, peer->is_remote ? "address" : "process", peer->process->name);
}

static void append_work(struct text *line, const struct request_record *record)
{
    append_string(line, "model", record->model);
    if (record->has_model)
        text_printf(line, ",\"version\":%" PRId64 ",\"priority\":%d", record->version, record->priority);
    text_append_string(line, ",\"shapes\":[");
    for (size_t i = 0; i < record->shape_count; i++)
        text_printf(line, "%s%s", i ? "," : "", shape_text(&record->shapes[i]).text);
    text_printf(line, "],\"runs\":%zu,\"batch_size\":%zu", record->run_count, record->batch_size);
}

static void append_times(struct text *line, const struct request_record *record, int64_t now_ns)
{
    int64_t arrived_ns = record->arrived_ns ?: now_ns;

    append_ms(line, "total", now_ns - record->began_ns);
    append_ms(line, "receive", arrived_ns - record->began_ns);
    append_ms(line, "queue", record->queue_ns);
    if (record->load_wait_ns)
        append_ms(line, "load_wait", record->load_wait_ns);
    if (record->memory_wait_ns)
        append_ms(line, "memory_wait", record->memory_wait_ns);
    append_ms(line, "compute", record->compute_ns);
    append_ms(line, "reply", now_ns - arrived_ns - record->queue_ns - record->compute_ns);
}

void request_log_add(struct request_log *log, const struct request_record *record, enum status_code outcome)
{
    bool logs_all = log->is_in_file || log->is_in_daemons_log;

    if (!record->protocol)
        return;
    activity_count(&record->peer->process->activity, outcome != STATUS_OK);

    struct text *line = &log->line;
    int64_t now_ns = clock_now_ns();
    bool is_slow = log->slow_ns && now_ns - record->began_ns > log->slow_ns;

    if (!logs_all && !is_slow)
        return;
    text_truncate(line, 0);
    text_printf(line, "{\"time\":\"%s\"", time_text_now().text);
    append_ids(line, record);
    text_printf(line, ",\"protocol\":\"%s\"", record->protocol);
    append_caller(line, record->peer);
    append_work(line, record);
    text_printf(line, ",\"status\":\"%s\"", status_code_name(outcome));
    if (record->http_status)
        text_printf(line, ",\"http_status\":%d", record->http_status);
    append_times(line, record, now_ns);
    text_append_string(line, is_slow ? ",\"slow\":true}" : "}");
    if (line->failed) {
        text_fini(line);
        log->dropped++;
        return;
    }
    if (log->is_in_file)
        line_writer_add(log->writer, "", line->data, 0);
    if (log->is_in_daemons_log || is_slow)
        log->dropped += !log_writer_add_bare(line->data);
}
