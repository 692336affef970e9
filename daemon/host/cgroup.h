/* The limits that the process's control groups set, of version 1 or 2, its ancestors' included. */
#pragma once

#include <stddef.h>

struct cgroup_limits {
    double cpus;         /* 0 for none. */
    size_t memory_bytes; /* Likewise. */
};

/* `root` stands before every path: "" but in tests. What cannot be read counts as no limit. */
struct cgroup_limits cgroup_read_limits(const char *root);
