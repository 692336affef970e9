/* The ways to reach the daemon. A link is a connection with at most one request in flight. */
#pragma once

#include "base/text.h"
#include "client/inferctl/command.h"
#include "client/inferctl/inputs.h"

/* One request, made before the clock starts. */
struct sample {
    const char *model;
    struct inputs inputs;
    struct inferd_text_request text; /* Used in place of the inputs if its count is not 0. */
    struct text encoded;             /* The transport's. */
    size_t json_bytes;
};

struct link {
    int fd;        /* Readable when receive() has work to do. */
    bool is_spent; /* It can take no further request. */
};

struct transport {
    int priority; /* 0 for the default. */

    /* Gives an object whose "inputs" suit input_maker_new(). */
    status *(*describe)(struct transport *transport, const char *model, cJSON **out_info);
    status *(*prepare)(struct transport *transport, struct sample *sample); /* Optional. */

    status *(*open)(struct transport *transport, struct link **out_link);
    void (*close)(struct link *link);

    /* A `timeout_ns` of 0 is none. */
    status *(*send)(struct link *link, const struct sample *sample, int64_t timeout_ns);

    /* Does not block. A failure is the request's, and ends it as an answer does. */
    status *(*receive)(struct link *link, bool *out_is_answered);

    void (*free)(struct transport *transport);
};

status *native_transport_new(const struct arguments *arguments, struct transport **out_transport);

/* Reads --url, --encoding and --key-file. */
status *http_transport_new(const struct arguments *arguments, struct transport **out_transport);

void transport_free(struct transport *transport);
DEFINE_SCOPED(struct transport *, transport_free)

/* Blocks until the request in flight has ended. */
status *transport_await(struct transport *transport, struct link *link);
