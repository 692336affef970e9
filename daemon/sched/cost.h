/* What a model's runs have cost, by the size of their inputs. The scheduler's lock guards it. Zeroed storage
 * knows nothing. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    COST_SIZE_CLASSES = 64
};

struct cost_table {
    float ns_per_byte[COST_SIZE_CLASSES]; /* On one core. */
    float parallelism[COST_SIZE_CLASSES];
    uint8_t samples[COST_SIZE_CLASSES];
};

/* In nanoseconds of one core; 0 until runs of about this size have been seen. */
int64_t cost_estimate(const struct cost_table *table, size_t input_bytes);

/* How many single threads a team is worth to a run of this size, if it is worth `best` to any. */
double cost_team_speed(const struct cost_table *table, size_t input_bytes, double best);

/* `parallelism` is from run_parallelism(). */
void cost_record(struct cost_table *table, size_t input_bytes, int64_t cost_ns, double parallelism);
