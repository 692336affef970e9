#include "proto/grpc/query.h"

#include "proto/grpc/reader.h"
#include "proto/triton/config.h"

#include <stdio.h>
#include <string.h>

struct draft {
    const struct schema_type *type;
    struct grpc_query *query;
};

static status *parameter_field(struct reader *reader, const struct wire_field *field, void *target)
{
    struct grpc_query *query = target;
    const char *key;

    if (field->number != 1)
        return NULL;
    TRY(reader_string(reader, field, &key));
    query->overrides_files |= triton_parameter_overrides_files(key);
    return NULL;
}

static status *query_field(struct reader *reader, const struct wire_field *field, void *target)
{
    const struct draft *draft = target;
    struct grpc_query *query = draft->query;
    const struct schema_field *known = draft->type->fields;

    while (known->number && known->number != field->number)
        known++;
    if (!known->number)
        return NULL;
    if (known->form == FORM_MAP)
        return reader_visit(reader, field, parameter_field, query);
    if (known->kind == FIELD_BOOL) {
        query->only_ready = field->value != 0;
        return wire_expect(&reader->wire, field, WIRE_VARINT);
    }
    if (strcmp(known->name, "version") == 0)
        return reader_version(reader, field, &query->version);

    const char *name;

    TRY(reader_string(reader, field, &name));
    snprintf(query->name, sizeof query->name, "%s", name);
    return NULL;
}

status *grpc_query_parse(const struct payload *message, const struct schema_type *type,
                         struct grpc_query *out_query)
{
    SCOPED_FINI(arena_fini) struct arena arena = { 0 };

    *out_query = (struct grpc_query){ .version = -1 };
    return reader_run(message, type->name, &arena, query_field, &(struct draft){ type, out_query });
}
