#include "proto/grpc/reader.h"

#include "base/parse.h"
#include "base/text.h"
#include "base/utf8.h"
#include "proto/kserve/draft.h"

#include <string.h>

/* What an arena takes for the shortest string. */
#define STRING_OVERHEAD_BYTES 16

struct visit {
    struct reader *reader;
    field_reader *read;
    void *target;
};

static status *visit_field(void *context, const struct wire_field *field)
{
    const struct visit *visit = context;

    return visit->read(visit->reader, field, visit->target);
}

status *reader_visit(struct reader *reader, const struct wire_field *field, field_reader *read, void *target)
{
    return wire_visit(&reader->wire, field, visit_field, &(struct visit){ reader, read, target });
}

status *reader_run(const struct payload *payload, const char *type_name, struct arena *arena,
                   field_reader *read, void *target)
{
    struct reader reader = { wire_over(payload_data(payload), payload->length, type_name), payload, arena };
    struct wire_field whole = wire_whole(&reader.wire);

    return reader_visit(&reader, &whole, read, target);
}

status *reader_string(struct reader *reader, const struct wire_field *field, const char **out_string)
{
    TRY(wire_expect(&reader->wire, field, WIRE_BYTES));

    const char *data = payload_data(reader->payload) + reader->wire.position;

    reader->string_bytes += field->value + STRING_OVERHEAD_BYTES;
    if (reader->string_bytes > KSERVE_MAX_STRINGS_BYTES)
        return kserve_refuse_strings();
    REQUIRE(utf8_is_valid(data, field->value) && !memchr(data, 0, field->value),
            "a name is not UTF-8, or holds a zero byte");
    TRY_ALLOC(*out_string = arena_string(reader->arena, data, field->value));
    return NULL;
}

status *reader_version(struct reader *reader, const struct wire_field *field, int64_t *out_version)
{
    const char *digits;

    TRY(reader_string(reader, field, &digits));
    *out_version = -1;
    return *digits ? status_context(parse_integer(digits, 0, INT64_MAX, out_version), "version") : NULL;
}
