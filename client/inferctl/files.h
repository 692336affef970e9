/* Whole files that the user names. They may be pipes, and "-" is standard input or output. */
#pragma once

#include "client/include/inferd.h"
#include "proto/npy/npy.h"

status *file_read_npy(const char *path, struct npy_array *out_array);
status *file_write_npy(const char *path, const struct inferd_value *value);
status *file_write_string(const char *path, const char *string);

/* Makes a folder and its parents, unless they exist. */
status *folder_make(const char *path);

struct shape value_shape(const struct inferd_value *value);
