/* Text files, which are UTF-8. */
#pragma once

#include "base/text.h"

/* Drops byte-order marks, and makes each line end LF. Text in another encoding fails, with the line. */
status *text_file_decode(const void *data, size_t bytes, struct text *out_text);

/* Reads and decodes a regular file. It blocks. */
status *text_file_read(const char *path, size_t limit_bytes, struct text *out_text);

/* Consumes `failure`, and puts the line and column of `position` within the text at `start` before it. */
status *text_file_locate(status *failure, const char *start, const char *position) RETURNS_FAILURE;
