#include "proto/grpc/document.h"

#include <string.h>

static uint64_t number_of(const struct schema_type *enumeration, const char *name)
{
    for (uint64_t number = 0; enumeration->values[number]; number++)
        if (strcmp(enumeration->values[number], name) == 0)
            return number;
    return 0;
}

static void add_value(struct message *message, uint32_t number, const struct schema_field *field,
                      const cJSON *value)
{
    if (field->kind == FIELD_MESSAGE) {
        struct message_mark mark = message_open(message, number);

        message_add_document(message, field->type, value);
        message_close(message, mark);
    } else if (field->kind == FIELD_BOOL) {
        message_add_integer(message, number, cJSON_IsTrue(value) != 0);
    } else if (field->kind == FIELD_STRING) {
        message_add_string(message, number, value->valuestring ?: "");
    } else if (field->kind == FIELD_ENUM) {
        message_add_integer(message, number, number_of(field->type, value->valuestring));
    } else {
        message_add_integer(message, number, strtoull(value->valuestring, NULL, 10));
    }
}

static void add_items(struct message *message, const struct schema_field *field, const cJSON *items)
{
    message->text.failed |= cJSON_IsInvalid(items);
    for (const cJSON *item = items->child; item; item = item->next) {
        if (field->form == FORM_REPEATED) {
            add_value(message, field->number, field, item);
            continue;
        }

        struct message_mark entry = message_open(message, field->number);

        message_add_string(message, 1, item->string);
        add_value(message, 2, field, item);
        message_close(message, entry);
    }
}

void message_add_document(struct message *message, const struct schema_type *type, const cJSON *document)
{
    message->text.failed |= !cJSON_IsObject(document);
    for (const struct schema_field *field = type->fields; field->number; field++) {
        const cJSON *value = cJSON_GetObjectItemCaseSensitive(document, field->name);

        if (value && (field->form == FORM_REPEATED || field->form == FORM_MAP))
            add_items(message, field, value);
        else if (value)
            add_value(message, field->number, field, value);
    }
}
