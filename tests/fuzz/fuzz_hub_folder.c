/* Reads the input as a model's folder, whose files are each "\1PATH\1CONTENT", and pools with what loads. */
#include "text/description.h"

#include <stdint.h>
#include <string.h>

struct folder {
    const char *data;
    size_t bytes;
};

static status *read_part(void *context, const char *path, size_t limit_bytes, struct text *out_content)
{
    const struct folder *folder = context;
    SCOPED_FINI(text_fini) struct text heading = { 0 };

    text_printf(&heading, "\1%s\1", path);

    const char *start = memmem(folder->data, folder->bytes, heading.data, heading.length);

    if (!start)
        return status_new(STATUS_NOT_FOUND, "no such file");
    start += heading.length;

    size_t left = folder->data + folder->bytes - start;
    const char *end = memchr(start, '\1', left);

    text_append(out_content, start, end ? (size_t)(end - start) : left);
    return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static const float tokens[3][2] = { { 1, 2 }, { 3, 4 }, { 5, 6 } };
    SCOPED(text_description_free) struct text_description *description = NULL;
    struct hub_files files = { read_part, &(struct folder){ (const char *)data, bytes } };
    size_t width;

    if (status_consume(text_description_new(&files, &description)) &&
        status_consume(pooling_width(&description->pooling, 2, &width))) {
        SCOPED(free) float *embedding = malloc(width * sizeof *embedding);

        if (pooling_apply(&description->pooling, tokens[0], 3, 2, bytes % 5, embedding))
            abort();
    }
    return 0;
}
