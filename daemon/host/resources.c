#include "daemon/host/resources.h"

#include "base/arithmetic.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* For what no budget counts: stacks, libraries, oneDNN's and libgomp's own allocations, socket buffers. */
#define MIN_HEADROOM_BYTES (96 * MIB)

/* The number at `index` in a short file, or -1. */
static long read_number(const char *path, int index)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    char line[128] = "";
    char *position = line;
    long number = -1;

    if (fd < 0)
        return -1;
    if (read(fd, line, sizeof line - 1) > 0)
        for (; index >= 0; index--)
            number = strtol(position, &position, 10);
    close(fd);
    return number;
}

/* A core goes by the number of its first hardware thread. */
static int count_cores(const char *root, const cpu_set_t *cpus)
{
    cpu_set_t cores;

    CPU_ZERO(&cores);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        char path[PATH_MAX];

        if (!CPU_ISSET(cpu, cpus))
            continue;
        snprintf(path, sizeof path, "%s/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", root,
                 cpu);
        long first = read_number(path, 0);
        CPU_SET(first >= 0 && first < CPU_SETSIZE ? first : cpu, &cores);
    }
    return CPU_COUNT(&cores);
}

struct host host_survey(const char *root, const cpu_set_t *cpus)
{
    return (struct host){
        .cpus = CPU_COUNT(cpus),
        .cores = count_cores(root, cpus),
        .memory_bytes = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE),
        .cgroup = cgroup_read_limits(root),
        .omp_num_threads = getenv("OMP_NUM_THREADS"),
        .omp_thread_limit = getenv("OMP_THREAD_LIMIT"),
    };
}

/* The first of a list, such as "4,2"; 0 unless that is a positive number. */
static int parse_count(const char *text)
{
    char *end;
    long count = text ? strtol(text, &end, 10) : 0;

    return count > 0 && (!*end || *end == ',' || *end == ' ') ? (int)MIN(count, INT_MAX) : 0;
}

static void cap(struct thread_budget *budget, int limit, const char *source)
{
    if (limit > 0 && limit < budget->threads) {
        budget->threads = limit;
        budget->source = source;
    }
}

static struct thread_budget within_host(const struct host *host, int threads, const char *source)
{
    struct thread_budget budget = { threads, source };

    cap(&budget, host->cpus, "affinity");
    /* Rounded down: a team that outruns its quota is frozen for the rest of each period. */
    cap(&budget, host->cgroup.cpus > 0 ? (int)CLAMP(host->cgroup.cpus, 1, INT_MAX) : 0, "cgroup");
    return budget;
}

#define COMPLAIN(budget, ...) snprintf((budget).complaint, sizeof(budget).complaint, __VA_ARGS__)

struct thread_budget host_thread_budget(const struct host *host, int configured)
{
    struct thread_budget natural = within_host(host, host->cores, "affinity");
    int available = within_host(host, INT_MAX, "").threads;
    int asked = parse_count(host->omp_num_threads);

    if (configured) {
        struct thread_budget budget = { configured, "--threads" };

        if (configured > available)
            COMPLAIN(budget, "--threads %d oversubscribes the %d CPUs that are available", configured,
                     available);
        return budget;
    }

    struct thread_budget budget = asked ? within_host(host, asked, "OMP_NUM_THREADS") : natural;
    cap(&budget, parse_count(host->omp_thread_limit), "OMP_THREAD_LIMIT");
    if (asked > available)
        COMPLAIN(budget,
                 "OMP_NUM_THREADS=%d would oversubscribe the %d CPUs that are available, so %d are used",
                 asked, available, budget.threads);
    else if (budget.threads == 1 && natural.threads > 1)
        COMPLAIN(budget, "%s=1 leaves all but one of %d cores unused; unset it, or pass --threads",
                 budget.source, natural.threads);
    else if (!asked && host->omp_num_threads && *host->omp_num_threads)
        COMPLAIN(budget, "OMP_NUM_THREADS=\"%.40s\" is not a positive number, and is ignored",
                 host->omp_num_threads);
    return budget;
}

struct memory_budget host_memory_budget(const struct host *host, size_t configured_bytes)
{
    bool is_confined = host->cgroup.memory_bytes && host->cgroup.memory_bytes < host->memory_bytes;
    size_t total_bytes = is_confined ? host->cgroup.memory_bytes : host->memory_bytes;
    /* Outside a cgroup the clients live in the same memory. */
    size_t headroom_bytes =
        MAX(total_bytes / (is_confined ? 8 : 4), MIN(MIN_HEADROOM_BYTES, total_bytes / 2));

    if (configured_bytes)
        return (struct memory_budget){ configured_bytes, "--memory-limit" };
    return (struct memory_budget){ total_bytes - headroom_bytes, is_confined ? "cgroup" : "host" };
}

size_t host_resident_bytes(void)
{
    long pages = read_number("/proc/self/statm", 1);

    return pages > 0 ? (size_t)pages * (size_t)sysconf(_SC_PAGESIZE) : 0;
}
