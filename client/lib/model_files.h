/* The open files that a load sends: a model's own, and those of its hub folder if it is given as one. */
#pragma once

#include "base/arena.h"
#include "proto/native/native.h"

/* Zeroed storage has none. */
struct model_files {
    const char *path;                    /* Of the ONNX file. */
    int fds[NATIVE_MAX_FILES];           /* The first is the ONNX file's. */
    const char *names[NATIVE_MAX_FILES]; /* Of the others, within the folder. */
    size_t count;
    struct arena arena;
};

/* It needs model_files_fini() whatever the outcome. */
status *model_files_open(struct model_files *files, const char *path);
void model_files_fini(struct model_files *files);
