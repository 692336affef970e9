/* Opens a model's files with this process's own rights. Only regular files are opened, since a FIFO or a
 * device could block. Descriptors are read-only and close-on-exec. */
#pragma once

#include "base/status.h"

status *regular_file_open(const char *path, int *out_fd);

/* Opens the external data `name` of the model at `model_path`, relative to the folder in that path. The name
 * may not be absolute or hold "..". Once links are followed, the file must lie under that folder, or under
 * the one that the model itself really is in: the Hugging Face cache links both into blobs/. */
status *external_file_open(const char *model_path, const char *name, int *out_fd);
