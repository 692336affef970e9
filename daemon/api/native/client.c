#include "daemon/api/native/client.h"

#include "daemon/api/native/native.h"
#include "daemon/api/native/sessions.h"

#include <sys/socket.h>

enum {
    /* Bounds the reads that take in what a client had sent before the daemon began to drain. */
    MAX_LAST_READS = 64,
};

static void client_free(struct native_client *client)
{
    input_fini(client);
    output_fini(client);
    handles_fini(&client->handles, client->api->offload);
    sessions_close_all(client);
    connection_free(client->connection);
    free(client);
}

static void poll_closed(uv_handle_t *handle)
{
    struct native_client *client = CONTAINER_OF(handle, struct native_client, poll);

    client->is_poll_closed = true;
    client_changed(client);
}

void client_close(struct native_client *client)
{
    if (client->is_closed)
        return;
    client->is_closed = true;
    input_set_active(client, false);
    uv_close((uv_handle_t *)&client->poll, poll_closed);
    shutdown(client->connection->fd, SHUT_RDWR);
    LIST_FOR_EACH_SAFE(struct native_request, request, &client->requests, link)
        if (request->cancel)
            request->cancel(request);
}

void client_refuse_take(struct native_client *client, uint64_t id, status *failure)
{
    log_debug("closing a connection of user %u: %s", (unsigned)client->peer->user->uid,
              status_message(failure));
    output_fail_take(client, id, failure);
    client_close(client);
}

static void socket_ready(uv_poll_t *poll, int error, int events)
{
    struct native_client *client = CONTAINER_OF(poll, struct native_client, poll);

    if (error) {
        client_close(client);
        return;
    }
    if (events & UV_WRITABLE)
        output_flush(client);
    if (events & UV_READABLE)
        input_serve(client);
    client_changed(client);
}

static void watch(struct native_client *client)
{
    bool reads = !output_is_backed_up(client);
    bool writes = client->output.bytes > 0 && !timer_is_active(&client->output.retry);
    int events = (reads && !client->input.has_whole_frame ? UV_READABLE : 0) | (writes ? UV_WRITABLE : 0);

    input_set_active(client, reads);
    if (events != client->events)
        uv_poll_start(&client->poll, events, socket_ready);
    client->events = events;
}

static void settle(struct task *task)
{
    struct native_client *client = CONTAINER_OF(task, struct native_client, settle);
    bool has_requests = !list_is_empty(&client->requests);

    if (client->is_closed) {
        if (client->is_poll_closed && !has_requests)
            client_free(client);
    } else if (client->is_draining && !has_requests && !client->output.bytes &&
               !client->input.has_whole_frame) {
        client_close(client);
    } else {
        watch(client);
    }
}

void client_changed(struct native_client *client)
{
    loop_defer(client->api->loop, &client->settle);
}

static void drain_client(struct connection *connection)
{
    struct native_client *client = connection->context;

    for (int reads = 0; reads < MAX_LAST_READS && input_serve(client); reads++)
        continue;
    client->is_draining = true;
    client_changed(client);
}

static void abort_client(struct connection *connection)
{
    client_close(connection->context);
}

static bool is_mid_request(const struct connection *connection)
{
    const struct native_client *client = connection->context;

    return client->input.large;
}

status *native_accept(struct connection *connection, void *service)
{
    const struct api *api = service;
    SCOPED(free) struct native_client *client = calloc(1, sizeof *client);

    TRY_ALLOC(client);
    int error = uv_poll_init(loop_uv(api->loop), &client->poll, connection->fd);
    if (error)
        return status_from_errno(-error, "cannot watch the socket");
    client->connection = connection;
    client->api = api;
    client->peer = &connection->peer;
    client->settle.run = settle;
    list_init(&client->requests);
    list_init(&client->sessions);
    handles_init(&client->handles, connection->peer.process);
    input_init(client);
    output_init(client);
    connection->context = client;
    connection->drain = drain_client;
    connection->abort = abort_client;
    connection->is_mid_request = is_mid_request;
    watch(TAKE(client));
    return NULL;
}
