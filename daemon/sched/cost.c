#include "daemon/sched/cost.h"

#include "base/arithmetic.h"

enum {
    /* The first run of a size also plans and compiles, so it says little. */
    TRUSTED_SAMPLES = 2,
};

/* Two classes for each doubling of the size. */
static size_t size_class(size_t bytes)
{
    size_t doubling = 63 - (size_t)__builtin_clzll(MAX(bytes, 2));

    return MIN(2 * doubling + (bytes >> (doubling - 1) & 1), COST_SIZE_CLASSES - 1);
}

int64_t cost_estimate(const struct cost_table *table, size_t input_bytes)
{
    size_t index = size_class(input_bytes);

    if (table->samples[index] < TRUSTED_SAMPLES)
        return 0;
    return (int64_t)(table->ns_per_byte[index] * (float)MAX(input_bytes, 1));
}

double cost_team_speed(const struct cost_table *table, size_t input_bytes, double best)
{
    double parallelism = table->parallelism[size_class(input_bytes)];

    return parallelism >= 1 ? MIN(parallelism, best) : best;
}

void cost_record(struct cost_table *table, size_t input_bytes, int64_t cost_ns, double parallelism)
{
    size_t index = size_class(input_bytes);
    float sample = (float)cost_ns / (float)MAX(input_bytes, 1);
    float *rate = &table->ns_per_byte[index];

    table->parallelism[index] = (float)parallelism;
    if (table->samples[index] < TRUSTED_SAMPLES) {
        *rate = table->samples[index]++ ? MIN(*rate, sample) : sample;
        return;
    }
    /* One run that was held up must not make the next ones look hopeless. */
    *rate += (MIN(sample, 2 * *rate + 1) - *rate) / 4;
}

int64_t cost_at_least(const struct cost_table *table, uint64_t likeness)
{
    const struct cost_floor *known = &table->floors[likeness % COST_LIKENESSES];

    return known->likeness == likeness && known->is_trusted ? (int64_t)known->least_ns : 0;
}

void cost_record_like(struct cost_table *table, uint64_t likeness, int64_t cost_ns)
{
    struct cost_floor *known = &table->floors[likeness % COST_LIKENESSES];
    float sample = (float)cost_ns;

    if (known->likeness != likeness) {
        *known = (struct cost_floor){ likeness, sample };
        return;
    }
    /* It falls at once, and rises slowly. */
    known->least_ns =
        MIN(sample, known->least_ns + (MIN(sample, 2 * known->least_ns) - known->least_ns) / 16);
    known->is_trusted = true;
}
