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
