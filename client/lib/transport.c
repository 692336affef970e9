/* Frames to and from the socket. */
#include "base/array.h"
#include "client/lib/client.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

enum {
    READ_BYTES = 64 << 10,
    MAX_RIDING_RELEASES = 4096,
};

static status *connection_lost(void)
{
    return status_new(STATUS_UNAVAILABLE, "the connection to inferd was lost");
}

void client_fail_take(inferd_client *client, status *failure)
{
    if (client->failure) {
        status_free(failure);
        return;
    }
    client->failure = failure;
    if (client->socket >= 0)
        shutdown(client->socket, SHUT_RDWR);
    descriptor_queue_fini(&client->descriptors);
    result_fail_all(client);
}

/* Delivers the whole frames that are in hand, and makes room for the rest of the next one. */
static status *deliver_frames(inferd_client *client)
{
    size_t start = 0;
    size_t needed = 0;

    while (client->incoming_bytes - start >= NATIVE_HEADER_BYTES) {
        struct native_header header;

        TRY(native_decode_header(client->incoming + start, NATIVE_MAX_REPLY_BYTES, &header));
        if (header.frame_bytes > client->incoming_bytes - start) {
            needed = header.frame_bytes;
            break;
        }
        TRY(result_deliver(client, client->incoming + start, header.frame_bytes));
        start += header.frame_bytes;
    }
    client->incoming_bytes -= start;
    if (start > 0)
        memmove(client->incoming, client->incoming + start, client->incoming_bytes);
    if (client->incoming_bytes == 0 && client->incoming_capacity > 16 * READ_BYTES) {
        free(TAKE(client->incoming));
        client->incoming_capacity = 0;
    }
    return ARRAY_RESERVE(client->incoming, client->incoming_capacity, needed);
}

static status *read_once(inferd_client *client, int flags)
{
    TRY(ARRAY_RESERVE(client->incoming, client->incoming_capacity, READ_BYTES));

    ssize_t received =
        descriptors_receive(client->socket, client->incoming + client->incoming_bytes,
                            client->incoming_capacity - client->incoming_bytes, &client->descriptors, flags);

    if (received < 0 && errno == EAGAIN)
        return NULL;
    if (received <= 0)
        return connection_lost();
    client->incoming_bytes += (size_t)received;
    return deliver_frames(client);
}

void client_receive(inferd_client *client, int64_t deadline_ns)
{
    if (client->failure)
        return;
    if (deadline_ns != NO_DEADLINE) {
        int64_t left_ns = deadline_ns - clock_now_ns();
        struct timespec left = { left_ns / NS_PER_S, left_ns % NS_PER_S };

        if (left_ns > 0 && ppoll(&(struct pollfd){ client->socket, POLLIN, 0 }, 1, &left, NULL) <= 0)
            return;
    }

    status *failure = read_once(client, deadline_ns == NO_DEADLINE ? 0 : MSG_DONTWAIT);

    if (failure)
        client_fail_take(client, failure);
}

/* The daemon stops reading from a client that does not read, so a full socket must not stop us reading. */
static void wait_for_room(inferd_client *client)
{
    struct pollfd watch = { client->socket, POLLIN | POLLOUT, 0 };

    if (poll(&watch, 1, -1) > 0 && (watch.revents & POLLIN))
        client_receive(client, 0);
}

/* A daemon that hung up may have said why. */
static void read_last_words(inferd_client *client)
{
    shutdown(client->socket, SHUT_RDWR);
    while (!client->failure)
        client_receive(client, NO_DEADLINE);
}

static status *write_frame(inferd_client *client, size_t frame_bytes, const int *fds, size_t fd_count)
{
    for (size_t done = 0; done < frame_bytes;) {
        ssize_t sent = descriptors_send(client->socket, client->outgoing + done, frame_bytes - done, fds,
                                        done ? 0 : fd_count, MSG_DONTWAIT);

        if (sent >= 0)
            done += (size_t)sent;
        else if (errno == EAGAIN)
            wait_for_room(client);
        else if (done == 0 && errno != EPIPE && errno != ECONNRESET)
            return status_from_errno(errno, "cannot send to inferd");
        else
            read_last_words(client);
        if (client->failure)
            return status_clone(client->failure);
    }
    return NULL;
}

status *client_send(inferd_client *client, struct native_message *message, const int *fds)
{
    TRY(client_check(client));

    size_t riding = MIN(client->release_count, (size_t)MAX_RIDING_RELEASES);
    size_t frame_bytes;

    if (riding > 0)
        message->release =
            (struct native_numbers){ client->releases + client->release_count - riding, riding };
    TRY(native_measure(message, NATIVE_MAX_REQUEST_BYTES, &frame_bytes));
    TRY(ARRAY_RESERVE(client->outgoing, client->outgoing_capacity, frame_bytes));
    native_encode(message, client->outgoing, frame_bytes);
    client->release_count -= riding;
    return write_frame(client, frame_bytes, fds, message->header.descriptor_count);
}

void client_update_event(inferd_client *client)
{
    bool wanted = !list_is_empty(&client->finished);
    eventfd_t count;

    if (client->event_fd < 0 || wanted == client->event_is_set)
        return;
    if (wanted)
        eventfd_write(client->event_fd, 1);
    else
        eventfd_read(client->event_fd, &count);
    client->event_is_set = wanted;
}

static status *open_poll_fd(inferd_client *client)
{
    TRY(client_check(client));

    struct epoll_event readable = { .events = EPOLLIN };
    SCOPED(close) int poll_fd = epoll_create1(EPOLL_CLOEXEC);
    SCOPED(close) int event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    if (poll_fd < 0 || event_fd < 0 || epoll_ctl(poll_fd, EPOLL_CTL_ADD, client->socket, &readable) < 0 ||
        epoll_ctl(poll_fd, EPOLL_CTL_ADD, event_fd, &readable) < 0)
        return status_from_errno(errno, "cannot make a descriptor to poll");
    client->poll_fd = TAKE_FD(poll_fd);
    client->event_fd = TAKE_FD(event_fd);
    client_update_event(client);
    return NULL;
}

static status *get_poll_fd(inferd_client *client, int *out_fd)
{
    REQUIRE_GIVEN(client);
    REQUIRE_GIVEN(out_fd);
    if (client->poll_fd < 0)
        TRY(open_poll_fd(client));
    *out_fd = client->poll_fd;
    return NULL;
}

inferd_error *inferd_poll_fd(inferd_client *client, int *out_fd)
{
    return as_error(get_poll_fd(client, out_fd));
}
