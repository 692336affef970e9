/* inferctl top: the differences between one reading of the daemon's counters and the next. */
#include "base/arithmetic.h"
#include "base/clock.h"
#include "client/inferctl/callers.h"
#include "client/inferctl/commands.h"
#include "client/inferctl/interrupt.h"
#include "client/inferctl/output.h"

#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>

#define CLEAR_SCREEN "\033[H\033[J"

/* One frame has too few requests for a p99. */
#define PERCENTILE_WINDOW_NS (5 * NS_PER_S)

enum {
    HEADING_LINES = 7
};

struct row {
    const cJSON *model;
    double rate;
    double error_rate;
    double queue_ms; /* These three are means over the interval's successes. */
    double compute_ms;
    double batch_size;
    double p50_ms; /* These two cover the window. */
    double p99_ms;
};

struct frame {
    const cJSON *stats;
    double rate;
    struct row *rows;
    size_t row_count;
};

struct keyboard {
    bool is_raw;
    struct termios saved;
};

static void keyboard_init(struct keyboard *keyboard)
{
    if (tcgetpgrp(STDIN_FILENO) != getpgrp() || tcgetattr(STDIN_FILENO, &keyboard->saved) < 0)
        return;

    struct termios raw = keyboard->saved;

    raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    keyboard->is_raw = tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
}

static void keyboard_fini(struct keyboard *keyboard)
{
    if (keyboard->is_raw)
        tcsetattr(STDIN_FILENO, TCSANOW, &keyboard->saved);
}

/* False if the user has had enough. Another key refreshes at once. */
static bool pause_for(const struct keyboard *keyboard, int64_t duration_ns)
{
    struct pollfd input = { keyboard->is_raw ? STDIN_FILENO : -1, POLLIN };
    char key = 0;

    if (!interrupt_was_caught() &&
        ppoll(&input, 1, &(struct timespec){ duration_ns / NS_PER_S, duration_ns % NS_PER_S }, NULL) > 0 &&
        read(STDIN_FILENO, &key, 1) <= 0)
        return false;
    return key != 'q' && !interrupt_was_caught();
}

static double stat_of(const cJSON *stats, const char *group, const char *key)
{
    return json_number(json_member(stats, group), key);
}

/* NULL, which reads as zeroes, if the model is new or its counters have started again. */
static const cJSON *earlier_reading(const cJSON *previous, const cJSON *model)
{
    JSON_FOR_EACH(earlier, json_member(previous, "models"))
        if (strcmp(json_string(earlier, "name"), json_string(model, "name")) == 0 &&
            json_number(earlier, "version") == json_number(model, "version") &&
            json_number(earlier, "requests") <= json_number(model, "requests"))
            return earlier;
    return NULL;
}

static double growth(const cJSON *earlier, const cJSON *later, const char *key)
{
    return json_number(later, key) - json_number(earlier, key);
}

enum bucket_field {
    BUCKET_ABOVE_NS,
    BUCKET_UP_TO_NS,
    BUCKET_COUNT,
};

static double field_of(const cJSON *bucket, enum bucket_field field)
{
    return cJSON_GetNumberValue(cJSON_GetArrayItem(bucket, (int)field));
}

static double bucket_growth(const cJSON *earlier, const cJSON *bucket)
{
    JSON_FOR_EACH(old, json_member(earlier, "latency_buckets"))
        if (field_of(old, BUCKET_UP_TO_NS) == field_of(bucket, BUCKET_UP_TO_NS))
            return MAX(field_of(bucket, BUCKET_COUNT) - field_of(old, BUCKET_COUNT), 0);
    return field_of(bucket, BUCKET_COUNT);
}

/* Of the successes since the earlier reading, interpolated within its bucket; 0 if there were none. */
static double quantile_ms(const cJSON *earlier, const cJSON *model, double quantile)
{
    const cJSON *buckets = json_member(model, "latency_buckets");
    double rank = 0;

    JSON_FOR_EACH(bucket, buckets)
        rank += quantile * bucket_growth(earlier, bucket);
    JSON_FOR_EACH(bucket, buckets) {
        double count = bucket_growth(earlier, bucket);
        double low_ns = field_of(bucket, BUCKET_ABOVE_NS);

        if (count > 0 && rank <= count)
            return (low_ns + (field_of(bucket, BUCKET_UP_TO_NS) - low_ns) * rank / count) / NS_PER_MS;
        rank -= count;
    }
    return 0;
}

static struct row row_of(const cJSON *oldest, const cJSON *earlier, const cJSON *model, double seconds)
{
    double errors = growth(earlier, model, "errors");
    double successes = growth(earlier, model, "requests") - errors;

    return (struct row){
        .model = model,
        .rate = successes / seconds,
        .error_rate = errors / seconds,
        .queue_ms = growth(earlier, model, "queue_ns") / MAX(successes, 1) / NS_PER_MS,
        .compute_ms = growth(earlier, model, "compute_ns") / MAX(successes, 1) / NS_PER_MS,
        .batch_size = successes / MAX(growth(earlier, model, "batches"), 1),
        .p50_ms = quantile_ms(oldest, model, 0.5),
        .p99_ms = quantile_ms(oldest, model, 0.99),
    };
}

static int busiest_first(const void *a, const void *b)
{
    const struct row *first = a;
    const struct row *second = b;
    double lead = first->rate + first->error_rate - second->rate - second->error_rate;

    return lead > 0   ? -1
           : lead < 0 ? 1
                      : strcmp(json_string(first->model, "name"), json_string(second->model, "name"));
}

static status *print_frame_json(const struct frame *frame)
{
    SCOPED_FINI(text_fini) struct text json = { 0 };
    SCOPED(free) char *users = cJSON_PrintUnformatted(json_member(frame->stats, "users"));

    text_printf(&json, "{\"throughput\":%.6g,\"memory_bytes\":%.0f,\"models\":[", frame->rate,
                stat_of(frame->stats, "memory", "used_bytes"));
    for (const struct row *row = frame->rows; row < frame->rows + frame->row_count; row++) {
        text_append_string(&json, row == frame->rows ? "{\"name\":" : ",{\"name\":");
        text_append_json(&json, json_string(row->model, "name"));
        text_printf(
            &json,
            ",\"version\":%.0f,\"throughput\":%.6g,\"error_rate\":%.6g,\"queue_ms\":%.6g,\"compute_ms\":%.6g,"
            "\"p50_ms\":%.6g,\"p99_ms\":%.6g,\"in_flight\":%.0f,\"batch_size\":%.6g,\"weight_bytes\":%.0f}",
            json_number(row->model, "version"), row->rate, row->error_rate, row->queue_ms, row->compute_ms,
            row->p50_ms, row->p99_ms, json_number(row->model, "queued"), row->batch_size,
            json_number(row->model, "weight_bytes"));
    }
    text_printf(&json, "],\"users\":%s}", users ?: "[]");
    TRY(text_status(&json));
    puts(json.data);
    return NULL;
}

static size_t rows_that_fit(void)
{
    struct winsize size;

    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > HEADING_LINES
               ? (size_t)size.ws_row - HEADING_LINES
               : SIZE_MAX;
}

static status *print_frame(const struct frame *frame)
{
    SCOPED_FINI(columns_fini) struct columns columns = { "lrrrrrrrrrr" };
    const cJSON *stats = frame->stats;
    size_t room = rows_that_fit();
    size_t model_rows = MIN(frame->row_count, room - MIN(callers_count(stats), room / 2));

    printf("%.1f answers/s; %.0f running, %.0f queued; %.0f of %.0f threads busy; %.0f connections\n",
           frame->rate, stat_of(stats, "requests", "running"), stat_of(stats, "requests", "queued"),
           stat_of(stats, "threads", "busy"), stat_of(stats, "threads", "budget"),
           stat_of(stats, "connections", "open"));
    printf("memory %s of %s; resident %s\n\n",
           bytes_text((size_t)stat_of(stats, "memory", "used_bytes")).text,
           bytes_text((size_t)stat_of(stats, "memory", "limit_bytes")).text,
           bytes_text((size_t)stat_of(stats, "memory", "resident_bytes")).text);
    columns_add_titles(&columns, "MODEL VER RATE ERRORS QUEUE-MS RUN-MS P50-MS P99-MS IN-HAND BATCH WEIGHTS");
    for (const struct row *row = frame->rows; row < frame->rows + model_rows; row++) {
        columns_add(&columns, "%s", json_string(row->model, "name"));
        columns_add(&columns, "%.0f", json_number(row->model, "version"));
        columns_add(&columns, "%.1f", row->rate);
        columns_add(&columns, "%.1f", row->error_rate);
        columns_add(&columns, "%.2f", row->queue_ms);
        columns_add(&columns, "%.2f", row->compute_ms);
        columns_add(&columns, "%.2f", row->p50_ms);
        columns_add(&columns, "%.2f", row->p99_ms);
        columns_add(&columns, "%.0f", json_number(row->model, "queued"));
        columns_add(&columns, "%.1f", row->batch_size);
        columns_add(&columns, "%s", bytes_text((size_t)json_number(row->model, "weight_bytes")).text);
    }
    TRY(columns_print(&columns, ""));
    return callers_print(stats, room - model_rows);
}

static double ns_between(const cJSON *earlier, const cJSON *later)
{
    return growth(json_member(earlier, "daemon"), json_member(later, "daemon"), "uptime_ns");
}

/* `history` is an array of earlier readings: the last frame's, and before it a few back to the start of the
 * window. */
static void remember_take(cJSON *history, cJSON *stats)
{
    cJSON *last = cJSON_GetArrayItem(history, cJSON_GetArraySize(history) - 1);

    if (last != history->child && ns_between(last->prev, last) < (double)PERCENTILE_WINDOW_NS / 10)
        cJSON_Delete(cJSON_DetachItemViaPointer(history, last));
    cJSON_AddItemToArray(history, stats);
}

static void forget_old(cJSON *history, const cJSON *stats)
{
    while (history->child->next && ns_between(history->child->next, stats) >= (double)PERCENTILE_WINDOW_NS)
        cJSON_DeleteItemFromArray(history, 0);
}

static status *show(const cJSON *history, const cJSON *stats, bool as_json)
{
    const cJSON *previous = cJSON_GetArrayItem(history, cJSON_GetArraySize(history) - 1);
    double seconds = ns_between(previous, stats) / NS_PER_S;
    const cJSON *models = json_member(stats, "models");
    SCOPED(free) struct row *rows = calloc((size_t)cJSON_GetArraySize(models) + 1, sizeof *rows);
    struct frame frame = {
        stats,
        growth(json_member(previous, "requests"), json_member(stats, "requests"), "completed") / seconds, rows
    };

    TRY_ALLOC(rows);
    JSON_FOR_EACH(model, models)
        rows[frame.row_count++] =
            row_of(earlier_reading(history->child, model), earlier_reading(previous, model), model, seconds);
    qsort(rows, frame.row_count, sizeof *rows, busiest_first);
    return as_json ? print_frame_json(&frame) : print_frame(&frame);
}

static status *run_top(const struct arguments *arguments)
{
    SCOPED(inferd_close) inferd_client *client = NULL;
    SCOPED(cJSON_Delete) cJSON *history = cJSON_CreateArray();
    SCOPED(cJSON_Delete) cJSON *stats = NULL;
    SCOPED_FINI(keyboard_fini) struct keyboard keyboard = { 0 };
    bool is_live = isatty(STDOUT_FILENO) && !arguments->json;
    int64_t interval_ns = NS_PER_S;
    int64_t count = is_live ? 0 : 1;

    TRY(argument_duration(arguments, "interval", &interval_ns));
    TRY(argument_integer(arguments, "count", 0, INT64_MAX, &count));
    if (interval_ns < NS_PER_MS)
        return USAGE("--interval must be at least 1ms");
    TRY(command_connect(arguments, &client));
    TRY_ALLOC(history);
    TRY(stats_fetch(client, &stats));
    interrupt_catch();
    if (is_live)
        keyboard_init(&keyboard);
    for (int64_t shown = 0; (count == 0 || shown < count) && pause_for(&keyboard, interval_ns); shown++) {
        remember_take(history, TAKE(stats));
        TRY(stats_fetch(client, &stats));
        forget_old(history, stats);
        fputs(is_live ? CLEAR_SCREEN : shown && !arguments->json ? "\n" : "", stdout);
        TRY(show(history, stats, arguments->json));
        if (fflush(stdout) != 0)
            break;
    }
    return NULL;
}

const struct command command_top = {
    .name = "top",
    .operands = "",
    .summary = "Watch the rate, latency, queue and memory of each model, and who is calling",
    .options =
        (const struct command_option[]){
            { "interval", "S", "the time between frames (default: 1)" },
            { "count", "N",
              "stop after N frames, or with 0 at q or Ctrl-C (default: 0 on a terminal, else 1)" },
            { 0 },
        },
    .run = run_top,
};
