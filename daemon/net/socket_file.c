#include "daemon/net/socket_file.h"

#include "daemon/access/peer.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define CANNOT_CREATE "cannot create it (--socket or INFERD_SOCKET chooses another path)"

enum {
    DEFAULT_MODE = 0660,
    LOCK_TRIES = 100,
    LOCK_PAUSE_US = 2000,
};

static status *choose_path(const struct config *config, struct sockaddr_un *address)
{
    const char *path = config->socket ? config->socket : getenv("INFERD_SOCKET");
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    char usual[PATH_MAX];

    if (!path || !*path) {
        snprintf(usual, sizeof usual, "%s/inferd.sock", runtime && *runtime ? runtime : "/run/inferd");
        path = usual;
    }
    if (strlen(path) >= sizeof address->sun_path)
        return TOO_LARGE("the socket's path \"%s\" has %zu bytes, and Linux allows %zu", path, strlen(path),
                         sizeof address->sun_path - 1);
    address->sun_family = AF_UNIX;
    memcpy(address->sun_path, path, strlen(path) + 1);
    return NULL;
}

static status *create_folder(struct sockaddr_un address)
{
    mode_t previous = umask(0);
    int result = mkdir(dirname(address.sun_path), 0755);

    umask(previous);
    return result == 0 || errno == EEXIST ? NULL : status_from_errno(errno, CANNOT_CREATE);
}

/* Keeps two daemons that start together from each taking the other's socket for stale. Anyone can lock a
 * shared folder, so this does not insist. Returns the descriptor that holds the lock, or -1. */
static int lock_folder(struct sockaddr_un address)
{
    int fd = open(dirname(address.sun_path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    for (int tries = 0; fd >= 0 && tries < LOCK_TRIES && flock(fd, LOCK_EX | LOCK_NB) != 0; tries++)
        usleep(LOCK_PAUSE_US);
    return fd;
}

static status *remove_stale(const struct sockaddr_un *address)
{
    SCOPED(close) int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct stat file;

    if (lstat(address->sun_path, &file) != 0)
        return NULL;
    REQUIRE(S_ISSOCK(file.st_mode), "it exists and is not a socket");
    if (connect(probe, (const struct sockaddr *)address, sizeof *address) == 0 || errno == EAGAIN)
        return status_new(STATUS_UNAVAILABLE, "another daemon is already listening there");
    if (errno != ECONNREFUSED)
        return status_from_errno(errno, "cannot tell whether it is in use");
    if (unlink(address->sun_path) != 0)
        return status_from_errno(errno, "cannot remove the stale socket");
    return NULL;
}

/* Through the umask, since a chmod() would follow a link that someone had put there meanwhile. */
static int bind_with_mode(int fd, const struct sockaddr_un *address, mode_t mode)
{
    mode_t previous = umask(~mode & 0777);
    int result = bind(fd, (const struct sockaddr *)address, sizeof *address);

    umask(previous);
    return result;
}

static status *create(struct socket_file *file, int fd, mode_t mode, gid_t group)
{
    TRY(create_folder(file->address));

    SCOPED(close) int lock = lock_folder(file->address);
    const char *path = file->address.sun_path;
    struct stat created;

    TRY(remove_stale(&file->address));
    if (bind_with_mode(fd, &file->address, mode) != 0 || lstat(path, &created) != 0)
        return status_from_errno(errno, CANNOT_CREATE);
    file->device = created.st_dev;
    file->inode = created.st_ino;
    if (group != NO_GROUP && lchown(path, (uid_t)-1, group) != 0)
        return status_from_errno(errno, "cannot give it to group %u", (unsigned)group);
    if (listen(fd, INT_MAX) != 0)
        return status_from_errno(errno, "cannot listen");
    return NULL;
}

static status *resolve_group(const struct config *config, gid_t *out_group)
{
    *out_group = NO_GROUP;
    if (config->socket_group)
        TRY_CONTEXT(group_resolve(config->socket_group, out_group), "socket_group");
    return NULL;
}

/* As create() does, this allows for one missing folder. */
static status *check_creation(struct sockaddr_un address, gid_t group)
{
    struct stat file;

    REQUIRE(lstat(address.sun_path, &file) != 0, "it exists and is not a socket");
    if (errno != ENOENT)
        return status_from_errno(errno, CANNOT_CREATE);

    char *folder = dirname(address.sun_path);

    if (access(folder, W_OK | X_OK) != 0 && (errno != ENOENT || access(dirname(folder), W_OK | X_OK) != 0))
        return status_from_errno(errno, CANNOT_CREATE);
    if (group != NO_GROUP && geteuid() != 0 && group != getegid() && !group_member(group))
        return status_from_errno(EPERM, "cannot give it to group %u", (unsigned)group);
    return NULL;
}

status *socket_file_check(const struct config *config, bool *out_exists)
{
    struct sockaddr_un address = { 0 };
    struct stat file;
    gid_t group;

    TRY(choose_path(config, &address));
    TRY(resolve_group(config, &group));
    *out_exists = lstat(address.sun_path, &file) == 0 && S_ISSOCK(file.st_mode);
    if (!*out_exists)
        TRY_CONTEXT(check_creation(address, group), "socket \"%s\"", address.sun_path);
    return NULL;
}

status *socket_file_listen(struct socket_file *file, const struct config *config, int *out_fd)
{
    SCOPED(close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    gid_t group;

    if (fd < 0)
        return status_from_errno(errno, "cannot create a socket");
    TRY(choose_path(config, &file->address));
    TRY(resolve_group(config, &group));
    TRY_CONTEXT(create(file, fd, config->socket_mode < 0 ? DEFAULT_MODE : (mode_t)config->socket_mode, group),
                "socket \"%s\"", file->address.sun_path);
    *out_fd = TAKE_FD(fd);
    return NULL;
}

void socket_file_remove(struct socket_file *file)
{
    struct stat found;

    if (file->inode && lstat(file->address.sun_path, &found) == 0 && found.st_dev == file->device &&
        found.st_ino == file->inode)
        unlink(file->address.sun_path);
    file->inode = 0;
}
