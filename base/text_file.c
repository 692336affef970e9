#include "base/text_file.h"

#include "base/arithmetic.h"
#include "base/utf8.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum {
    BYTE_ORDER_MARK = 0xfeff,
    DOS_END_OF_FILE = 0x1a,
};

struct decoder {
    const uint8_t *cursor;
    const uint8_t *end;
    size_t unit_bytes;
    bool big_endian;
    bool is_utf8;
};

static uint32_t unit_at(const uint8_t *data, size_t unit_bytes, bool big_endian)
{
    uint32_t unit = 0;

    for (size_t i = 0; i < unit_bytes; i++)
        unit = unit << 8 | data[big_endian ? i : unit_bytes - 1 - i];
    return unit;
}

/* A wide encoding shows in its first character, which is the mark or has zero bytes. */
static struct decoder detect_encoding(const uint8_t *data, size_t bytes)
{
    struct decoder decoder = { .cursor = data, .end = data + bytes };

    for (decoder.unit_bytes = 4; decoder.unit_bytes > 1; decoder.unit_bytes /= 2) {
        for (int big_endian = 0; big_endian < 2 && bytes >= decoder.unit_bytes; big_endian++) {
            uint32_t first = unit_at(data, decoder.unit_bytes, big_endian);

            decoder.big_endian = big_endian;
            if (first == BYTE_ORDER_MARK || (first > 0 && first <= 0xff))
                return decoder;
        }
    }
    decoder.is_utf8 = utf8_is_valid((const char *)data, bytes);
    return decoder;
}

static uint32_t from_windows_1252(uint8_t byte)
{
    static const uint16_t above_ascii[32] = {
        0x20ac, 0xfffd, 0x201a, 0x0192, 0x201e, 0x2026, 0x2020, 0x2021, 0x02c6, 0x2030, 0x0160,
        0x2039, 0x0152, 0xfffd, 0x017d, 0xfffd, 0xfffd, 0x2018, 0x2019, 0x201c, 0x201d, 0x2022,
        0x2013, 0x2014, 0x02dc, 0x2122, 0x0161, 0x203a, 0x0153, 0xfffd, 0x017e, 0x0178,
    };

    return byte >= 0x80 && byte < 0xa0 ? above_ascii[byte - 0x80] : byte;
}

static bool next_unit(struct decoder *decoder, uint32_t *out_unit)
{
    if ((size_t)(decoder->end - decoder->cursor) < decoder->unit_bytes)
        return false;
    *out_unit = unit_at(decoder->cursor, decoder->unit_bytes, decoder->big_endian);
    decoder->cursor += decoder->unit_bytes;
    return true;
}

static bool next_character(struct decoder *decoder, uint32_t *out_character)
{
    uint32_t low;

    if (decoder->is_utf8) {
        decoder->cursor +=
            utf8_decode((const char *)decoder->cursor, decoder->end - decoder->cursor, out_character);
        return true;
    }
    if (decoder->unit_bytes == 1) {
        *out_character = from_windows_1252(*decoder->cursor++);
        return true;
    }
    if (!next_unit(decoder, out_character) || *out_character > 0x10ffff)
        return false;
    if (*out_character < 0xd800 || *out_character > 0xdfff)
        return true;
    if (*out_character > 0xdbff || !next_unit(decoder, &low) || low < 0xdc00 || low > 0xdfff)
        return false;
    *out_character = 0x10000 + ((*out_character - 0xd800) << 10) + (low - 0xdc00);
    return true;
}

status *text_file_decode(const void *data, size_t bytes, struct text *out_text)
{
    if (bytes == 0)
        return NULL;

    struct decoder decoder = detect_encoding(data, bytes);
    uint32_t character;

    for (uint32_t previous = 0; decoder.cursor < decoder.end; previous = character) {
        char encoded[4];

        REQUIRE(next_character(&decoder, &character), "the file is damaged UTF-%zu; save it as UTF-8",
                decoder.unit_bytes * 8);
        REQUIRE(character != 0, "this is not a text file: it holds a zero byte");
        if (character == BYTE_ORDER_MARK || (character == '\n' && previous == '\r') ||
            (character == DOS_END_OF_FILE && decoder.cursor == decoder.end))
            continue;
        text_append(out_text, encoded, utf8_encode(character == '\r' ? '\n' : character, encoded));
    }
    return text_status(out_text);
}

status *text_file_read(const char *path, size_t limit_bytes, struct text *out_text)
{
    /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
    SCOPED(close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    SCOPED_FINI(text_fini) struct text raw = { 0 };
    struct stat attributes;

    if (fd < 0 || fstat(fd, &attributes) < 0)
        return status_from_errno(errno, "cannot open the file");
    REQUIRE(S_ISREG(attributes.st_mode), "not a regular file");
    for (;;) {
        char *room;

        TRY_ALLOC(room = text_reserve(&raw, 16 * KIB));
        ssize_t got = read(fd, room, 16 * KIB);

        if (got == 0)
            return text_file_decode(raw.data, raw.length, out_text);
        if (got < 0 && errno != EINTR)
            return status_from_errno(errno, "cannot read the file");
        text_commit(&raw, MAX(got, 0));
        if (raw.length > limit_bytes)
            return TOO_LARGE("the file is larger than the limit of %s", bytes_text(limit_bytes).text);
    }
}

status *text_file_locate(status *failure, const char *start, const char *position)
{
    size_t line = 1;
    size_t column = 1;

    for (const char *cursor = start; cursor < position; cursor++) {
        if (*cursor == '\n') {
            line++;
            column = 1;
        } else if ((*cursor & 0xc0) != 0x80) {
            column++;
        }
    }
    return status_context(failure, "line %zu, column %zu", line, column);
}
