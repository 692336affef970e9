#include "daemon/net/listeners.h"

#include "daemon/net/connection.h"
#include "daemon/net/socket_file.h"

#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <systemd/sd-daemon.h>

/* Out of descriptors, a listener stays readable. So it rests, and its clients wait in the backlog. */
#define REST_NS (50 * NS_PER_MS)

enum {
    ACCEPTS_PER_TURN = 64,
    LAST_ACCEPTS = 4096,
};

struct listener {
    struct listeners *listeners;
    int fd;
    bool is_remote;
    bool is_inherited;
    bool is_short; /* Of descriptors, and the log has been told. */
    uv_poll_t poll;
    struct timer rest;
    struct list link;
};

struct listeners {
    const struct config *config;
    struct loop *loop;
    struct connections *connections;
    struct list all;
    struct socket_file file;
};

/* Returns 0, or the error that stopped it before the backlog was empty. */
static int accept_some(struct listener *listener, int limit)
{
    for (int i = 0; i < limit; i++) {
        int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (fd >= 0)
            connections_add_take(listener->listeners->connections, fd, listener->is_remote);
        else if (errno != ECONNABORTED && errno != EINTR)
            return errno == EAGAIN ? 0 : errno;
    }
    return 0;
}

static void readable(uv_poll_t *poll, int poll_error, int events)
{
    struct listener *listener = CONTAINER_OF(poll, struct listener, poll);
    int error = poll_error ? -poll_error : accept_some(listener, ACCEPTS_PER_TURN);

    if (error) {
        if (!listener->is_short)
            log_warning("cannot accept connections at present: %s", uv_strerror(-error));
        uv_poll_stop(poll);
        timer_start(listener->listeners->loop, &listener->rest, clock_now_ns() + REST_NS);
    }
    listener->is_short = error != 0;
}

static void watch(struct timer *timer)
{
    struct listener *listener = CONTAINER_OF(timer, struct listener, rest);

    uv_poll_start(&listener->poll, UV_READABLE, readable);
}

static bool is_loopback(const char *numeric_host)
{
    return strncmp(numeric_host, "127.", 4) == 0 || strncmp(numeric_host, "::ffff:127.", 11) == 0 ||
           strcmp(numeric_host, "::1") == 0;
}

static void announce(const struct listener *listener)
{
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        struct sockaddr_storage storage;
    } address = { .storage = { 0 } };
    socklen_t bytes = sizeof address;
    const char *origin = listener->is_inherited ? ", from the service manager" : "";
    char host[NI_MAXHOST] = "";
    char port[NI_MAXSERV] = "";

    getsockname(listener->fd, &address.any, &bytes);
    if (!listener->is_remote) {
        log_info("listening on %s%s", address.local.sun_path, origin);
        return;
    }
    getnameinfo(&address.any, bytes, host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    log_info(strchr(host, ':') ? "listening on http://[%s]:%s%s" : "listening on http://%s:%s%s", host, port,
             origin);
    if (!listener->listeners->config->http_key && !is_loopback(host))
        log_warning("anyone who can reach port %s may use the models: set --http-key-file", port);
}

static status *add_take(struct listeners *listeners, int fd, bool is_inherited)
{
    SCOPED(close) int owned_fd = fd;
    SCOPED(free) struct listener *listener = calloc(1, sizeof *listener);

    TRY_ALLOC(listener);
    int error = uv_poll_init(loop_uv(listeners->loop), &listener->poll, fd);
    if (error)
        return status_from_errno(-error, "cannot watch a listening socket");
    listener->listeners = listeners;
    listener->fd = TAKE_FD(owned_fd);
    listener->is_remote = sd_is_socket(fd, AF_UNIX, SOCK_STREAM, 1) <= 0;
    listener->is_inherited = is_inherited;
    listener->rest.fire = watch;
    watch(&listener->rest);
    announce(listener);
    list_append(&listeners->all, &TAKE(listener)->link);
    return NULL;
}

static status *inherit(struct listeners *listeners)
{
    int count = sd_listen_fds(0);

    if (count < 0)
        return status_from_errno(-count, "cannot take the sockets of LISTEN_FDS");
    for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + count; fd++) {
        REQUIRE(
            sd_is_socket(fd, AF_UNSPEC, SOCK_STREAM, 1) > 0,
            "descriptor %d of LISTEN_FDS is not a listening stream socket; use ListenStream= and Accept=no",
            fd);
        TRY(add_take(listeners, fd, true));
    }
    return NULL;
}

static status *listen_locally(struct listeners *listeners, const struct config *config)
{
    int fd = -1;

    LIST_FOR_EACH(struct listener, listener, &listeners->all, link)
        if (sd_is_socket_unix(listener->fd, SOCK_STREAM, 1, config->socket, 0) > 0)
            return NULL;
    TRY(socket_file_listen(&listeners->file, config, &fd));
    return add_take(listeners, fd, false);
}

/* Returns the socket, or -1 with errno set. */
static int bind_to(const struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
    /* A name, or every interface, also yields an IPv4 address, which gets a socket of its own. */
    if (address->ai_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 1 }, sizeof(int));
    if (bind(fd, address->ai_addr, address->ai_addrlen) == 0)
        return fd;

    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

static bool has_address(const struct listeners *listeners, const struct addrinfo *address)
{
    LIST_FOR_EACH(struct listener, listener, &listeners->all, link)
        if (sd_is_socket_sockaddr(listener->fd, SOCK_STREAM, address->ai_addr, address->ai_addrlen, 1) > 0)
            return true;
    return false;
}

DEFINE_SCOPED(struct addrinfo *, freeaddrinfo)

/* Succeeds, with *out_exists false, if the address is not one of this host's. */
typedef status *address_user(void *context, const struct addrinfo *address, bool *out_exists);

static status *use_addresses(const char *host_and_port, address_user *use, void *context)
{
    const struct addrinfo hints = { .ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
    SCOPED(freeaddrinfo) struct addrinfo *addresses = NULL;
    struct config_address parts;
    bool any_exists = false;

    TRY(config_split_address(host_and_port, &parts));
    int error = getaddrinfo(*parts.host ? parts.host : NULL, parts.port, &hints, &addresses);
    REQUIRE(!error, "%s", gai_strerror(error));
    for (const struct addrinfo *address = addresses; address; address = address->ai_next) {
        bool exists = true;

        TRY(use(context, address, &exists));
        any_exists |= exists;
    }
    REQUIRE(any_exists, "this host has no such address");
    return NULL;
}

static status *explain_refusal(int error, bool *out_exists)
{
    *out_exists = error != EAFNOSUPPORT && error != EADDRNOTAVAIL;
    return *out_exists ? status_from_errno(error, "cannot listen") : NULL;
}

static status *listen_remotely(void *listeners, const struct addrinfo *address, bool *out_exists)
{
    if (has_address(listeners, address))
        return NULL;

    int fd = bind_to(address);

    if (fd < 0)
        return explain_refusal(errno, out_exists);
    if (listen(fd, INT_MAX) == 0)
        return add_take(listeners, fd, false);

    status *failure = status_from_errno(errno, "cannot listen");

    close(fd);
    return failure;
}

/* It only binds, so that no client can connect meanwhile. A service manager may hold a privileged port. */
static status *try_address(void *has_daemon, const struct addrinfo *address, bool *out_exists)
{
    SCOPED(close) int fd = bind_to(address);

    if (fd >= 0 || (*(const bool *)has_daemon && (errno == EADDRINUSE || errno == EACCES)))
        return NULL;
    return explain_refusal(errno, out_exists);
}

status *listeners_check_port(const struct config *config, bool has_daemon)
{
    if (config->http)
        TRY_CONTEXT(use_addresses(config->http, try_address, &has_daemon), "--http %s", config->http);
    return NULL;
}

DEFINE_SCOPED(struct listeners *, listeners_free)

status *listeners_new(const struct config *config, struct loop *loop, struct connections *connections,
                      struct listeners **out_listeners)
{
    SCOPED(listeners_free) struct listeners *listeners = calloc(1, sizeof *listeners);

    TRY_ALLOC(listeners);
    *listeners = (struct listeners){ .config = config, .loop = loop, .connections = connections };
    list_init(&listeners->all);
    TRY(inherit(listeners));
    /* The port first, so that whoever finds the socket can count on both. */
    if (config->http)
        TRY_CONTEXT(use_addresses(config->http, listen_remotely, listeners), "--http %s", config->http);
    TRY(listen_locally(listeners, config));
    *out_listeners = TAKE(listeners);
    return NULL;
}

void listeners_accept_backlog(struct listeners *listeners)
{
    /* First, so that no client joins a backlog that nobody will accept. */
    socket_file_remove(&listeners->file);
    listeners->file = (struct socket_file){ 0 };
    LIST_FOR_EACH(struct listener, listener, &listeners->all, link)
        if (!listener->is_inherited)
            accept_some(listener, LAST_ACCEPTS);
}

static void closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct listener, poll));
}

void listeners_free(struct listeners *listeners)
{
    if (!listeners)
        return;
    socket_file_remove(&listeners->file);
    LIST_FOR_EACH_SAFE(struct listener, listener, &listeners->all, link) {
        timer_stop(&listener->rest);
        uv_close((uv_handle_t *)&listener->poll, closed);
        close(listener->fd);
    }
    free(listeners);
}
