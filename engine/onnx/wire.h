/* Reads Protocol Buffers from a file or from memory, strictly forwards. Each byte is fetched once and goes
 * into the identity as it was fetched, so a file that changes meanwhile cannot pass for another. */
#pragma once

#include "engine/ir/constant.h"

#include <nettle/sha2.h>
#include <time.h>

/* A file, or `data` if `fd` is negative. */
struct wire_input {
    int fd;
    const uint8_t *data;
    uint64_t bytes;
    struct timespec modified;
};

status *wire_input_of_file(int fd, struct wire_input *out_input);

/* Ends the reading of a file, and passes `outcome` on unless the file was written to meanwhile: what was
 * read may then be a mix of two versions. */
status *wire_input_finish(const struct wire_input *input, status *outcome);

/* Fails if the input ends first. One of `destination` and `digest` may be NULL. */
status *wire_input_read(const struct wire_input *input, uint64_t offset, void *destination, size_t bytes,
                        struct sha256_ctx *digest);

enum {
    DEFERRED_FROM_BYTES = 64 * 1024
};

/* A deferred buffer for bytes of a file that have been hashed. It cannot be filled if they have changed. */
status *wire_input_defer(const struct wire_input *input, uint64_t offset, size_t bytes,
                         const uint8_t digest[DIGEST_BYTES], struct buffer **out_buffer);

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

enum {
    WIRE_WINDOW_BYTES = 16384
};

struct wire {
    struct wire_input input;
    uint64_t position;
    uint64_t window_start; /* All before it has been hashed. */
    uint64_t window_end;
    uint64_t structure_bytes;
    struct sha256_ctx identity;
    uint8_t window[WIRE_WINDOW_BYTES];
};

struct wire_field {
    uint32_t number;
    enum wire_type type;
    uint64_t value; /* The number, or the length of what follows. */
    uint64_t end;
};

void wire_init(struct wire *wire, const struct wire_input *input);

/* Ends the reading. */
void wire_identity(struct wire *wire, uint8_t out_identity[DIGEST_BYTES]);

/* Calls `visit` for each field of `message`, and skips what it leaves unread. */
typedef status *wire_visitor(void *context, const struct wire_field *field);
status *wire_visit(struct wire *wire, const struct wire_field *message, wire_visitor *visit, void *context);

status *wire_expect(const struct wire *wire, const struct wire_field *field, enum wire_type type);
status *wire_integer(const struct wire *wire, const struct wire_field *field, int64_t *out_value);

/* Calls `visit` for each number of a repeated field of this type, packed or not. */
typedef status *wire_number_visitor(void *context, uint64_t bits);
status *wire_visit_numbers(struct wire *wire, const struct wire_field *field, enum wire_type type,
                           wire_number_visitor *visit, void *context);

/* The next bytes of the current field. */
status *wire_read(struct wire *wire, void *destination, size_t bytes);

/* The same for a tensor's data, which goes straight to its place, or nowhere for NULL. Its digest stands for
 * it in the identity. */
status *wire_read_data(struct wire *wire, void *destination, size_t bytes, uint8_t out_digest[DIGEST_BYTES]);
