/* The story of one request that asks a model for an answer, whatever its protocol: who sent it, and where its
 * time went. It holds no tensor, text or error message.
 *
 * The transport begins it and gives it the request's headers. The call that is pointed at it adds the model
 * and the times. With the reply in hand, the transport passes it to request_log_add(). */
#pragma once

#include "daemon/models/registry.h"

enum {
    RECORD_ID_MAX_BYTES = 128, /* A longer id is cut. */
    TRACE_ID_DIGITS = 32,
    SPAN_ID_DIGITS = 16,
};

/* In the caller's storage. Zeroes stand for a request that is not recorded. */
struct request_record {
    const char *protocol;
    const struct peer *peer;
    int64_t began_ns;
    int http_status; /* The transport's to set; 0 if there is none. */

    char id[RECORD_ID_MAX_BYTES + 1];        /* The one in the body, or empty. */
    char header_id[RECORD_ID_MAX_BYTES + 1]; /* X-Request-Id, or empty. */
    uint64_t own_id;
    char traceparent[sizeof "00---00" + TRACE_ID_DIGITS + SPAN_ID_DIGITS];

    char model[MODEL_NAME_MAX_BYTES + 1];

    /* The call's. */
    bool has_model; /* It was found, and so `version` and `priority` hold. */
    int64_t version;
    int priority;
    struct shape shapes[RECENT_SHAPES];
    size_t shape_count;
    size_t run_count;
    size_t batch_size;
    int64_t arrived_ns; /* 0 if it never became a call. */
    int64_t queue_ns;
    int64_t load_wait_ns; /* These two are parts of `queue_ns`. */
    int64_t memory_wait_ns;
    int64_t compute_ns;
};

/* `protocol` is a constant, and `peer` is borrowed for the record's life. */
void record_begin(struct request_record *record, const char *protocol, const struct peer *peer,
                  int64_t began_ns);

/* Keeps X-Request-Id and a well-formed W3C traceparent, and ignores any other header. */
void record_read_header(struct request_record *record, const char *name, const char *value);

/* The id in the body, and the model that the request names. Both accept NULL. */
void record_set_id(struct request_record *record, const char *id);
void record_set_model(struct request_record *record, const char *name);

struct record_text {
    char text[RECORD_ID_MAX_BYTES + 1];
};

/* The id in the body, else that in the header, else one of the daemon's own. */
struct record_text record_id(const struct request_record *record);

/* The values of a reply's headers X-Request-Id and Server-Timing. An empty one is left out. */
struct record_text record_id_header(const struct request_record *record);
struct record_text record_timing_header(const struct request_record *record);
