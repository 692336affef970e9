#include "base/external_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static status *require_regular(const struct stat *info, const char *shown)
{
    REQUIRE(!S_ISDIR(info->st_mode), "\"%s\" is a folder, not a file", shown);
    REQUIRE(S_ISREG(info->st_mode), "\"%s\" is not a regular file", shown);
    return NULL;
}

/* Looks before opening, since opening a device can act on it, and after, since the path can change. */
static status *open_regular(const char *path, const char *shown, int flags, int *out_fd)
{
    struct stat info;

    if (stat(path, &info) < 0)
        return status_from_errno(errno, "cannot open \"%s\"", shown);
    TRY(require_regular(&info, shown));

    SCOPED(close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | flags);

    if (fd < 0 || fstat(fd, &info) < 0)
        return status_from_errno(errno, "cannot open \"%s\"", shown);
    TRY(require_regular(&info, shown));
    *out_fd = TAKE_FD(fd);
    return NULL;
}

status *regular_file_open(const char *path, int *out_fd)
{
    return open_regular(path, path, 0, out_fd);
}

static bool climbs_out(const char *name)
{
    if (name[0] == '/')
        return true;
    for (const char *part = name; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");

        if (length == 2 && part[0] == '.' && part[1] == '.')
            return true;
        part += length;
    }
    return false;
}

/* Both are real paths. */
static bool lies_under(const char *path, const char *folder)
{
    size_t length = strlen(folder);

    return strncmp(path, folder, length) == 0 && (path[length] == '/' || length == 1);
}

status *external_file_open(const char *model_path, const char *name, int *out_fd)
{
    SCOPED(free) char *given = strdup(model_path);
    char joined[PATH_MAX];
    char real_file[PATH_MAX];
    char real[PATH_MAX];

    TRY_ALLOC(given);
    REQUIRE(name[0] && !climbs_out(name), "external data \"%s\" is outside the model's folder", name);

    const char *folder = dirname(given);

    if ((size_t)snprintf(joined, sizeof joined, "%s/%s", folder, name) >= sizeof joined)
        return TOO_LARGE("the path of external data \"%s\" is too long", name);
    if (!realpath(joined, real_file))
        return status_from_errno(errno, "cannot open external data \"%s\"", joined);

    bool inside = (realpath(folder, real) && lies_under(real_file, real)) ||
                  (realpath(model_path, real) && lies_under(real_file, dirname(real)));

    REQUIRE(inside, "external data \"%s\" is a link that leads outside the model's folder", name);
    return open_regular(real_file, joined, O_NOFOLLOW, out_fd);
}
