/* Feeds base/wire.h from a model's file, or from memory. Each byte is fetched once and goes
 * into the identity as it was fetched, so a file that changes meanwhile cannot pass for another. */
#pragma once

#include "base/wire.h"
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

enum {
    WIRE_WINDOW_BYTES = 16384
};

struct wire_file {
    struct wire wire; /* All before its window has been hashed. */
    struct wire_input input;
    uint64_t structure_bytes;
    struct sha256_ctx identity;
    uint8_t window[WIRE_WINDOW_BYTES];
};

void wire_file_init(struct wire_file *file, const struct wire_input *input);

/* Ends the reading. */
void wire_identity(struct wire_file *file, uint8_t out_identity[DIGEST_BYTES]);

/* As wire_read() for a tensor's data, which goes straight to its place, or nowhere for NULL. Its digest
 * stands for it in the identity. */
status *wire_read_data(struct wire_file *file, void *destination, size_t bytes,
                       uint8_t out_digest[DIGEST_BYTES]);
