/* sentence-transformers' modules.json, and the folders that it lists. */
#pragma once

#include "base/arena.h"
#include "text/hub_files.h"
#include "text/pooling.h"

/* Fills a zeroed `pooling`, with its weights in `arena`. It is left without modes if the folder has no
 * Pooling. *out_transformer_folder is where the Transformer's files are: "" for the top. */
status *modules_read(const struct hub_files *files, struct arena *arena, struct pooling *pooling,
                     const char **out_transformer_folder);
