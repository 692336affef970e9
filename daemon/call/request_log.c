#include "daemon/call/request_log.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "daemon/host/line_writer.h"
#include "daemon/host/log_writer.h"
#include "daemon/json/json.h"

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

static void add_ms(cJSON *line, const char *key, int64_t duration_ns)
{
    int64_t us = MAX(duration_ns, 0) / NS_PER_US;

    json_add_take(line, key, cJSON_CreateNumber((double)us / 1000));
}

static void add_ids(cJSON *line, const struct request_record *record)
{
    char trace_id[TRACE_ID_DIGITS + 1] = "";

    json_add_string(line, "id", record_id(record).text);
    if (*record->id && *record->header_id)
        json_add_string(line, "x_request_id", record->header_id);
    if (!*record->traceparent)
        return;
    memcpy(trace_id, record->traceparent + strlen("00-"), TRACE_ID_DIGITS);
    json_add_string(line, "trace_id", trace_id);
    json_add_string(line, "traceparent", record->traceparent);
}

static void add_caller(cJSON *line, const struct peer *peer)
{
    if (!peer->is_remote) {
        json_add_uint(line, "uid", peer->user->uid);
        json_add_int(line, "pid", peer->process->pid);
    }
    json_add_string(line, peer->is_remote ? "address" : "process", peer->process->name);
}

static void add_work(cJSON *line, const struct request_record *record)
{
    json_add_string(line, "model", record->model);
    if (record->has_model) {
        json_add_int(line, "version", record->version);
        json_add_int(line, "priority", record->priority);
    }

    cJSON *shapes = json_add_array(line, "shapes");

    for (size_t i = 0; i < record->shape_count; i++)
        json_add_shape(shapes, NULL, &record->shapes[i]);
    json_add_uint(line, "runs", record->run_count);
    json_add_uint(line, "batch_size", record->batch_size);
}

static void add_times(cJSON *line, const struct request_record *record, int64_t now_ns)
{
    int64_t arrived_ns = record->arrived_ns ?: now_ns;

    add_ms(line, "total_ms", now_ns - record->began_ns);
    add_ms(line, "receive_ms", arrived_ns - record->began_ns);
    add_ms(line, "queue_ms", record->queue_ns);
    if (record->load_wait_ns)
        add_ms(line, "load_wait_ms", record->load_wait_ns);
    if (record->memory_wait_ns)
        add_ms(line, "memory_wait_ms", record->memory_wait_ns);
    add_ms(line, "compute_ms", record->compute_ns);
    add_ms(line, "reply_ms", now_ns - arrived_ns - record->queue_ns - record->compute_ns);
}

static cJSON *describe(const struct request_record *record, enum status_code outcome, int64_t now_ns)
{
    cJSON *line = cJSON_CreateObject();

    json_add_string(line, "time", time_text_now().text);
    add_ids(line, record);
    json_add_string(line, "protocol", record->protocol);
    add_caller(line, record->peer);
    add_work(line, record);
    json_add_string(line, "status", status_code_name(outcome));
    if (record->http_status)
        json_add_int(line, "http_status", record->http_status);
    add_times(line, record, now_ns);
    return line;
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

    cJSON *json = describe(record, outcome, now_ns);

    if (is_slow)
        json_add_bool(json, "slow", true);
    text_truncate(line, 0);
    json_print_take(json, line);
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
