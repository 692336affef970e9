#include "proto/http/inflate.h"

#include "base/text.h"

#include <limits.h>

#define ZLIB_CONST
#include <zlib.h>

enum {
    DETECT_HEADER = 32 /* Added to zlib's window bits. */
};

static bool has_header(const uint8_t *data, size_t bytes)
{
    if (bytes < 2)
        return false;
    return (data[0] == 0x1f && data[1] == 0x8b) ||
           ((data[0] & 0xf) == Z_DEFLATED && (data[0] << 8 | data[1]) % 31 == 0);
}

static status *inflate_all(z_stream *stream, const uint8_t *end, size_t limit_bytes, struct payload *content)
{
    for (;;) {
        size_t left = end - stream->next_in;

        if (payload_room(content) == 0)
            TRY(payload_reserve(content, MIN(2 * MAX(content->length, left) + 4 * KIB, limit_bytes + 1)));
        stream->avail_in = (uInt)MIN(left, UINT_MAX);
        stream->next_out = (uint8_t *)payload_end(content);
        stream->avail_out = (uInt)MIN(payload_room(content), UINT_MAX);

        int outcome = inflate(stream, Z_NO_FLUSH);

        content->length = (const char *)stream->next_out - payload_data(content);
        if (content->length > limit_bytes)
            return TOO_LARGE(
                "the body inflates to more than the limit of %s (see http_max_body and memory_limit)",
                bytes_text(limit_bytes).text);
        if (outcome == Z_STREAM_END && stream->next_in == end)
            return NULL;
        if (outcome == Z_STREAM_END)
            outcome = inflateReset(stream); /* gzip files may be concatenated. */
        if (outcome == Z_MEM_ERROR)
            return status_no_memory();
        REQUIRE(outcome == Z_OK, "cannot inflate the body: %s", stream->msg ?: "it ends too soon");
    }
}

status *inflate_payload(const struct payload *compressed, size_t limit_bytes, struct payload *out_content)
{
    const uint8_t *data = (const uint8_t *)payload_data(compressed);
    z_stream stream = { .next_in = data };

    TRY_ALLOC(inflateInit2(&stream, has_header(data, compressed->length) ? MAX_WBITS + DETECT_HEADER
                                                                         : -MAX_WBITS) == Z_OK);

    status *failure = inflate_all(&stream, data + compressed->length, limit_bytes, out_content);

    inflateEnd(&stream);
    return failure;
}
