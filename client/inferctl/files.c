#include "client/inferctl/files.h"

#include "base/arithmetic.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* Stops early in what is no .npy file, which may be endless. */
static status *read_all(const char *path, struct text *content)
{
    SCOPED(close) int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return status_from_errno(errno, "cannot open it");
    for (ssize_t received = 1; received > 0;) {
        char *room = text_reserve(content, MIB);

        TRY_ALLOC(room);
        if ((received = read(fd, room, MIB)) < 0)
            return status_from_errno(errno, "cannot read it");
        text_commit(content, (size_t)received);
        if (!npy_may_start(content->data, content->length))
            break;
    }
    return NULL;
}

status *file_read_npy(const char *path, struct npy_array *out_array)
{
    SCOPED_FINI(text_fini) struct text content = { 0 };

    TRY_CONTEXT(read_all(path, &content), "file \"%s\"", path);
    return status_context(npy_decode(text_string(&content), content.length, out_array), "file \"%s\"", path);
}

static status *write_parts(const char *path, const char *head, size_t head_bytes, const void *body,
                           size_t body_bytes)
{
    FILE *file = strcmp(path, "-") == 0 ? stdout : fopen(path, "we");

    if (!file)
        return status_from_errno(errno, "cannot create \"%s\"", path);

    bool written = fwrite(head, 1, head_bytes, file) == head_bytes &&
                   (body_bytes == 0 || fwrite(body, 1, body_bytes, file) == body_bytes);

    written &= (file == stdout ? fflush(file) : fclose(file)) == 0;
    return written ? NULL : status_from_errno(errno, "cannot write \"%s\"", path);
}

status *file_write_npy(const char *path, const struct inferd_value *value)
{
    SCOPED_FINI(text_fini) struct text header = { 0 };
    enum dtype dtype = (enum dtype)value->dtype;
    struct shape shape = value_shape(value);

    npy_append_header(&header, dtype, &shape);
    TRY(text_status(&header));
    return write_parts(path, header.data, header.length, value->data, shape_bytes(&shape, dtype));
}

status *file_write_string(const char *path, const char *string)
{
    return write_parts(path, string, strlen(string), NULL, 0);
}

status *folder_make(const char *path)
{
    for (size_t length = strspn(path, "/"); path[length]; length += strspn(path + length, "/")) {
        length += strcspn(path + length, "/");

        SCOPED(free) char *parent = strndup(path, length);

        TRY_ALLOC(parent);
        if (mkdir(parent, 0777) < 0 && errno != EEXIST)
            return status_from_errno(errno, "cannot make the folder \"%s\"", parent);
    }
    return NULL;
}

struct shape value_shape(const struct inferd_value *value)
{
    struct shape shape = { .rank = (int)value->rank };

    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = value->shape[axis];
    return shape;
}
