/* InferTensorContents: a tensor as typed values, for clients that do not send raw bytes. Private to
 * proto/grpc. */
#pragma once

#include "mem/view.h"
#include "proto/grpc/reader.h"

/* Reads the message of a tensor again, for its contents. The view needs view_fini() whatever the
 * outcome. */
status *contents_read(const struct reader *reader, const struct wire_field *tensor, enum dtype dtype,
                      const struct shape *shape, struct view *out_view);
