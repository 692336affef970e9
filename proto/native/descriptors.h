/* Bytes and descriptors over a Unix stream socket. These calls follow the socket's blocking mode, retry
 * after a signal, never raise SIGPIPE, and receive descriptors with close-on-exec set. */
#pragma once

#include "proto/native/native.h"

#include <sys/types.h>

/* Descriptors that have arrived and that no frame has taken yet. One read can hold the end of a frame and
 * the start of the next, hence room for two. Zeroed storage is an empty queue. A descriptor that the kernel
 * could not deliver, for lack of free numbers, is counted as lost. */
struct descriptor_queue {
    int *items;
    size_t count;
    bool lost;
};

/* Closes what is left. */
void descriptor_queue_fini(struct descriptor_queue *queue);

/* Moves the oldest `count` to the caller. On failure it closes the queue's descriptors: STATUS_OVERLOADED
 * if some were lost, and STATUS_INVALID_ARGUMENT if they were never sent. */
status *descriptor_queue_take(struct descriptor_queue *queue, size_t count, int *out_fds);

void descriptors_close(const int *fds, size_t count);

/* Has `closer` close the descriptors that arrive and that nobody takes, in place of descriptors_close(). For
 * the whole process, before it has a queue. */
void descriptors_set_closer(void (*closer)(const int *fds, size_t count));

/* As send(). The descriptors, which stay the caller's, went with the first byte if the result is positive. */
ssize_t descriptors_send(int socket, const void *data, size_t bytes, const int *fds, size_t fd_count,
                         int flags);

/* As recv(). Fails with EPROTO when the peer has sent more descriptors than two frames can hold. */
ssize_t descriptors_receive(int socket, void *data, size_t bytes, struct descriptor_queue *queue, int flags);
