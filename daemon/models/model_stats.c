#include "daemon/models/model_stats.h"

uint64_t histogram_bound(size_t bucket, uint64_t unit)
{
    if (bucket == 0)
        return unit;
    return bucket % 2 ? unit << (bucket + 1) / 2 : 3 * unit << (bucket / 2 - 1);
}

void histogram_record(struct histogram *histogram, uint64_t value, uint64_t unit)
{
    size_t bucket = 0;

    while (bucket < HISTOGRAM_BUCKETS - 1 && value > histogram_bound(bucket, unit))
        bucket++;
    histogram->buckets[bucket]++;
    histogram->count++;
    histogram->sum += value;
}

uint64_t histogram_quantile(const struct histogram *histogram, double quantile, uint64_t unit)
{
    double rank = quantile * (double)histogram->count;

    for (size_t bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        double count = (double)histogram->buckets[bucket];

        if (count > 0 && rank <= count) {
            uint64_t low = bucket ? histogram_bound(bucket - 1, unit) : 0;

            return low + (uint64_t)((double)(histogram_bound(bucket, unit) - low) * rank / count);
        }
        rank -= count;
    }
    return 0;
}

uint64_t model_stats_requests(const struct model_stats *stats)
{
    uint64_t requests = 0;

    for (int code = 0; code < STATUS_CODE_COUNT; code++)
        requests += stats->outcomes[code];
    return requests;
}
