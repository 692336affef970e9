#pragma once

#include <stddef.h>
#include <stdint.h>

struct cache_stats {
    size_t entries;
    size_t bytes;
    uint64_t hits;
    uint64_t misses;
    uint64_t evictions;
};
