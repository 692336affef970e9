/* What the host has to offer, and the daemon's budgets of threads and memory that follow from it. */
#pragma once

#include "daemon/host/cgroup.h"

#include <sched.h>

struct host {
    int cpus;  /* In the affinity mask. */
    int cores; /* The physical ones among them. */
    size_t memory_bytes;
    struct cgroup_limits cgroup;
    const char *omp_num_threads; /* From the environment, or NULL. */
    const char *omp_thread_limit;
};

/* `root` is as in cgroup_read_limits(). */
struct host host_survey(const char *root, const cpu_set_t *cpus);

struct thread_budget {
    int threads;
    const char *source;  /* "--threads", "OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "affinity" or "cgroup". */
    char complaint[200]; /* Empty unless a setting cannot be met, or wastes the machine. */
};

/* `configured` is 0 without --threads. */
struct thread_budget host_thread_budget(const struct host *host, int configured);

struct memory_budget {
    size_t bytes;
    const char *source; /* "--memory-limit", "cgroup" or "host". */
};

struct memory_budget host_memory_budget(const struct host *host, size_t configured_bytes);

/* Of this process; 0 without /proc. */
size_t host_resident_bytes(void);
