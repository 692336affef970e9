/* What the decoders of gRPC's requests share. Private to proto/grpc. */
#pragma once

#include "base/arena.h"
#include "base/wire.h"
#include "proto/http/payload.h"

struct reader {
    struct wire wire;
    const struct payload *payload;
    struct arena *arena; /* For strings. */
    size_t string_bytes;
};

typedef status *field_reader(struct reader *reader, const struct wire_field *field, void *target);

/* Calls `read` for each field of the payload, which should be a message of this type. */
status *reader_run(const struct payload *payload, const char *type_name, struct arena *arena,
                   field_reader *read, void *target);

/* The same for a nested message. */
status *reader_visit(struct reader *reader, const struct wire_field *field, field_reader *read, void *target);

/* A terminated copy. It must be UTF-8, without a zero byte. */
status *reader_string(struct reader *reader, const struct wire_field *field, const char **out_string);

/* A model's version, in digits. An empty one gives -1. */
status *reader_version(struct reader *reader, const struct wire_field *field, int64_t *out_version);
