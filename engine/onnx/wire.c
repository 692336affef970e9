#include "engine/onnx/wire.h"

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

void wire_init(struct wire *wire, const struct wire_input *input)
{
    *wire = (struct wire){ .input = *input };
    sha256_init(&wire->identity);
}

void wire_identity(struct wire *wire, uint8_t out_identity[DIGEST_BYTES])
{
    sha256_update(&wire->identity, wire->position - wire->window_start, wire->window);
    sha256_finish(&wire->identity, out_identity);
}

static status *damaged(const struct wire *wire, const char *reason)
{
    return INVALID("the file is damaged or is no ONNX model: %s at byte %" PRIu64, reason, wire->position);
}

/* Hashes what has been consumed, and keeps the rest. */
static status *retire_window(struct wire *wire)
{
    size_t consumed = wire->position - wire->window_start;

    sha256_update(&wire->identity, consumed, wire->window);
    memmove(wire->window, wire->window + consumed, wire->window_end - wire->position);
    wire->window_start = wire->position;
    wire->structure_bytes += consumed;
    if (wire->structure_bytes > ONNX_MAX_STRUCTURE_BYTES)
        return TOO_LARGE("apart from its weights, the file is over the limit of %s",
                         bytes_text(ONNX_MAX_STRUCTURE_BYTES).text);
    return NULL;
}

static status *refill_window(struct wire *wire)
{
    size_t bytes = CLAMP(wire->input.bytes - wire->position, 1, (size_t)WIRE_WINDOW_BYTES);

    TRY(retire_window(wire));
    TRY(wire_input_read(&wire->input, wire->position, wire->window, bytes, NULL));
    wire->window_end += bytes;
    return NULL;
}

/* `destination` may be NULL. */
status *wire_read(struct wire *wire, void *destination, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        if (wire->position == wire->window_end)
            TRY(refill_window(wire));

        size_t count = MIN(bytes - done, wire->window_end - wire->position);

        if (destination)
            memcpy((char *)destination + done, wire->window + (wire->position - wire->window_start), count);
        wire->position += count;
        done += count;
    }
    return NULL;
}

status *wire_read_data(struct wire *wire, void *destination, size_t bytes, uint8_t out_digest[DIGEST_BYTES])
{
    size_t buffered = MIN(bytes, wire->window_end - wire->position);
    struct sha256_ctx digest;

    TRY(retire_window(wire));
    if (destination)
        memcpy(destination, wire->window, buffered);
    sha256_init(&digest);
    sha256_update(&digest, buffered, wire->window);
    memmove(wire->window, wire->window + buffered, wire->window_end - wire->position - buffered);
    TRY(wire_input_read(&wire->input, wire->position + buffered,
                        destination ? (char *)destination + buffered : NULL, bytes - buffered, &digest));
    sha256_finish(&digest, out_digest);
    sha256_update(&wire->identity, DIGEST_BYTES, out_digest);
    wire->position += bytes;
    wire->window_start = wire->position;
    wire->window_end = MAX(wire->window_end, wire->position);
    return NULL;
}

static status *overrun(const struct wire *wire, uint64_t end)
{
    if (end == wire->input.bytes)
        return INVALID("the file is cut short or is no ONNX model: it ends after %" PRIu64
                       " bytes, in the middle of a field",
                       end);
    return damaged(wire, "a field runs past the end of its message");
}

static status *read_varint(struct wire *wire, uint64_t end, uint64_t *out_value)
{
    *out_value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        if (wire->position >= end)
            return overrun(wire, end);
        if (wire->position == wire->window_end)
            TRY(refill_window(wire));

        uint8_t byte = wire->window[wire->position++ - wire->window_start];

        *out_value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return NULL;
    }
    return damaged(wire, "a number is too long");
}

static status *read_number(struct wire *wire, enum wire_type type, uint64_t end, uint64_t *out_bits)
{
    size_t bytes = type == WIRE_FIXED32 ? 4 : 8;

    if (type == WIRE_VARINT || type == WIRE_BYTES)
        return read_varint(wire, end, out_bits);
    if (bytes > end - wire->position)
        return overrun(wire, end);
    *out_bits = 0;
    return wire_read(wire, out_bits, bytes);
}

static status *read_field(struct wire *wire, uint64_t end, struct wire_field *out_field)
{
    uint64_t key;

    TRY(read_varint(wire, end, &key));

    enum wire_type type = key & 7;

    if (key < 8 || key > UINT32_MAX || (type > WIRE_BYTES && type != WIRE_FIXED32))
        return damaged(wire, "a field has no valid tag");
    *out_field = (struct wire_field){ .number = (uint32_t)(key >> 3), .type = type };
    TRY(read_number(wire, type, end, &out_field->value));

    uint64_t length = type == WIRE_BYTES ? out_field->value : 0;

    if (length > end - wire->position)
        return overrun(wire, end);
    out_field->end = wire->position + length;
    return NULL;
}

status *wire_visit(struct wire *wire, const struct wire_field *message, wire_visitor *visit, void *context)
{
    TRY(wire_expect(wire, message, WIRE_BYTES));
    while (wire->position < message->end) {
        struct wire_field field;

        TRY(read_field(wire, message->end, &field));
        TRY(visit(context, &field));
        TRY(wire_read(wire, NULL, field.end - wire->position));
    }
    return NULL;
}

status *wire_expect(const struct wire *wire, const struct wire_field *field, enum wire_type type)
{
    return field->type == type ? NULL : damaged(wire, "a field has the wrong encoding");
}

status *wire_integer(const struct wire *wire, const struct wire_field *field, int64_t *out_value)
{
    *out_value = (int64_t)field->value;
    return wire_expect(wire, field, WIRE_VARINT);
}

status *wire_visit_numbers(struct wire *wire, const struct wire_field *field, enum wire_type type,
                           wire_number_visitor *visit, void *context)
{
    if (field->type == type)
        return visit(context, field->value);
    TRY(wire_expect(wire, field, WIRE_BYTES));
    while (wire->position < field->end) {
        uint64_t bits;

        TRY(read_number(wire, type, field->end, &bits));
        TRY(visit(context, bits));
    }
    return NULL;
}
