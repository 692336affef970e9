#include "daemon/json/json.h"

#include "base/arithmetic.h"
#include "base/utf8.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define INTEGER_BYTES sizeof "-9223372036854775808"

/* The string itself, or a repaired copy in `storage`, or NULL without the memory for that. */
static const char *as_utf8(const char *string, struct text *storage)
{
    size_t bytes = strlen(string);
    size_t copied = 0;

    for (size_t offset = 0; offset < bytes;) {
        int32_t character;
        size_t length = utf8_decode(string + offset, bytes - offset, &character);

        if (length == 0) {
            text_append(storage, string + copied, offset - copied);
            text_append_string(storage, "\uFFFD");
            copied = offset + 1;
        }
        offset += MAX(length, 1);
    }
    if (copied == 0)
        return string;
    text_append_string(storage, string + copied);
    return storage->failed ? NULL : storage->data;
}

cJSON *json_add_take(cJSON *parent, const char *key, cJSON *item)
{
    SCOPED_FINI(text_fini) struct text storage = { 0 };

    if (key ? cJSON_AddItemToObject(parent, as_utf8(key, &storage), item)
            : cJSON_AddItemToArray(parent, item))
        return item;
    cJSON_Delete(item);
    if (parent)
        parent->type = cJSON_Invalid;
    return NULL;
}

cJSON *json_add_object(cJSON *parent, const char *key)
{
    return json_add_take(parent, key, cJSON_CreateObject());
}

cJSON *json_add_array(cJSON *parent, const char *key)
{
    return json_add_take(parent, key, cJSON_CreateArray());
}

void json_add_bool(cJSON *parent, const char *key, bool value)
{
    json_add_take(parent, key, cJSON_CreateBool(value));
}

void json_add_int(cJSON *parent, const char *key, int64_t value)
{
    char digits[INTEGER_BYTES];

    snprintf(digits, sizeof digits, "%" PRId64, value);
    json_add_take(parent, key, cJSON_CreateRaw(digits));
}

void json_add_uint(cJSON *parent, const char *key, uint64_t value)
{
    char digits[INTEGER_BYTES];

    snprintf(digits, sizeof digits, "%" PRIu64, value);
    json_add_take(parent, key, cJSON_CreateRaw(digits));
}

void json_add_shape(cJSON *parent, const char *key, const struct shape *shape)
{
    cJSON *dims = json_add_array(parent, key);

    for (int axis = 0; axis < shape->rank; axis++)
        json_add_int(dims, NULL, shape->dims[axis]);
}

void json_add_string(cJSON *parent, const char *key, const char *value)
{
    SCOPED_FINI(text_fini) struct text storage = { 0 };

    json_add_take(parent, key, value ? cJSON_CreateString(as_utf8(value, &storage)) : cJSON_CreateNull());
}

void json_add_int_string(cJSON *parent, const char *key, int64_t value)
{
    char digits[INTEGER_BYTES];

    snprintf(digits, sizeof digits, "%" PRId64, value);
    json_add_string(parent, key, digits);
}

void json_print_take(cJSON *document, struct text *out_text)
{
    char *printed = cJSON_PrintUnformatted(document);

    if (printed)
        text_append_string(out_text, printed);
    else
        out_text->failed = true;
    cJSON_free(printed);
    cJSON_Delete(document);
}
