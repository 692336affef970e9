/* The weighted mix of models that a benchmark draws its requests from. */
#pragma once

#include "client/inferctl/bench/transport.h"
#include "client/inferctl/texts.h"

struct subject {
    char *label;       /* As the user wrote it, without the weight. */
    char *loaded_name; /* Of a file that was loaded for the run; else NULL. */
    double weight;
    cJSON *info;
    struct input_maker *maker;
    struct sample *samples;
    size_t sample_count;
};

/* Start from zeroes. */
struct workload {
    struct transport *transport;
    inferd_client *loader; /* Only if files were given. */
    struct subject *subjects;
    size_t subject_count;
    double total_weight;
    struct texts texts; /* Of --texts. */
};

/* Reads the operands, and --shape or --texts, and makes the requests. It needs workload_fini() whatever the
 * outcome, which unloads the files. */
status *workload_init(struct workload *workload, struct transport *transport,
                      const struct arguments *arguments);
void workload_fini(struct workload *workload);

/* Sends one request to each model, so that a mistake shows before the run. */
status *workload_try(const struct workload *workload, int64_t timeout_ns);

const struct sample *workload_draw(const struct workload *workload, uint64_t *random_state,
                                   size_t *out_subject);

/* In [0, 1). */
double random_share(uint64_t *state);
