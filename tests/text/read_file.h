#pragma once

#include "base/text.h"

#include <errno.h>
#include <stdio.h>

static inline status *read_file(const char *path, struct text *out_content)
{
    FILE *file = fopen(path, "rb");
    char block[65536];

    if (!file)
        return status_from_errno(errno, "%s", path);
    for (size_t bytes; (bytes = fread(block, 1, sizeof block, file));)
        text_append(out_content, block, bytes);
    fclose(file);
    return text_status(out_content);
}
