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

status *text_file_decode(const void *data, size_t bytes, struct text *out_text)
{
    const char *text = data;
    size_t line = 1;
    int32_t character;
    int32_t previous = 0;

    for (size_t offset = 0, length; offset < bytes; offset += length, previous = character) {
        length = utf8_decode(text + offset, bytes - offset, &character);
        REQUIRE(length > 0 && character != 0, "line %zu: this is not UTF-8 text; save it as UTF-8", line);
        if (character == BYTE_ORDER_MARK || (character == '\n' && previous == '\r') ||
            (character == DOS_END_OF_FILE && offset + length == bytes))
            continue;
        line += character == '\r' || character == '\n';
        text_append(out_text, character == '\r' ? "\n" : text + offset, length);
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
    const char *line_start = start;
    size_t line = 1;

    for (const char *end; (end = memchr(line_start, '\n', position - line_start)); line++)
        line_start = end + 1;
    return status_context(failure, "line %zu, column %zu", line,
                          utf8_count(line_start, position - line_start) + 1);
}
