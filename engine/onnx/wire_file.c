#include "engine/onnx/wire_file.h"

#include "base/sha256.h"
#include "base/text.h"
#include "engine/onnx/limits.h"
#include "mem/deferred.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

/* Small enough to be hashed while it is still in the second-level cache. */
#define CHUNK_BYTES (256 * KIB)

#define CHANGED_WHILE_READ "the file changed while it was being read; load it again once it is complete"

status *wire_input_of_file(int fd, struct wire_input *out_input)
{
    struct stat file;

    if (fstat(fd, &file) < 0)
        return status_from_errno(errno, "cannot examine the file");
    REQUIRE(S_ISREG(file.st_mode), "it is not a regular file");
    *out_input = (struct wire_input){ .fd = fd, .bytes = (uint64_t)file.st_size, .modified = file.st_mtim };
    return NULL;
}

status *wire_input_finish(const struct wire_input *input, status *outcome)
{
    struct stat file;

    if (input->fd < 0 || fstat(input->fd, &file) < 0)
        return outcome;
    if ((uint64_t)file.st_size == input->bytes && file.st_mtim.tv_sec == input->modified.tv_sec &&
        file.st_mtim.tv_nsec == input->modified.tv_nsec)
        return outcome;
    status_free(outcome);
    return INVALID(CHANGED_WHILE_READ);
}

status *wire_input_read(const struct wire_input *input, uint64_t offset, void *destination, size_t bytes,
                        struct sha256_ctx *digest)
{
    REQUIRE(offset <= input->bytes && bytes <= input->bytes - offset,
            "the file is cut short: it has %" PRIu64 " bytes, and %zu are needed at offset %" PRIu64,
            input->bytes, bytes, offset);
    uint8_t passing[CHUNK_BYTES / 4];

    for (size_t done = 0; done < bytes;) {
        uint8_t *place = destination ? (uint8_t *)destination + done : passing;
        ssize_t count = (ssize_t)MIN(bytes - done, destination ? CHUNK_BYTES : sizeof passing);

        if (input->fd < 0)
            memcpy(place, input->data + offset + done, (size_t)count);
        else
            count = pread(input->fd, place, (size_t)count, (off_t)(offset + done));
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0)
            return status_from_errno(errno, "cannot read the file");
        REQUIRE(count > 0, "the file was cut short while it was being read");
        if (digest)
            sha256_update(digest, (size_t)count, place);
        done += (size_t)count;
    }
    return NULL;
}

struct file_part {
    struct wire_input input;
    uint64_t offset;
    uint8_t digest[DIGEST_BYTES];
};

static status *read_again(void *context, void *destination, size_t bytes)
{
    const struct file_part *part = context;
    struct sha256_ctx hash;
    uint8_t digest[DIGEST_BYTES];

    sha256_init(&hash);
    TRY(wire_input_read(&part->input, part->offset, destination, bytes, &hash));
    sha256_finish(&hash, digest);
    REQUIRE(memcmp(digest, part->digest, DIGEST_BYTES) == 0, CHANGED_WHILE_READ);
    return NULL;
}

status *wire_input_defer(const struct wire_input *input, uint64_t offset, size_t bytes,
                         const uint8_t digest[DIGEST_BYTES], struct buffer **out_buffer)
{
    static const struct filler filler = { read_again };
    struct file_part part = { *input, offset };

    memcpy(part.digest, digest, DIGEST_BYTES);
    return buffer_new_deferred(bytes, &filler, &part, sizeof part, out_buffer);
}

void wire_identity(struct wire_file *file, uint8_t out_identity[DIGEST_BYTES])
{
    struct wire *wire = &file->wire;

    sha256_update(&file->identity, wire->position - wire->window_start, file->window);
    sha256_finish(&file->identity, out_identity);
}

/* Hashes what has been consumed, and keeps the rest. */
static status *retire_window(struct wire_file *file)
{
    struct wire *wire = &file->wire;
    size_t consumed = wire->position - wire->window_start;

    sha256_update(&file->identity, consumed, file->window);
    memmove(file->window, file->window + consumed, wire->window_end - wire->position);
    wire->window_start = wire->position;
    file->structure_bytes += consumed;
    if (file->structure_bytes > ONNX_MAX_STRUCTURE_BYTES)
        return TOO_LARGE("apart from its weights, the file is over the limit of %s",
                         bytes_text(ONNX_MAX_STRUCTURE_BYTES).text);
    return NULL;
}

static status *refill_window(struct wire *wire)
{
    struct wire_file *file = CONTAINER_OF(wire, struct wire_file, wire);
    size_t bytes = CLAMP(file->input.bytes - wire->position, 1, (size_t)WIRE_WINDOW_BYTES);

    TRY(retire_window(file));
    TRY(wire_input_read(&file->input, wire->position, file->window, bytes, NULL));
    wire->window_end += bytes;
    return NULL;
}

void wire_file_init(struct wire_file *file, const struct wire_input *input)
{
    *file = (struct wire_file){ .input = *input };
    file->wire = (struct wire){ .window = file->window,
                                .bytes = input->bytes,
                                .refill = refill_window,
                                .container = "file",
                                .content = "ONNX model" };
    sha256_init(&file->identity);
}

status *wire_read_data(struct wire_file *file, void *destination, size_t bytes,
                       uint8_t out_digest[DIGEST_BYTES])
{
    struct wire *wire = &file->wire;
    size_t buffered = MIN(bytes, wire->window_end - wire->position);
    struct sha256_ctx digest;

    TRY(retire_window(file));
    if (destination)
        memcpy(destination, file->window, buffered);
    sha256_init(&digest);
    sha256_update(&digest, buffered, file->window);
    memmove(file->window, file->window + buffered, wire->window_end - wire->position - buffered);
    TRY(wire_input_read(&file->input, wire->position + buffered,
                        destination ? (char *)destination + buffered : NULL, bytes - buffered, &digest));
    sha256_finish(&digest, out_digest);
    sha256_update(&file->identity, DIGEST_BYTES, out_digest);
    wire->position += bytes;
    wire->window_start = wire->position;
    wire->window_end = MAX(wire->window_end, wire->position);
    return NULL;
}
