/* A model's folder as the Hugging Face hub lays it out. */
#pragma once

#include "daemon/models/text_model.h"
#include "daemon/repository/file_set.h"

/* Whether the folder has a tokeniser, if only as a link that leads nowhere. */
bool hub_folder_has_tokenizer(const char *folder);

/* Adds each file that it reads or looks for to `files`. Gives NULL for a folder without a tokeniser. */
status *hub_folder_read(struct file_set *files, const char *folder, struct text_model **out_text);
