/* One native connection, and the requests that it has in progress. */
#pragma once

#include "daemon/api/api.h"
#include "daemon/api/native/handles.h"
#include "daemon/models/registry.h"
#include "daemon/net/connection.h"
#include "proto/native/descriptors.h"

struct native_input {
    char *leftover; /* Bytes that were read and not yet handled. */
    size_t leftover_bytes;
    bool has_whole_frame; /* Among those; or the start of a large one, which waits for memory. */
    bool awaits_room;

    /* A frame that is too large for one read: it is gathered in `large`, or skipped if that is NULL. */
    struct native_header header;
    struct buffer *large;
    size_t missing_bytes;

    struct descriptor_queue descriptors;
    size_t charged_descriptors;
    struct timer stall;
    struct timer resume;
};

struct native_output {
    struct list frames;
    size_t bytes;
    size_t queued_descriptors;
    size_t unread_descriptors; /* At most this many wait in the socket. */
    int64_t retry_after_ns;
    struct timer retry; /* Set while descriptors are held back. */
};

struct native_client {
    struct connection *connection;
    const struct api *api;
    const struct peer *peer;
    uv_poll_t poll;
    int events;
    bool is_greeted;
    bool takes_packed_values;
    bool is_draining;
    bool is_closed;
    bool is_poll_closed;
    struct task settle;

    struct native_input input;
    struct native_output output;
    struct list requests;
    struct handles handles;
    struct list sessions;
    uint64_t last_session;
};

/* Cancels its requests. The client stays valid until they have ended and the loop has turned. */
void client_close(struct native_client *client);

/* Tells the peer why, as far as the socket has room, and closes. */
void client_refuse_take(struct native_client *client, uint64_t id, status *failure);

/* To be called when the client may have become idle, or may want other events. */
void client_changed(struct native_client *client);

/* ---- input.c ---- */

void input_init(struct native_client *client);
void input_fini(struct native_client *client);

/* Reads once and handles the frames that are whole. False if the socket had nothing more. */
bool input_serve(struct native_client *client);

/* Says whether the client is being read from. Its time limit runs only while it is. */
void input_set_active(struct native_client *client, bool is_active);

/* ---- output.c ---- */

void output_init(struct native_client *client);
void output_fini(struct native_client *client);
void output_flush(struct native_client *client);

/* Whether so much is unread that no more requests should be taken. */
bool output_is_backed_up(const struct native_client *client);

/* Sends or queues a frame. After a success its descriptors are no longer the caller's. */
status *output_send(struct native_client *client, const struct native_message *message, const int *fds);

/* The same for a message whose inline tensors may lack `data`. `lent` has a view for each of those, in order,
 * which is held until the socket has taken its bytes. */
status *output_send_lent(struct native_client *client, const struct native_message *message, const int *fds,
                         const struct view *const *lent, size_t lent_count);

/* Sends `reply` as the answer to request `id`, or else the failure to do so. NULL is an empty success. */
void output_reply(struct native_client *client, uint64_t id, struct native_message *reply);
void output_fail_take(struct native_client *client, uint64_t id, status *failure);

/* ---- dispatch.c ---- */

struct native_frame {
    struct native_message message;
    const char *bytes;
    struct buffer *buffer;     /* That holds the bytes, or NULL if they last only while it is dispatched. */
    int fds[NATIVE_MAX_FILES]; /* A handler that keeps one sets it to -1. */
    int64_t arrived_ns;
};

/* False if a frame without a buffer waits for memory, and is to be dispatched again. */
bool dispatch_frame(struct native_client *client, const struct native_header *header, const char *bytes,
                    struct buffer *buffer);

/* ---- request.c: a request that outlasts its frame ---- */

struct native_request {
    struct native_client *client;
    uint64_t id;
    enum native_type type;
    /* Optional. It may end the call at once, and may be called again if it does not. */
    void (*cancel)(struct native_request *request);
    size_t charged_bytes;
    struct request_record record; /* Begun by frame_set_terms(). */
    struct list link;
};

/* Zeroed storage of `bytes` that starts with the call. It and `held_bytes` more count against the user. */
status *request_new(struct native_client *client, const struct native_header *header, size_t bytes,
                    size_t held_bytes, struct native_request **out_call);
void request_free(struct native_request *request);

/* Answers the call, with an empty success for NULL, and frees it. */
void request_finish_take(struct native_request *request, status *failure);

/* A reference to the frame's bytes, or to a copy of them. */
status *frame_keep(const struct native_frame *frame, struct buffer **out_buffer);

void frame_begin_record(const struct native_frame *frame, const struct peer *peer,
                        struct request_record *record);

/* Gives a call the frame's priority, arrival and deadline, and the request's record. */
void frame_set_terms(const struct native_frame *frame, struct native_request *request, struct call *call);

struct native_request *request_find(const struct native_client *client, uint64_t id);
