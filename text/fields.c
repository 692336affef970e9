#include "text/fields.h"

#include "text/characters.h"

#include <string.h>

enum {
    MAX_SEQUENCE_DEPTH = 4,
};

status *fields_read(struct json_reader *reader, struct fields *out_fields)
{
    out_fields->count = 0;
    for (struct json_object object = { 0 };;) {
        TRY(json_next_member(reader, &object));
        if (object.ended)
            return NULL;
        if (json_accept(reader, "null"))
            continue;
        REQUIRE(out_fields->count < FIELDS_MAX, "an object has more than %d members", FIELDS_MAX);
        out_fields->names[out_fields->count] = object.key;
        out_fields->values[out_fields->count++] = *reader;
        TRY(json_skip_value(reader));
    }
}

static bool find(const struct fields *fields, const char *name, struct json_reader *out_value)
{
    for (size_t i = 0; i < fields->count; i++) {
        if (strcmp(fields->names[i], name) == 0) {
            *out_value = fields->values[i];
            return true;
        }
    }
    return false;
}

bool field_exists(const struct fields *fields, const char *name)
{
    struct json_reader value;

    return find(fields, name, &value);
}

status *field_value(const struct fields *fields, const char *name, struct json_reader *out_value)
{
    return find(fields, name, out_value) ? NULL : INVALID("\"%s\" is missing", name);
}

status *field_object(const struct fields *fields, const char *name, struct fields *out_object)
{
    struct json_reader value;

    TRY(field_value(fields, name, &value));
    return status_context(fields_read(&value, out_object), "%s", name);
}

status *field_name(const struct fields *fields, const char *name, const char **out_string)
{
    struct json_reader value;

    TRY(field_value(fields, name, &value));
    return status_context(json_read_string(&value, out_string), "%s", name);
}

status *field_text(const struct fields *fields, const char *name, struct text *out_text)
{
    struct json_reader value;

    TRY(field_value(fields, name, &value));
    return status_context(json_read_text(&value, out_text), "%s", name);
}

status *field_character(const struct fields *fields, const char *name, uint32_t *out_code)
{
    SCOPED_FINI(text_fini) struct text text = { 0 };

    TRY(field_text(fields, name, &text));

    const char *cursor = text_string(&text);

    *out_code = next_code(&cursor);
    REQUIRE(text.length == code_bytes(*out_code), "\"%s\" must be one character", name);
    return NULL;
}

status *field_boolean(const struct fields *fields, const char *name, bool *value)
{
    struct json_reader reader;

    return find(fields, name, &reader) ? status_context(json_read_boolean(&reader, value), "%s", name) : NULL;
}

status *field_integer(const struct fields *fields, const char *name, int64_t maximum, int64_t *value)
{
    struct json_reader reader;

    if (!find(fields, name, &reader))
        return NULL;
    return status_context(json_read_integer(&reader, 0, maximum, value), "%s", name);
}

static status *visit(struct json_reader *reader, int depth, const char *parts_name, component_loader *load,
                     void *context)
{
    struct fields component;
    struct json_reader parts;
    const char *type;

    TRY(fields_read(reader, &component));
    TRY(field_name(&component, "type", &type));
    if (strcmp(type, "Sequence") != 0)
        return status_context(load(context, type, &component), "\"%s\"", type);
    REQUIRE(depth < MAX_SEQUENCE_DEPTH, "a Sequence may nest at most %d deep", MAX_SEQUENCE_DEPTH);
    TRY(field_value(&component, parts_name, &parts));
    JSON_FOR_EACH_ITEM(&parts)
        TRY(visit(&parts, depth + 1, parts_name, load, context));
    return NULL;
}

status *field_components(const struct fields *fields, const char *name, const char *parts_name,
                         component_loader *load, void *context)
{
    struct json_reader value;

    if (!find(fields, name, &value))
        return NULL;
    return status_context(visit(&value, 0, parts_name, load, context), "%s", name);
}

status *unsupported_type(void)
{
    return UNSUPPORTED("this type is not supported");
}
