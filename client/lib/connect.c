/* Finding the daemon, and the life of a client. */
#include "base/text.h"
#include "base/version.h"
#include "client/lib/client.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

const char *inferd_version(void)
{
    return release_version;
}

static const char *environment(const char *name)
{
    const char *value = secure_getenv(name);

    return value && *value ? value : NULL;
}

/* Returns a socket, or a negated errno. */
static int dial(const char *path)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    size_t length = strlen(path);

    if (length == 0)
        return -ENOENT;
    if (length >= sizeof address.sun_path)
        return -ENAMETOOLONG;
    memcpy(address.sun_path, path, length + 1);

    SCOPED(close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -errno;
    while (connect(fd, (const struct sockaddr *)&address, sizeof address) < 0)
        if (errno != EINTR)
            return -errno;
    return TAKE_FD(fd);
}

static status *dial_first(const char *const *paths, size_t count, int *out_socket)
{
    SCOPED_FINI(text_fini) struct text tried = { 0 };
    bool denied = false;

    for (size_t i = 0; i < count; i++) {
        int fd = dial(paths[i]);

        if (fd >= 0) {
            *out_socket = fd;
            return NULL;
        }
        denied |= fd == -EACCES;
        text_printf(&tried, "%s%s (%s)", i ? ", " : "", paths[i], strerror(-fd));
    }
    if (denied)
        return status_new(
            STATUS_PERMISSION_DENIED,
            "cannot connect to inferd: tried %s. Join the socket's group, which is usually \"inferd\"",
            text_string(&tried));
    return status_new(STATUS_UNAVAILABLE,
                      "inferd is not running: tried %s. Start it with `inferd` or `systemctl start inferd`, "
                      "or set INFERD_SOCKET",
                      text_string(&tried));
}

static status *find_daemon(const char *path, int *out_socket)
{
    const char *runtime = environment("XDG_RUNTIME_DIR");
    char user_path[PATH_MAX];
    const char *defaults[] = { user_path, "/run/inferd/inferd.sock" };

    path = path ? path : environment("INFERD_SOCKET");
    if (path)
        return dial_first(&path, 1, out_socket);
    if (!runtime)
        return dial_first(defaults + 1, 1, out_socket);
    snprintf(user_path, sizeof user_path, "%s/inferd.sock", runtime);
    return dial_first(defaults, 2, out_socket);
}

static status *read_default_priority(uint32_t *out_priority)
{
    const char *value = environment("INFERD_PRIORITY");

    REQUIRE(!value || (value[0] >= '1' && value[0] <= '9' && !value[1]),
            "INFERD_PRIORITY runs from 1 (highest) to 9, not \"%s\"", value);
    *out_priority = value ? (uint32_t)(value[0] - '0') : 0;
    return NULL;
}

static status *client_new(const char *socket_path, inferd_client **out_client)
{
    REQUIRE_GIVEN(out_client);

    SCOPED(inferd_close) inferd_client *client = malloc(sizeof *client);

    TRY_ALLOC(client);
    *client =
        (inferd_client){ .references = 1, .socket = -1, .pid = getpid(), .poll_fd = -1, .event_fd = -1 };
    list_init(&client->finished);
    TRY(read_default_priority(&client->default_priority));
    TRY(find_daemon(socket_path, &client->socket));

    /* A refusal of the hello ends the connection, and so reaches the first real request. */
    struct native_message hello = { .header = { .type = NATIVE_HELLO, .id = ++client->last_id },
                                    .protocol = NATIVE_PROTOCOL };

    TRY(client_send(client, &hello, NULL));
    *out_client = TAKE(client);
    return NULL;
}

inferd_error *inferd_connect(const char *socket_path, inferd_client **out_client)
{
    return as_error(client_new(socket_path, out_client));
}

void inferd_close(inferd_client *client)
{
    if (!client)
        return;

    int fds[] = { TAKE_FD(client->socket), TAKE_FD(client->poll_fd), TAKE_FD(client->event_fd) };

    /* A forked child may hold the socket too, which must not keep our requests and tensors alive. */
    if (fds[0] >= 0 && client->pid == getpid())
        shutdown(fds[0], SHUT_RDWR);
    descriptors_close(fds, ARRAY_COUNT(fds));
    client_fail_take(client, status_new(STATUS_UNAVAILABLE, "the client is closed"));
    LIST_FOR_EACH_SAFE(inferd_result, result, &client->finished, link)
        inferd_result_free(result);
    while (client->idle_stage_count > 0)
        tensor_free_later(client->idle_stages[--client->idle_stage_count]);
    client_unref(client);
}

inferd_client *client_ref(inferd_client *client)
{
    client->references++;
    return client;
}

void client_unref(inferd_client *client)
{
    if (--client->references > 0)
        return;
    mappings_free(client);
    table_fini(&client->pending);
    status_free(client->failure);
    free(client->load_warning);
    free(client->releases);
    free(client->outgoing);
    free(client->incoming);
    free(client);
}

status *client_check(const inferd_client *client)
{
    REQUIRE_GIVEN(client);
    REQUIRE(client->pid == getpid(), "this client belongs to the parent process; connect again after a fork");
    return client->failure ? status_clone(client->failure) : NULL;
}

status *copy_sized(const void *given, void *out_ours, size_t our_bytes)
{
    size_t given_bytes = *(const size_t *)given;

    REQUIRE(given_bytes > sizeof(size_t) && given_bytes <= 4096, "set the structure's `size` to its sizeof");
    for (size_t i = our_bytes; i < given_bytes; i++)
        if (((const char *)given)[i])
            return UNSUPPORTED("an option is set that libinferd %s does not know", release_version);
    memset(out_ours, 0, our_bytes);
    memcpy(out_ours, given, MIN(given_bytes, our_bytes));
    return NULL;
}
