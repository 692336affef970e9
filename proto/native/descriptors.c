#include "proto/native/descriptors.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

enum {
    KERNEL_MAX_DESCRIPTORS = 253,
    QUEUE_CAPACITY = 2 * NATIVE_MAX_DESCRIPTORS,
};

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(KERNEL_MAX_DESCRIPTORS * sizeof(int))];
};

void descriptors_close(const int *fds, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fds[i] >= 0)
            close(fds[i]);
}

static void (*close_received)(const int *fds, size_t count) = descriptors_close;

void descriptors_set_closer(void (*closer)(const int *fds, size_t count))
{
    close_received = closer;
}

void descriptor_queue_fini(struct descriptor_queue *queue)
{
    close_received(queue->items, queue->count);
    free(queue->items);
    *queue = (struct descriptor_queue){ 0 };
}

status *descriptor_queue_take(struct descriptor_queue *queue, size_t count, int *out_fds)
{
    size_t arrived = queue->count;
    bool lost = queue->lost;

    if (count == 0)
        return NULL;
    if (lost || arrived < count) {
        descriptor_queue_fini(queue);
        if (lost)
            return status_new(STATUS_OVERLOADED,
                              "a descriptor was lost: too many open files, or out of memory");
        return INVALID("the frame announces %zu descriptors, but %zu came", count, arrived);
    }
    memcpy(out_fds, queue->items, count * sizeof(int));
    queue->count -= count;
    memmove(queue->items, queue->items + count, queue->count * sizeof(int));
    if (queue->count == 0)
        descriptor_queue_fini(queue);
    return NULL;
}

ssize_t descriptors_send(int socket, const void *data, size_t bytes, const int *fds, size_t fd_count,
                         int flags)
{
    union control control;
    struct iovec vector = { (void *)data, bytes };
    struct msghdr message = { .msg_iov = &vector, .msg_iovlen = 1 };
    ssize_t sent;

    if (fd_count > KERNEL_MAX_DESCRIPTORS) {
        errno = EINVAL;
        return -1;
    }
    if (fd_count > 0) {
        memset(&control, 0, sizeof control);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
        memcpy(CMSG_DATA(&control.header), fds, fd_count * sizeof(int));
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
    }
    do
        sent = sendmsg(socket, &message, flags | MSG_NOSIGNAL);
    while (sent < 0 && errno == EINTR);
    return sent;
}

/* Returns false when the queue is full. Whatever is not queued is closed. */
static bool enqueue(struct descriptor_queue *queue, const struct cmsghdr *header)
{
    int fds[KERNEL_MAX_DESCRIPTORS + 1];
    size_t count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);

    memcpy(fds, CMSG_DATA(header), count * sizeof(int));
    if (queue->count + count > QUEUE_CAPACITY) {
        close_received(fds, count);
        return false;
    }
    if (!queue->items)
        queue->items = malloc(QUEUE_CAPACITY * sizeof(int));
    if (!queue->items) {
        close_received(fds, count);
        queue->lost = true;
        return true;
    }
    memcpy(queue->items + queue->count, fds, count * sizeof(int));
    queue->count += count;
    return true;
}

ssize_t descriptors_receive(int socket, void *data, size_t bytes, struct descriptor_queue *queue, int flags)
{
    union control control;
    struct iovec vector = { data, bytes };
    struct msghdr message = {
        .msg_iov = &vector,
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    bool fits = true;
    ssize_t received;

    do
        received = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC);
    while (received < 0 && errno == EINTR);
    if (received < 0)
        return received;

    for (struct cmsghdr *header = CMSG_FIRSTHDR(&message); header; header = CMSG_NXTHDR(&message, header))
        if (header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
            fits &= enqueue(queue, header);
    if (message.msg_flags & MSG_CTRUNC)
        queue->lost = true;
    if (!fits) {
        errno = EPROTO;
        return -1;
    }
    return received;
}
