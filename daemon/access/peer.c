#include "daemon/access/peer.h"

#include "base/hash.h"
#include "base/process_name.h"

#include <arpa/inet.h>
#include <errno.h>
#include <grp.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

/* The peer's supplementary groups when it connected. Any failure counts as not being a member. */
static bool is_in_group(int fd, gid_t group)
{
    socklen_t bytes = 0;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &bytes) == 0 || errno != ERANGE)
        return false;
    SCOPED(free) gid_t *groups = malloc(bytes);
    if (!groups || getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &bytes) != 0)
        return false;
    for (size_t i = 0; i < bytes / sizeof *groups; i++)
        if (groups[i] == group)
            return true;
    return false;
}

static bool is_admin(const struct access *access, int fd, const struct ucred *credentials)
{
    if (credentials->uid == 0 || credentials->uid == geteuid())
        return true;
    return access->admin_group != NO_GROUP &&
           (credentials->gid == access->admin_group || is_in_group(fd, access->admin_group));
}

static status *read_credentials(int fd, struct ucred *out_credentials)
{
    socklen_t bytes = sizeof *out_credentials;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, out_credentials, &bytes) != 0)
        return status_from_errno(errno, "cannot read the peer's credentials");
    return NULL;
}

static status *identify(struct peer *peer, const struct access *access, uid_t uid, uint64_t process)
{
    TRY(users_acquire(access->users, uid, &peer->user));

    status *failure = process_acquire(peer->user, process, &peer->process);
    user_unref(peer->user);
    return failure;
}

static status *init_local(struct peer *peer, const struct access *access, int fd)
{
    /* The process id is 0 for a peer in a PID namespace that we cannot see into. Each such connection then
     * counts as a process, with a number above any real one. */
    static uint64_t next_unseen_process = (uint64_t)1 << 32;
    struct ucred credentials;

    TRY(read_credentials(fd, &credentials));
    *peer = (struct peer){ .is_admin = is_admin(access, fd, &credentials) };
    TRY(identify(peer, access, credentials.uid,
                 credentials.pid > 0 ? (uint64_t)credentials.pid : next_unseen_process++));
    peer->process->pid = credentials.pid;
    snprintf(peer->process->name, sizeof peer->process->name, "%s", process_name(credentials.pid).text);
    return NULL;
}

static status *init_remote(struct peer *peer, const struct access *access, int fd)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = { .v6 = { 0 } };
    socklen_t bytes = sizeof address;

    if (getpeername(fd, &address.any, &bytes) != 0)
        return status_from_errno(errno, "cannot read the peer's address");
    *peer = (struct peer){ .is_remote = true, .is_admin = access->config->http_admin };
    TRY(identify(peer, access, REMOTE_UID,
                 address.any.sa_family == AF_INET6
                     ? hash_bytes(&address.v6.sin6_addr, sizeof address.v6.sin6_addr)
                     : address.v4.sin_addr.s_addr));

    const struct in6_addr *v6 = &address.v6.sin6_addr;
    char *name = peer->process->name;

    if (address.any.sa_family != AF_INET6)
        inet_ntop(AF_INET, &address.v4.sin_addr, name, INET6_ADDRSTRLEN);
    else if (IN6_IS_ADDR_V4MAPPED(v6))
        inet_ntop(AF_INET, &v6->s6_addr32[3], name, INET6_ADDRSTRLEN);
    else
        inet_ntop(AF_INET6, v6, name, INET6_ADDRSTRLEN);
    return NULL;
}

status *peer_init(struct peer *peer, const struct access *access, int fd, bool is_remote)
{
    return is_remote ? init_remote(peer, access, fd) : init_local(peer, access, fd);
}

status *peer_init_self(struct peer *peer, const struct access *access)
{
    *peer = (struct peer){ .is_admin = true };
    return identify(peer, access, geteuid(), (uint64_t)getpid());
}

void peer_review(struct peer *peer, const struct access *access, int fd)
{
    struct ucred credentials;

    if (peer->is_remote)
        peer->is_admin = access->config->http_admin;
    else
        peer->is_admin =
            status_consume(read_credentials(fd, &credentials)) && is_admin(access, fd, &credentials);
}

void peer_fini(struct peer *peer)
{
    if (peer->process)
        process_unref(TAKE(peer->process));
    peer->user = NULL;
}

status *peer_require_admin(const struct peer *peer, const char *action)
{
    if (peer->is_admin)
        return NULL;
    if (peer->is_remote)
        return status_new(STATUS_PERMISSION_DENIED, "not allowed to %s over TCP without --http-admin",
                          action);
    return status_new(
        STATUS_PERMISSION_DENIED,
        "user %u is not allowed to %s: that takes root, the daemon's own user or its admin group",
        (unsigned)peer->user->uid, action);
}

bool peer_may_see(const struct peer *peer, const struct user *owner)
{
    return !owner || (peer && peer->user == owner);
}

status *group_resolve(const char *group, gid_t *out_gid)
{
    if (*group && strspn(group, "0123456789") == strlen(group)) {
        unsigned long long number = strtoull(group, NULL, 10);

        REQUIRE(number < NO_GROUP, "%s is too large for a group id", group);
        *out_gid = (gid_t)number;
        return NULL;
    }
    /* The entry holds the names of all the members. */
    for (size_t bytes = 4 * KIB;; bytes *= 4) {
        SCOPED(free) char *storage = malloc(bytes);
        struct group entry;
        struct group *found = NULL;

        TRY_ALLOC(storage);
        int error = getgrnam_r(group, &entry, storage, bytes, &found);
        if (found) {
            *out_gid = found->gr_gid;
            return NULL;
        }
        if (error != ERANGE || bytes >= 16 * MIB)
            return status_new(STATUS_NOT_FOUND, "there is no group \"%s\"", group);
    }
}
