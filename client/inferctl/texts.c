#include "client/inferctl/texts.h"

#include "base/arithmetic.h"
#include "base/array.h"
#include "base/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#define READ_BYTES (64 * KIB)

status *texts_add(struct texts *texts, const char *borrowed)
{
    TRY(ARRAY_RESERVE(texts->items, texts->capacity, texts->count + 1));
    texts->items[texts->count++] = borrowed;
    return NULL;
}

static status *read_all(const char *path, struct text *out_content)
{
    SCOPED(close) int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    SCOPED_FINI(text_fini) struct text raw = { 0 };

    if (fd < 0)
        return status_from_errno(errno, "cannot open it");
    for (ssize_t got = 1; got > 0; text_commit(&raw, (size_t)got)) {
        char *room;

        TRY_ALLOC(room = text_reserve(&raw, READ_BYTES));
        if ((got = read(fd, room, READ_BYTES)) < 0)
            return status_from_errno(errno, "cannot read it");
    }
    return text_file_decode(raw.data, raw.length, out_content);
}

status *texts_read(struct texts *texts, const char *path)
{
    TRY_CONTEXT(read_all(path, &texts->content), "%s", strcmp(path, "-") == 0 ? "standard input" : path);
    for (char *rest = texts->content.data; rest && *rest;)
        TRY(texts_add(texts, strsep(&rest, "\n")));
    return NULL;
}

void texts_fini(struct texts *texts)
{
    free(texts->items);
    text_fini(&texts->content);
}
