/* A growing run of bytes in a pooled buffer, so that it counts against the memory budget and tensors can be
 * views into it. Zeroed storage is an empty payload. */
#pragma once

#include "mem/buffer.h"

struct payload {
    struct buffer *buffer; /* NULL until the first reservation. */
    size_t offset_bytes;   /* Of the first byte within the buffer. */
    size_t length;
};

/* An empty payload whose byte at `position` will be aligned for vector loads. */
struct payload payload_aligned_at(size_t position);
void payload_fini(struct payload *payload);

/* Never NULL. */
const char *payload_data(const struct payload *payload);

/* The caller may write payload_room() bytes at payload_end(), and adds what it wrote to `length`. */
size_t payload_room(const struct payload *payload);
char *payload_end(const struct payload *payload);

/* There must be room. */
void payload_append(struct payload *payload, const void *data, size_t bytes);

/* Makes room for `total_bytes` in all, which may move the content. */
status *payload_reserve(struct payload *payload, size_t total_bytes);
