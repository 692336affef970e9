/* inferctl bench. docs/measuring/load-testing.md describes it. */
#include "base/arithmetic.h"
#include "base/clock.h"
#include "client/inferctl/bench/report.h"
#include "client/inferctl/commands.h"
#include "client/inferctl/interrupt.h"
#include "client/inferctl/output.h"

#include <inttypes.h>
#include <sys/resource.h>

enum {
    OPEN_LOOP_CLIENTS = 512,
    PEAK_CLIENTS = 16,
    SWEEP_STEPS = 6, /* Which leaves 2% of the peak undecided. */
};

struct plan {
    struct trial_settings trial;
    int64_t warmup_ns;
    int64_t max_p99_ns; /* -1 for no bound, as for the errors. */
    int64_t max_errors;
    int64_t priority;
    bool sweeps;
    bool as_json;
};

static status *read_plan(const struct arguments *arguments, struct plan *plan)
{
    struct trial_settings *trial = &plan->trial;

    *plan = (struct plan){ .max_p99_ns = -1,
                           .sweeps = argument_value(arguments, "sweep"),
                           .as_json = arguments->json };
    /* Latencies are of answers alone, so a bound on them says nothing of a run that mostly failed. */
    plan->max_errors = argument_value(arguments, "max-p99") ? 0 : -1;
    trial->duration_ns = (plan->sweeps ? 5 : 10) * NS_PER_S;
    trial->shows_progress = isatty(STDERR_FILENO);
    TRY(argument_number(arguments, "rate", 1e-3, 1e7, &trial->rate));

    int64_t clients = trial->rate || plan->sweeps ? OPEN_LOOP_CLIENTS : 1;

    TRY(argument_integer(arguments, "clients", 1, 65536, &clients));
    trial->clients = (size_t)clients;
    TRY(argument_duration(arguments, "seconds", &trial->duration_ns));
    TRY(argument_duration(arguments, "timeout", &trial->timeout_ns));
    TRY(argument_duration(arguments, "warmup", &plan->warmup_ns));
    TRY(argument_duration(arguments, "max-p99", &plan->max_p99_ns));
    TRY(argument_integer(arguments, "max-errors", 0, INT64_MAX, &plan->max_errors));
    TRY(argument_integer(arguments, "priority", 1, 9, &plan->priority));
    if (trial->duration_ns == 0)
        return USAGE("--seconds must be above 0");
    if (plan->sweeps && (plan->max_p99_ns < 0 || trial->rate))
        return USAGE("--sweep needs --max-p99, and chooses the rates itself");
    if (!argument_value(arguments, "url") &&
        (argument_value(arguments, "encoding") || argument_value(arguments, "key-file")))
        return USAGE("--encoding and --key-file need --url");
    return NULL;
}

static status *judge(const struct plan *plan, const struct trial *trial)
{
    uint64_t errors = tally_errors(&trial->total);
    int64_t p99_ns = tally_quantile(&trial->total, 0.99);

    if (plan->max_errors >= 0 && errors > (uint64_t)plan->max_errors)
        return status_new(STATUS_OVERLOADED,
                          "%" PRIu64 " errors are more than the %" PRId64 " of --max-errors", errors,
                          plan->max_errors);
    if (plan->max_p99_ns >= 0 && trial->total.outcomes[STATUS_OK] == 0)
        return status_new(STATUS_DEADLINE_EXCEEDED, "no request was answered, so --max-p99 is not met");
    if (plan->max_p99_ns >= 0 && p99_ns > plan->max_p99_ns)
        return status_new(STATUS_DEADLINE_EXCEEDED, "the p99 of %.4g ms is over the %g ms of --max-p99",
                          (double)p99_ns / NS_PER_MS, (double)plan->max_p99_ns / NS_PER_MS);
    return NULL;
}

/* `steps` is the JSON of a sweep's trials. */
static status *report(const struct plan *plan, const struct workload *workload, const struct trial *trial,
                      const char *steps)
{
    SCOPED_FINI(text_fini) struct text json = { 0 };
    cJSON *parsed;

    if (!plan->as_json)
        return report_print(workload, trial) ?: judge(plan, trial);
    text_append_string(&json, "{");
    report_append_json(&json, workload, trial);
    if (steps)
        text_printf(&json, ",\"sweep\":[%s]", steps);
    text_append_string(&json, "}");
    TRY(text_status(&json));
    TRY(json_parse_take(TAKE(json.data), &parsed));

    status *failure = json_print(parsed);

    cJSON_Delete(parsed);
    return failure ?: after_json(judge(plan, trial));
}

static void note_step(const struct plan *plan, const struct trial *trial, bool passes, struct text *steps)
{
    text_printf(steps, "%s{\"rate\":%.6g,\"passes\":%s,", steps->length ? "," : "", trial->settings.rate,
                passes ? "true" : "false");
    report_append_tally_json(steps, &trial->total, trial->seconds);
    text_append_string(steps, "}");
    if (!plan->as_json)
        printf("%10.1f requests/s: p99 %.3f ms, %" PRIu64 " errors: %s\n", trial->settings.rate,
               (double)tally_quantile(&trial->total, 0.99) / NS_PER_MS, tally_errors(&trial->total),
               passes ? "passes" : "fails");
}

/* Bisects between nothing and a little over what a closed loop achieves, and reports the best trial. */
static status *sweep(const struct plan *plan, const struct workload *workload)
{
    SCOPED_FINI(text_fini) struct text steps = { 0 };
    SCOPED(trial_free) struct trial *best = NULL;
    struct trial_settings settings = plan->trial;
    double passing = 0;

    settings.clients = MIN(settings.clients, PEAK_CLIENTS);
    TRY(trial_run(workload, &settings, &best));

    double failing = 1.1 * (double)MAX(best->total.outcomes[STATUS_OK], 1) / best->seconds;

    settings = plan->trial;
    for (int step = 0; step < SWEEP_STEPS && !interrupt_was_caught(); step++) {
        struct trial *trial;

        settings.rate = (passing + failing) / 2;
        TRY(trial_run(workload, &settings, &trial));

        bool passes = status_consume(judge(plan, trial));

        note_step(plan, trial, passes, &steps);
        *(passes ? &passing : &failing) = settings.rate;
        if (passes || passing == 0) {
            trial_free(best);
            best = trial;
        } else {
            trial_free(trial);
        }
    }
    TRY(text_status(&steps));
    fputs(plan->as_json ? "" : "\n", stdout);
    return report(plan, workload, best, text_string(&steps));
}

static status *warm_up(const struct plan *plan, const struct workload *workload)
{
    SCOPED(trial_free) struct trial *trial = NULL;
    struct trial_settings settings = plan->trial;

    settings.duration_ns = plan->warmup_ns;
    if (plan->sweeps)
        settings.clients = MIN(settings.clients, PEAK_CLIENTS);
    return plan->warmup_ns ? trial_run(workload, &settings, &trial) : NULL;
}

static void allow_many_connections(void)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
}

static status *run_bench(const struct arguments *arguments)
{
    SCOPED(transport_free) struct transport *transport = NULL;
    SCOPED_FINI(workload_fini) struct workload workload = { 0 };
    SCOPED(trial_free) struct trial *trial = NULL;
    struct plan plan;

    TRY(read_plan(arguments, &plan));
    TRY((argument_value(arguments, "url") ? http_transport_new : native_transport_new)(arguments,
                                                                                       &transport));
    transport->priority = (int)plan.priority;
    allow_many_connections();
    interrupt_catch();
    TRY(workload_init(&workload, transport, arguments));
    TRY(workload_try(&workload, plan.trial.timeout_ns));
    TRY(warm_up(&plan, &workload));
    if (plan.sweeps)
        return sweep(&plan, &workload);
    TRY(trial_run(&workload, &plan.trial, &trial));
    return report(&plan, &workload, trial, NULL);
}

const struct command command_bench = {
    .name = "bench",
    .operands = "MODEL[:WEIGHT]... [NAME=FILE.npy]...",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .summary = "Measure throughput and latency under load; a MODEL may be a FILE.onnx or a ./FOLDER",
    .options =
        (const struct command_option[]){
            { "clients", "N",
              "callers in a closed loop (default: 1); with --rate, the most connections (512)" },
            { "rate", "R", "an open loop of R requests a second, with Poisson arrivals" },
            { "seconds", "S", "how long to send (default: 10; in a sweep, 5 for each rate)" },
            { "warmup", "S", "send for this long first, uncounted" },
            { "shape", "NAME=1x4..32", "an input's shape, with ranges; may be repeated" },
            { "texts", "FILE", "send these texts, a line each, to be embedded" },
            { "batch", "N", "the texts in a request (default: 1)" },
            { "query", "TEXT", "rerank the texts for this query, and do not embed them" },
            { "timeout", "S", "each request's deadline" },
            { "priority", "N", "from 1 (highest) to 9" },
            { "max-p99", "S", "exit with 1 past this p99, such as 50ms" },
            { "max-errors", "N", "exit with 1 past this many errors (default: 0 with --max-p99)" },
            { "sweep", NULL, "find the highest rate that stays within --max-p99" },
            { "url", "URL", "use HTTP, at http://HOST:PORT or unix:PATH" },
            { "encoding", "binary|json", "of tensors and vectors over HTTP (default: binary)" },
            { "key-file", "FILE", "send the bearer key in this file" },
            { 0 },
        },
    .run = run_bench,
};
