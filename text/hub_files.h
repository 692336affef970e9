/* The small files of a model's folder, as the Hugging Face hub lays it out. */
#pragma once

#include "base/text.h"

struct hub_files {
    /* Appends the file's bytes to the empty `out_content`. STATUS_NOT_FOUND means that there is no such file.
     * `path` is relative, and has no "..". A file beyond `limit_bytes` is an error. */
    status *(*read)(void *context, const char *path, size_t limit_bytes, struct text *out_content);
    void *context;
};
