#include "daemon/host/resources.h"
#include "tests/support/unit.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

static char root[32];

static int make_root(void **state)
{
    snprintf(root, sizeof root, "/tmp/inferd-XXXXXX");
    return mkdtemp(root) == NULL;
}

static int remove_one(const char *path, const struct stat *file, int kind, struct FTW *walk)
{
    return remove(path);
}

static int remove_root(void **state)
{
    return nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *name, const char *content)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + 1; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }

    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(content, file);
    fclose(file);
}

static void assert_limits(double cpus, size_t memory_bytes)
{
    struct cgroup_limits limits = cgroup_read_limits(root);

    assert_true(limits.cpus == cpus);
    assert_int_equal(limits.memory_bytes, memory_bytes);
}

static void version_2_takes_the_tightest_of_the_ancestors(void **state)
{
    assert_limits(0, 0);
    put("proc/self/cgroup", "0::/a.slice/inferd.service\n");
    put("proc/self/mountinfo", "20 1 0:5 / /proc rw - proc proc rw\n"
                               "30 1 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
    put("sys/fs/cgroup/a.slice/inferd.service/cpu.max", "max 100000\n");
    put("sys/fs/cgroup/a.slice/inferd.service/memory.max", "max\n");
    assert_limits(0, 0);
    put("sys/fs/cgroup/a.slice/cpu.max", "250000 100000\n");
    put("sys/fs/cgroup/a.slice/memory.max", "8000\n");
    put("sys/fs/cgroup/a.slice/inferd.service/memory.high", "6000\n");
    put("sys/fs/cgroup/other.slice/memory.max", "10\n");
    assert_limits(2.5, 6000);
}

static void version_1_is_found_in_a_containers_subtree(void **state)
{
    put("proc/self/cgroup", "5:cpuset:/elsewhere\n4:cpu,cpuacct:/docker/1f\n3:memory:/docker/1f/inner\n");
    put("proc/self/mountinfo", "31 1 0:27 / /cg/cpuset ro - cgroup cgroup rw,cpuset\n"
                               "32 1 0:28 /docker/1f /cg/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
                               "33 1 0:29 /docker/1f /cg/memory ro - cgroup cgroup rw,memory\n");
    put("cg/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    put("cg/cpu,cpuacct/cpu.cfs_period_us", "50000\n");
    put("cg/memory/memory.limit_in_bytes", "9223372036854771712\n");
    assert_limits(0, 0);
    put("cg/cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
    put("cg/memory/inner/memory.limit_in_bytes", "4096\n");
    assert_limits(4, 4096);
}

static void siblings_in_the_mask_count_as_one_core(void **state)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    for (int cpu = 1; cpu <= 4; cpu++)
        CPU_SET(cpu, &cpus);
    put("sys/devices/system/cpu/cpu1/topology/thread_siblings_list", "0-1\n");
    put("sys/devices/system/cpu/cpu2/topology/thread_siblings_list", "2,4\n");
    put("sys/devices/system/cpu/cpu4/topology/thread_siblings_list", "2,4\n");

    struct host host = host_survey(root, &cpus);
    assert_int_equal(host.cpus, 4);
    assert_int_equal(host.cores, 3);
}

static void the_thread_budget_follows_its_sources_in_order(void **state)
{
    static const struct {
        int flag;
        int threads;
        const char *variable;
        double quota;
        const char *source;
        const char *complaint;
    } cases[] = {
        { 0, 8, NULL, 0, "affinity", NULL },         { 0, 2, NULL, 2.5, "cgroup", NULL },
        { 0, 1, NULL, 0.2, "cgroup", NULL },         { 0, 12, "12", 0, "OMP_NUM_THREADS", NULL },
        { 0, 4, "4,2", 0, "OMP_NUM_THREADS", NULL }, { 0, 16, "64", 0, "affinity", "oversubscribe" },
        { 0, 3, "8", 3, "cgroup", "oversubscribe" }, { 0, 1, "1", 0, "OMP_NUM_THREADS", "unused" },
        { 0, 1, "1", 1, "OMP_NUM_THREADS", NULL },   { 0, 8, "many", 0, "affinity", "ignored" },
        { 1, 1, "64", 0, "--threads", NULL },        { 4, 4, NULL, 2, "--threads", "oversubscribes" },
    };

    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct host host = {
            .cpus = 16, .cores = 8, .cgroup.cpus = cases[i].quota, .omp_num_threads = cases[i].variable
        };
        struct thread_budget budget = host_thread_budget(&host, cases[i].flag);

        assert_int_equal(budget.threads, cases[i].threads);
        assert_string_equal(budget.source, cases[i].source);
        assert_true(cases[i].complaint ? strstr(budget.complaint, cases[i].complaint) != NULL
                                       : !*budget.complaint);
    }
}

static void the_memory_budget_leaves_headroom(void **state)
{
    struct host host = { .memory_bytes = 16 * GIB };

    assert_int_equal(host_memory_budget(&host, 0).bytes, 12 * GIB);
    assert_int_equal(host_memory_budget(&host, 20 * GIB).bytes, 20 * GIB);
    host.cgroup.memory_bytes = 8 * GIB;
    assert_int_equal(host_memory_budget(&host, 0).bytes, 7 * GIB);
    host.cgroup.memory_bytes = 256 * MIB;
    assert_int_equal(host_memory_budget(&host, 0).bytes, 160 * MIB);
    host.cgroup.memory_bytes = 64 * MIB;
    assert_int_equal(host_memory_budget(&host, 0).bytes, 32 * MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(version_2_takes_the_tightest_of_the_ancestors, make_root,
                                        remove_root),
        cmocka_unit_test_setup_teardown(version_1_is_found_in_a_containers_subtree, make_root, remove_root),
        cmocka_unit_test_setup_teardown(siblings_in_the_mask_count_as_one_core, make_root, remove_root),
        cmocka_unit_test(the_thread_budget_follows_its_sources_in_order),
        cmocka_unit_test(the_memory_budget_leaves_headroom),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
