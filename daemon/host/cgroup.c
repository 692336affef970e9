#include "daemon/host/cgroup.h"

#include "base/scope.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* Version 1 spells "no limit" as a number near 2^63. */
#define NO_LIMIT_FROM 4e18

DEFINE_SCOPED(FILE *, fclose)

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];

    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

/* The number at `index` in the file's first line. 0 for "max", -1 and a missing file. */
static double read_number(const char *folder, const char *name, int index)
{
    SCOPED(fclose) FILE *file = open_in(folder, name);
    char line[64];
    char *position = line;
    double number = 0;

    if (!file || !fgets(line, sizeof line, file))
        return 0;
    for (; index >= 0; index--)
        number = strtod(position, &position);
    return number > 0 && number < NO_LIMIT_FROM ? number : 0;
}

static double tighter(double limit, double other)
{
    return other > 0 && (limit == 0 || other < limit) ? other : limit;
}

static double ratio(double quota, double period)
{
    return period > 0 ? quota / period : 0;
}

/* The two versions name their files differently, so one reader serves every hierarchy. */
static void read_group(const char *folder, struct cgroup_limits *limits)
{
    static const char *const memory_files[] = { "memory.max", "memory.high", "memory.limit_in_bytes" };

    limits->cpus =
        tighter(limits->cpus, ratio(read_number(folder, "cpu.max", 0), read_number(folder, "cpu.max", 1)));
    limits->cpus = tighter(limits->cpus, ratio(read_number(folder, "cpu.cfs_quota_us", 0),
                                               read_number(folder, "cpu.cfs_period_us", 0)));
    for (size_t i = 0; i < sizeof memory_files / sizeof *memory_files; i++)
        limits->memory_bytes =
            (size_t)tighter((double)limits->memory_bytes, read_number(folder, memory_files[i], 0));
}

/* A mount may show only a subtree, as in a container. `group` is then relative to that, or out of sight. */
static void read_ancestors(const char *root, const char *mount_point, const char *subtree, const char *group,
                           struct cgroup_limits *limits)
{
    size_t subtree_bytes = strcmp(subtree, "/") == 0 ? 0 : strlen(subtree);
    const char *relative = strncmp(group, subtree, subtree_bytes) == 0 ? group + subtree_bytes : "";
    size_t top_bytes = strlen(root) + strlen(mount_point);
    char folder[PATH_MAX];

    if (snprintf(folder, sizeof folder, "%s%s%s/", root, mount_point, relative) >= PATH_MAX)
        return;
    for (char *slash; (slash = strrchr(folder + top_bytes, '/'));) {
        *slash = '\0';
        read_group(folder, limits);
    }
}

static bool lists(const char *list, const char *item)
{
    size_t bytes = strlen(item);

    for (const char *at = list; (at = strstr(at, item)); at++)
        if ((at == list || at[-1] == ',') && (at[bytes] == ',' || !at[bytes]))
            return true;
    return false;
}

/* `controller` is NULL for the hierarchy of version 2. */
static void read_hierarchy(const char *root, const char *controller, const char *group,
                           struct cgroup_limits *limits)
{
    SCOPED(fclose) FILE *mounts = open_in(root, "proc/self/mountinfo");
    SCOPED(free) char *line = NULL;
    size_t capacity = 0;

    while (mounts && getline(&line, &capacity, mounts) > 0) {
        const char *tail = strstr(line, " - ");
        char subtree[1024];
        char mount_point[1024];
        char type[16];
        char options[256];

        if (!tail || sscanf(line, "%*s %*s %*s %1023s %1023s", subtree, mount_point) != 2 ||
            sscanf(tail, " - %15s %*s %255s", type, options) != 2)
            continue;
        if (controller ? strcmp(type, "cgroup") == 0 && lists(options, controller)
                       : strcmp(type, "cgroup2") == 0)
            read_ancestors(root, mount_point, subtree, group, limits);
    }
}

struct cgroup_limits cgroup_read_limits(const char *root)
{
    SCOPED(fclose) FILE *groups = open_in(root, "proc/self/cgroup");
    SCOPED(free) char *line = NULL;
    struct cgroup_limits limits = { 0 };
    size_t capacity = 0;

    while (groups && getline(&line, &capacity, groups) > 0) {
        char *rest = line;

        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        if (!group)
            continue;
        if (!*controllers)
            read_hierarchy(root, NULL, group, &limits);
        if (lists(controllers, "cpu"))
            read_hierarchy(root, "cpu", group, &limits);
        if (lists(controllers, "memory"))
            read_hierarchy(root, "memory", group, &limits);
    }
    return limits;
}
