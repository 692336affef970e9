/* A gRPC message on its way out: Protocol Buffers in a text, with tensors spliced in from where they lie.
 * Zeroed storage is an empty message. A failed allocation sticks, and shows in message_seal(). */
#pragma once

#include "base/text.h"
#include "mem/view.h"

struct splice {
    size_t position; /* In the text. */
    struct view view;
};

struct message {
    struct text text;
    struct splice *splices;
    size_t splice_count;
    size_t splice_capacity;
    size_t spliced_bytes;

    /* How far message_read() has come. */
    size_t read_bytes;
    size_t text_position;
    size_t splice_index;
    size_t splice_position;
};

void message_fini(struct message *message);

/* Each of these adds a field. A negative integer goes as its two's complement. */
void message_add_integer(struct message *message, uint32_t number, uint64_t value);
void message_add_bytes(struct message *message, uint32_t number, const void *data, size_t bytes);
void message_add_view_take(struct message *message, uint32_t number, struct view view);

/* Clients refuse a whole message over one string that is not UTF-8, so such a string is escaped. */
void message_add_string(struct message *message, uint32_t number, const char *string);

struct message_mark {
    size_t position;
    size_t splice_count;
    size_t spliced_bytes;
};

/* The fields that are added between these two form a nested message. */
struct message_mark message_open(struct message *message, uint32_t number);
void message_close(struct message *message, struct message_mark mark);

/* Puts gRPC's prefix in front. After that, the message can only be read. */
status *message_seal(struct message *message);

size_t message_bytes(const struct message *message);

/* Copies the next bytes, and returns how many. */
size_t message_read(struct message *message, uint8_t *out, size_t capacity);
