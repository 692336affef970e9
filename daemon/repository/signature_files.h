/* Reads the config.pbtxt and the labels that lie beside a model. It blocks. */
#pragma once

#include "daemon/models/signature.h"
#include "daemon/repository/file_set.h"

/* The signature is not yet complete. Each file joins `files`, present or not. A model that does not own its
 * folder has no config, and its labels are named after it. */
status *signature_files_read(struct file_set *files, const char *folder, const char *model, bool owns_folder,
                             struct signature **out_signature);
