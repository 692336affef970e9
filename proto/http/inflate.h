#pragma once

#include "proto/http/payload.h"

/* Appends the content of a gzip, zlib or bare deflate stream; clients send all three as "deflate". More than
 * `limit_bytes` of it is STATUS_TOO_LARGE. */
status *inflate_payload(const struct payload *compressed, size_t limit_bytes, struct payload *out_content);
