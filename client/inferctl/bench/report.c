#include "client/inferctl/bench/report.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "client/inferctl/output.h"

#include <inttypes.h>
#include <math.h>

enum {
    HISTOGRAM_ROWS = 12
};

static const struct {
    const char *name;
    double share;
} quantiles[] = { { "p50", 0.5 }, { "p90", 0.9 }, { "p95", 0.95 }, { "p99", 0.99 }, { "p99.9", 0.999 } };

struct bar {
    int64_t up_to_ns;
    uint64_t count;
};

static double ms(int64_t ns)
{
    return (double)ns / NS_PER_MS;
}

/* Bounds in geometric steps, since the tail is often a thousand times the median. Returns how many. */
static size_t make_bars(const struct tally *tally, struct bar out_bars[HISTOGRAM_ROWS])
{
    size_t count = MIN(tally->outcomes[STATUS_OK], HISTOGRAM_ROWS);
    double spread = (double)tally->max_ns / (double)MAX(tally->min_ns, 1);
    uint64_t below = 0;

    for (size_t row = 0; row < count; row++) {
        int64_t bound =
            row + 1 == count
                ? tally->max_ns
                : (int64_t)((double)tally->min_ns * pow(spread, (double)(row + 1) / (double)count));

        out_bars[row] = (struct bar){ bound, tally_count_within(tally, bound) - below };
        below += out_bars[row].count;
    }
    return count;
}

void report_append_tally_json(struct text *json, const struct tally *tally, double seconds)
{
    uint64_t answers = tally->outcomes[STATUS_OK];
    const char *comma = "";

    text_printf(json,
                "\"requests\":%" PRIu64 ",\"answers\":%" PRIu64 ",\"throughput\":%.6g,\"errors\":%" PRIu64
                ",\"errors_by_code\":{",
                answers + tally_errors(tally), answers, (double)answers / seconds, tally_errors(tally));
    for (enum status_code code = STATUS_OK + 1; code < STATUS_CODE_COUNT; code++) {
        if (!tally->outcomes[code])
            continue;
        text_printf(json, "%s\"%s\":%" PRIu64, comma, status_code_name(code), tally->outcomes[code]);
        comma = ",";
    }
    text_printf(json, "},\"latency_ms\":{\"min\":%.6g,\"mean\":%.6g", ms(tally->min_ns),
                tally->sum_ns / (double)MAX(answers, 1) / NS_PER_MS);
    for (size_t i = 0; i < ARRAY_COUNT(quantiles); i++)
        text_printf(json, ",\"%s\":%.6g", quantiles[i].name, ms(tally_quantile(tally, quantiles[i].share)));
    text_printf(json, ",\"max\":%.6g}", ms(tally->max_ns));
}

void report_append_json(struct text *json, const struct workload *workload, const struct trial *trial)
{
    struct bar bars[HISTOGRAM_ROWS];
    size_t bar_count = make_bars(&trial->total, bars);

    text_printf(json, "\"loop\":\"%s\",\"rate\":%.6g,\"clients\":%zu,\"seconds\":%.6g,",
                trial->settings.rate ? "open" : "closed", trial->settings.rate, trial->settings.clients,
                trial->seconds);
    report_append_tally_json(json, &trial->total, trial->seconds);
    text_append_string(json, ",\"histogram\":[");
    for (size_t i = 0; i < bar_count; i++)
        text_printf(json, "%s{\"up_to_ms\":%.6g,\"count\":%" PRIu64 "}", i ? "," : "", ms(bars[i].up_to_ns),
                    bars[i].count);
    text_append_string(json, "],\"models\":[");
    for (size_t i = 0; i < workload->subject_count; i++) {
        text_append_string(json, i ? ",{\"name\":" : "{\"name\":");
        text_append_json(json, workload->subjects[i].label);
        text_append_string(json, ",");
        report_append_tally_json(json, &trial->by_subject[i], trial->seconds);
        text_append_string(json, "}");
    }
    text_append_string(json, "]");
}

static void add_row(struct columns *columns, const char *label, const struct tally *tally, double seconds)
{
    columns_add(columns, "%s", label);
    columns_add(columns, "%.1f", (double)tally->outcomes[STATUS_OK] / seconds);
    columns_add(columns, "%" PRIu64, tally_errors(tally));
    for (size_t i = 0; i < ARRAY_COUNT(quantiles); i++)
        columns_add(columns, "%.3f", ms(tally_quantile(tally, quantiles[i].share)));
    columns_add(columns, "%.3f", ms(tally->max_ns));
}

static status *print_histogram(const struct tally *tally)
{
    static const char full[] = "##################################################";
    SCOPED_FINI(columns_fini) struct columns columns = { "rrl" };
    struct bar bars[HISTOGRAM_ROWS];
    size_t count = make_bars(tally, bars);
    uint64_t most = 1;

    for (size_t i = 0; i < count; i++)
        most = MAX(most, bars[i].count);
    for (size_t i = 0; i < count; i++) {
        columns_add(&columns, "<= %.3f ms", ms(bars[i].up_to_ns));
        columns_add(&columns, "%" PRIu64, bars[i].count);
        columns_add(&columns, "%.*s",
                    (int)divide_up((int64_t)(bars[i].count * (sizeof full - 1)), (int64_t)most), full);
    }
    fputs(count ? "\n" : "", stdout);
    return columns_print(&columns, "");
}

status *report_print(const struct workload *workload, const struct trial *trial)
{
    SCOPED_FINI(columns_fini) struct columns columns = { "lrrrrrrrr" };
    const struct tally *total = &trial->total;

    if (trial->settings.rate)
        printf("Open loop at %.1f requests/s", trial->settings.rate);
    else
        printf("Closed loop with %zu client%s", trial->settings.clients,
               trial->settings.clients == 1 ? "" : "s");
    printf(": %" PRIu64 " requests in %.2f s. Latencies are in ms.\n\n",
           total->outcomes[STATUS_OK] + tally_errors(total), trial->seconds);
    columns_add_titles(&columns, "model answers/s errors");
    for (size_t i = 0; i < ARRAY_COUNT(quantiles); i++)
        columns_add(&columns, "%s", quantiles[i].name);
    columns_add(&columns, "max");
    for (size_t i = 0; i < workload->subject_count; i++)
        add_row(&columns, workload->subjects[i].label, &trial->by_subject[i], trial->seconds);
    if (workload->subject_count > 1)
        add_row(&columns, "(all)", total, trial->seconds);
    TRY(columns_print(&columns, ""));
    TRY(print_histogram(total));
    fputs(tally_errors(total) ? "\n" : "", stdout);
    for (enum status_code code = STATUS_OK + 1; code < STATUS_CODE_COUNT; code++)
        if (total->outcomes[code])
            print_line(stdout, "%" PRIu64 " %s; the first: %s", total->outcomes[code], status_code_name(code),
                       status_message(trial->first_failures[code]));
    return NULL;
}
