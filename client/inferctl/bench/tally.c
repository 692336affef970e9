#include "client/inferctl/bench/tally.h"

#include "base/arithmetic.h"

#include <math.h>

static size_t bucket_of(int64_t ns)
{
    int shift = MAX(63 - __builtin_clzll((uint64_t)ns | 1) - TALLY_STEP_BITS, 0);

    return ((size_t)shift << TALLY_STEP_BITS) + (size_t)(ns >> shift);
}

static int64_t middle_of(size_t bucket)
{
    int shift = MAX((int)(bucket >> TALLY_STEP_BITS) - 1, 0);

    return ((int64_t)(bucket - ((size_t)shift << TALLY_STEP_BITS)) << shift) + ((INT64_C(1) << shift) >> 1);
}

void tally_record(struct tally *tally, enum status_code code, int64_t latency_ns)
{
    tally->outcomes[code]++;
    if (code != STATUS_OK)
        return;
    tally->buckets[bucket_of(latency_ns)]++;
    tally->min_ns = tally->outcomes[STATUS_OK] == 1 ? latency_ns : MIN(tally->min_ns, latency_ns);
    tally->max_ns = MAX(tally->max_ns, latency_ns);
    tally->sum_ns += (double)latency_ns;
}

uint64_t tally_errors(const struct tally *tally)
{
    uint64_t errors = 0;

    for (enum status_code code = STATUS_OK + 1; code < STATUS_CODE_COUNT; code++)
        errors += tally->outcomes[code];
    return errors;
}

int64_t tally_quantile(const struct tally *tally, double share)
{
    uint64_t rank = (uint64_t)ceil(share * (double)tally->outcomes[STATUS_OK]);
    uint64_t seen = 0;

    for (size_t bucket = 0; bucket < TALLY_BUCKETS; bucket++)
        if ((seen += tally->buckets[bucket]) >= rank)
            return CLAMP(middle_of(bucket), tally->min_ns, tally->max_ns);
    return tally->max_ns;
}

uint64_t tally_count_within(const struct tally *tally, int64_t latency_ns)
{
    uint64_t count = 0;

    for (size_t bucket = 0; bucket <= bucket_of(latency_ns); bucket++)
        count += tally->buckets[bucket];
    return count;
}
