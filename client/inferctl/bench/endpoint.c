#include "client/inferctl/bench/endpoint.h"

#include "client/inferctl/command.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/un.h>

DEFINE_SCOPED(struct addrinfo *, freeaddrinfo)

enum {
    SEND_PATIENCE_S = 30
};

status *endpoint_connect(const struct endpoint *endpoint, int *out_fd)
{
    SCOPED(close) int fd = socket(endpoint->address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct timeval patience = { SEND_PATIENCE_S };

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0 ||
        connect(fd, (const struct sockaddr *)&endpoint->address, endpoint->address_bytes) < 0)
        return status_new(STATUS_UNAVAILABLE, "cannot connect to %s: %s", endpoint->url, strerror(errno));
    if (endpoint->address.ss_family != AF_UNIX)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    *out_fd = TAKE_FD(fd);
    return NULL;
}

static status *init_unix(struct endpoint *endpoint, const char *path)
{
    struct sockaddr_un address = { AF_UNIX };

    if (strlen(path) >= sizeof address.sun_path)
        return USAGE("a socket's path may have at most %zu bytes", sizeof address.sun_path - 1);
    memcpy(address.sun_path, path, strlen(path));
    memcpy(&endpoint->address, &address, sizeof address);
    endpoint->address_bytes = sizeof address;
    text_append_string(&endpoint->authority, "localhost");
    return text_status(&endpoint->authority);
}

static status *resolve(struct endpoint *endpoint)
{
    SCOPED(freeaddrinfo) struct addrinfo *addresses = NULL;
    SCOPED(status_free) status *failure = NULL;
    const char *host = text_string(&endpoint->authority);
    bool is_bracketed = *host == '[';
    size_t length = strcspn(host + is_bracketed, is_bracketed ? "]" : ":");
    const char *colon = strchr(host + is_bracketed + length, ':');
    SCOPED(free) char *name = strndup(host + is_bracketed, length);

    TRY_ALLOC(name);

    int error = getaddrinfo(name, colon ? colon + 1 : "80", &(struct addrinfo){ .ai_socktype = SOCK_STREAM },
                            &addresses);

    if (error)
        return status_new(STATUS_UNAVAILABLE, "cannot resolve \"%s\": %s", host, gai_strerror(error));
    for (const struct addrinfo *each = addresses; each; each = each->ai_next) {
        SCOPED(close) int fd = -1;

        memcpy(&endpoint->address, each->ai_addr, each->ai_addrlen);
        endpoint->address_bytes = each->ai_addrlen;
        status_free(failure);
        if (!(failure = endpoint_connect(endpoint, &fd)))
            break;
    }
    return TAKE(failure);
}

status *endpoint_init(struct endpoint *endpoint, const char *url)
{
    endpoint->url = url;
    if (strncmp(url, "unix:", 5) == 0)
        return init_unix(endpoint, url + 5);
    if (strncmp(url, "http://", 7) == 0)
        url += 7;
    if (strstr(url, "://") || !*url)
        return USAGE("--url takes http://HOST:PORT or unix:PATH, not \"%s\"", endpoint->url);

    const char *prefix = url + strcspn(url, "/");
    size_t length = strlen(prefix);

    while (length > 0 && prefix[length - 1] == '/')
        length--;
    text_append(&endpoint->authority, url, prefix - url);
    text_append(&endpoint->prefix, prefix, length);
    TRY(text_status(&endpoint->authority));
    TRY(text_status(&endpoint->prefix));
    return resolve(endpoint);
}

void endpoint_fini(struct endpoint *endpoint)
{
    text_fini(&endpoint->authority);
    text_fini(&endpoint->prefix);
}
