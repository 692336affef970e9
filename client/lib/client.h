/* The library's own view of its objects. */
#pragma once

#include "base/arena.h"
#include "base/clock.h"
#include "base/list.h"
#include "base/table.h"
#include "client/lib/error.h"
#include "proto/native/descriptors.h"

enum {
    CLIENT_MAX_IDLE_STAGES = 16
};

#define NO_DEADLINE INT64_MAX

static inline int64_t deadline_after_ms(int timeout_ms)
{
    return timeout_ms < 0 ? NO_DEADLINE : clock_now_ns() + timeout_ms * NS_PER_MS;
}

/* The caller holds one reference, and so does each tensor and result, which keeps the mappings alive. */
struct inferd_client {
    size_t references;
    int socket;      /* -1 once closed. */
    pid_t pid;       /* Of the process that connected. */
    status *failure; /* Why the connection is of no more use. */
    uint32_t default_priority;
    uint64_t last_id;
    char *load_warning;

    struct table pending;  /* Results that await a frame, by id. */
    struct list finished;  /* Submitted results that await inferd_collect(). */
    struct table mappings; /* By buffer. */
    inferd_tensor *idle_stages[CLIENT_MAX_IDLE_STAGES];
    size_t idle_stage_count;

    uint64_t *releases; /* Handles that ride on the next request. */
    size_t release_count;
    size_t release_capacity;

    char *outgoing;
    size_t outgoing_capacity;
    char *incoming;
    size_t incoming_bytes;
    size_t incoming_capacity;
    struct descriptor_queue descriptors;

    /* Made by inferd_poll_fd(): an epoll of the socket, and of an event that is set while results wait. */
    int poll_fd;
    int event_fd;
    bool event_is_set;
};

struct inferd_tensor {
    inferd_client *client;
    uint64_t handle;
    void *data;
    enum dtype dtype;
    struct shape shape;
};

/* A request of any type, from its sending to the freeing of its reply. */
struct inferd_result {
    inferd_client *client;
    uint64_t id;
    void *context;
    bool is_submitted;
    bool is_answered;
    inferd_tensor *stage; /* Holds the large inputs until the answer. */
    struct list link;

    status *failure;
    void *frame;
    struct native_message reply;
    struct inferd_value *values; /* One for each of reply.tensors. */
    struct arena unpacked;       /* What those of them hold that came packed. */
};

/* For a pointer that the caller supplies. The message names the parameter. */
#define REQUIRE_GIVEN(pointer) REQUIRE(pointer, "`" #pointer "` is NULL")

/* ---- connect.c ---- */

inferd_client *client_ref(inferd_client *client);
void client_unref(inferd_client *client);

/* Fails if `client` is NULL, or the connection is lost, closed or inherited. */
status *client_check(const inferd_client *client);

/* Copies a caller's sized structure, which may be of an older or a newer release, to ours. */
status *copy_sized(const void *given, void *out_ours, size_t our_bytes);

/* ---- transport.c ---- */

/* Sends one frame, with the releases that are due. A failed connection fails all pending results. */
status *client_send(inferd_client *client, struct native_message *message, const int *fds);

/* Handles what has arrived, first waiting for something until the deadline. */
void client_receive(inferd_client *client, int64_t deadline_ns);

void client_fail_take(inferd_client *client, status *failure);
void client_update_event(inferd_client *client);

/* ---- result.c ---- */

/* Numbers and sends a request. Freeing its result early abandons the reply. */
status *result_start(inferd_client *client, struct native_message *request, const int *fds,
                     inferd_result **out_result);

/* Waits for the next frame of a request, and returns the failure if it is one. */
status *result_wait(inferd_result *result, int64_t deadline_ns);

/* result_start(), then result_wait() without a deadline. */
status *client_call(inferd_client *client, struct native_message *request, inferd_result **out_result);

/* After NATIVE_NEED_FILES: drops that frame and expects another. */
status *result_rearm(inferd_result *result);

/* Passes a frame to its request. A failure means that the connection cannot go on. */
status *result_deliver(inferd_client *client, const void *frame, size_t frame_bytes);
void result_fail_all(inferd_client *client);

/* ---- tensor.c ---- */

status *shape_from_dims(const int64_t *dims, size_t rank, struct shape *out_shape);

/* Takes ownership of a reply's shared tensor. `fd` is its buffer's descriptor or -1, and stays the caller's.
 */
status *tensor_adopt(inferd_client *client, const struct native_tensor *shared, int fd,
                     inferd_tensor **out_tensor);

/* Frees the tensor, and leaves it to the next request to tell the daemon. Accepts NULL. */
void tensor_free_later(inferd_tensor *tensor);
DEFINE_SCOPED(inferd_tensor *, tensor_free_later)

void mappings_retire(inferd_client *client, struct native_numbers buffers);
void mappings_free(inferd_client *client);

/* A byte tensor of at least `bytes` to copy large inputs to. */
status *stage_acquire(inferd_client *client, size_t bytes, inferd_tensor **out_stage);
void stage_release(inferd_tensor *stage);
DEFINE_SCOPED(inferd_tensor *, stage_release)

/* Ids, handles and buffers count up, so a multiplication spreads them well enough. */
static inline uint64_t hash_number(uint64_t number)
{
    return number * UINT64_C(0x9e3779b97f4a7c15);
}
