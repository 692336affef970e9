/* Text files as editors save them. Whatever the encoding and the line ends were, the result is UTF-8 with
 * LF and no byte-order mark. */
#pragma once

#include "base/text.h"

/* Takes UTF-8, UTF-16 and UTF-32, with or without a mark. A file that is none of these is Windows-1252. */
status *text_file_decode(const void *data, size_t bytes, struct text *out_text);

/* Reads and decodes a regular file. It blocks. */
status *text_file_read(const char *path, size_t limit_bytes, struct text *out_text);

/* Consumes `failure`, and puts the line and column of `position` within the text at `start` before it. */
status *text_file_locate(status *failure, const char *start, const char *position) RETURNS_FAILURE;
