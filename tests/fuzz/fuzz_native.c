/* Decodes a native frame. Whatever is accepted must be encoded to a frame that decodes to the same. */
#include "base/arithmetic.h"
#include "proto/native/native.h"

#include <string.h>

enum {
    MAX_ENCODED_BYTES = 1 << 22 /* Tensors can share their inline data, which encoding then repeats. */
};

/* NULL if the frame is refused. Encoding reads all that the message points to. */
static void *encode_again(const void *frame, size_t *bytes)
{
    struct native_message message;
    void *encoded = NULL;

    if (!status_consume(native_decode(frame, *bytes, &message)))
        return NULL;
    if (status_consume(native_measure(&message, MAX_ENCODED_BYTES, bytes)))
        native_encode(&message, encoded = malloc(*bytes), *bytes);
    native_message_fini(&message);
    return encoded;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    size_t first_bytes = align_up(MAX(bytes, 1), NATIVE_ALIGNMENT);
    SCOPED(free) uint8_t *frame = calloc(1, first_bytes);

    memcpy(frame, data, bytes);
    /* Most mutations would spoil the length, so it is mended unless the id asks otherwise. */
    if (frame[8] != 0xff)
        memcpy(frame + 4, &(uint32_t){ (uint32_t)first_bytes }, sizeof(uint32_t));

    SCOPED(free) void *first = encode_again(frame, &first_bytes);
    size_t second_bytes = first_bytes;
    SCOPED(free) void *second = first ? encode_again(first, &second_bytes) : NULL;

    if (first && (!second || second_bytes != first_bytes || memcmp(first, second, first_bytes) != 0))
        abort();
    return 0;
}
