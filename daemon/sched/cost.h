/* What a model's runs have cost, by the size of their inputs. The scheduler's lock guards it. Zeroed storage
 * knows nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    COST_LIKENESSES = 256,
    COST_SIZE_CLASSES = 64
};

struct cost_table {
    float ns_per_byte[COST_SIZE_CLASSES]; /* On one core. */
    float parallelism[COST_SIZE_CLASSES];
    uint8_t samples[COST_SIZE_CLASSES];
    struct cost_floor {
        uint64_t likeness;
        float least_ns;
        bool is_trusted;
    } floors[COST_LIKENESSES];
};

/* In nanoseconds of one core; 0 until runs of about this size have been seen. */
int64_t cost_estimate(const struct cost_table *table, size_t input_bytes);

/* How many single threads a team is worth to a run of this size, if it is worth `best` to any. */
double cost_team_speed(const struct cost_table *table, size_t input_bytes, double best);

/* `parallelism` is from run_parallelism(). */
void cost_record(struct cost_table *table, size_t input_bytes, int64_t cost_ns, double parallelism);

/* An estimate orders the queue, and may be wrong. A request is refused only on the least that runs of the
 * same `likeness` have cost of late: see daemon/call/likeness.h. That is 0 if it is not known. */
int64_t cost_at_least(const struct cost_table *table, uint64_t likeness);
void cost_record_like(struct cost_table *table, uint64_t likeness, int64_t cost_ns);
