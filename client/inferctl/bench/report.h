#pragma once

#include "client/inferctl/bench/trial.h"

status *report_print(const struct workload *workload, const struct trial *trial);

/* The members of a JSON object, without its braces. */
void report_append_json(struct text *json, const struct workload *workload, const struct trial *trial);

/* Only the counts, the throughput and the latencies. */
void report_append_tally_json(struct text *json, const struct tally *tally, double seconds);
