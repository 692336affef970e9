/* The members of one object of tokenizer.json, by name and in any order. A null member counts as absent.
 * Errors name the member. */
#pragma once

#include "base/json_reader.h"
#include "base/text.h"

enum {
    FIELDS_MAX = 32,
    MAX_TOKEN_ID = (4 << 20) - 1,
};

struct fields {
    size_t count;
    const char *names[FIELDS_MAX];
    struct json_reader values[FIELDS_MAX];
};

/* Moves `reader` past the object. */
status *fields_read(struct json_reader *reader, struct fields *out_fields);

bool field_exists(const struct fields *fields, const char *name);

/* These fail if the member is absent. */
status *field_value(const struct fields *fields, const char *name, struct json_reader *out_value);
status *field_object(const struct fields *fields, const char *name, struct fields *out_object);
status *field_name(const struct fields *fields, const char *name, const char **out_string);
status *field_text(const struct fields *fields, const char *name, struct text *out_text);
status *field_character(const struct fields *fields, const char *name, uint32_t *out_code);

/* These leave *value as it is if the member is absent. */
status *field_boolean(const struct fields *fields, const char *name, bool *value);
status *field_integer(const struct fields *fields, const char *name, int64_t maximum, int64_t *value);

/* Calls `load` for the component `name`, if there is one, or for each part of it if it is a Sequence, which
 * lists its parts under `parts_name`. */
typedef status *component_loader(void *context, const char *type, const struct fields *component);
status *field_components(const struct fields *fields, const char *name, const char *parts_name,
                         component_loader *load, void *context);

status *unsupported_type(void) RETURNS_FAILURE;

/* Runs the statement after it for each item of the array at `reader`. Returns from the function if the array
 * is malformed. */
#define JSON_FOR_EACH_ITEM(reader)                 \
    for (struct json_array items_ = { 0 }; ({      \
             TRY(json_next_item(reader, &items_)); \
             !items_.ended;                        \
         });)
