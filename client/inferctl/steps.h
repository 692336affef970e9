/* The steps of a traced run, as the protocol's JSON array, shown in several ways. */
#pragma once

#include "client/inferctl/output.h"

/* A report has "steps" and "compute_ns". This adds the parts of that time: "steps_ns", "tracing_ns" and
 * "between_steps_ns". */
status *steps_account(cJSON *report);

/* With `is_timed`, also each step's time, share and GFLOP/s, and the totals by operator. */
status *steps_print(const cJSON *report, bool is_timed);

/* The Trace Event Format, which Perfetto and chrome://tracing open. */
status *steps_write_trace(const cJSON *steps, const char *model, const char *path);
