#include "base/parse.h"
#include "daemon/config/settings.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

_Static_assert(sizeof(enum precision) == sizeof(int) && sizeof(enum log_level) == sizeof(int),
               "a choice is stored as an int");

const struct setting *setting_find(const struct setting_table *table, const char *name)
{
    for (size_t row = 0; row < table->count; row++) {
        const char *key = table->rows[row].key;
        size_t same = 0;

        while (name[same] && key[same] == (name[same] == '-' ? '_' : name[same]))
            same++;
        if (!name[same] && !key[same])
            return &table->rows[row];
    }
    return NULL;
}

struct flag_name setting_flag(const struct setting *setting)
{
    struct flag_name flag;

    snprintf(flag.text, sizeof flag.text, "--%s", setting->key);
    for (char *underscore; (underscore = strchr(flag.text, '_'));)
        *underscore = '-';
    return flag;
}

status *config_split_address(const char *address, struct config_address *out_address)
{
    const char *colon = strrchr(address, ':');
    const char *host = colon ? address : "127.0.0.1";
    size_t length = colon ? (size_t)(colon - address) : strlen(host);
    bool bracketed = length >= 2 && host[0] == '[' && host[length - 1] == ']';
    int64_t port;

    if (bracketed) {
        host++;
        length -= 2;
    }
    REQUIRE(length < sizeof out_address->host && strcspn(host, bracketed ? "/[]" : ":/[]") >= length &&
                status_consume(parse_integer(colon ? colon + 1 : address, 0, UINT16_MAX, &port)),
            "expected HOST:PORT, such as 127.0.0.1:8000 or [::1]:8000, got \"%s\"", address);
    snprintf(out_address->host, sizeof out_address->host, "%.*s", (int)length, host);
    snprintf(out_address->port, sizeof out_address->port, "%u", (uint16_t)port);
    return NULL;
}

/* `names` is "a|b|c". */
static status *parse_choice(const char *text, const char *names, int *out_index)
{
    static const char *const synonyms[][2] = {
        { "warn", "warning" },
        { "fp32", "f32" },
        { "float32", "f32" },
        { "bfloat16", "bf16" },
    };
    const char *wanted = text;

    for (size_t i = 0; i < ARRAY_COUNT(synonyms); i++)
        if (strcasecmp(text, synonyms[i][0]) == 0)
            wanted = synonyms[i][1];
    *out_index = parse_find_choice(wanted, names);
    REQUIRE(*out_index >= 0, "expected one of %s, got \"%s\"", names, text);
    return NULL;
}

static status *parse_mode(const char *text, int *out_mode)
{
    const char *digits = strncmp(text, "0o", 2) == 0 ? text + 2 : text;
    unsigned long mode = strtoul(digits, NULL, 8);

    REQUIRE(*digits && !digits[strspn(digits, "01234567")] && mode <= 0777,
            "expected octal permissions such as 0660, got \"%s\"", text);
    *out_mode = (int)mode;
    return NULL;
}

static status *copy_string(const char *text, struct arena *arena, const char **out_string)
{
    REQUIRE(*text, "the value is empty");
    TRY_ALLOC(*out_string = arena_string(arena, text, strlen(text)));
    return NULL;
}

static status *append_string(const char *text, struct arena *arena, struct config_strings *strings)
{
    /* The list is full whenever its count is a power of two. */
    if ((strings->count & (strings->count - 1)) == 0) {
        const char **grown;

        TRY_ALLOC(grown = ARENA_NEW(arena, const char *, 2 * strings->count + 1));
        for (size_t i = 0; i < strings->count; i++)
            grown[i] = strings->items[i];
        strings->items = grown;
    }
    TRY(copy_string(text, arena, &strings->items[strings->count]));
    strings->count++;
    return NULL;
}

status *setting_assign(const struct setting *setting, const char *text, struct arena *arena, void *target)
{
    void *field = (char *)target + setting->offset;
    struct config_address address;
    int64_t integer;
    int choice;

    switch (setting->kind) {
    case SETTING_ADDRESS:
        TRY(config_split_address(text, &address));
        return copy_string(text, arena, field);
    case SETTING_STRING:
    case SETTING_PATH:
        return copy_string(text, arena, field);
    case SETTING_PATHS:
        return append_string(text, arena, field);
    case SETTING_BOOLEAN:
        return parse_boolean(text, field);
    case SETTING_INT:
        TRY(parse_integer(text, setting->minimum, setting->maximum, &integer));
        *(int *)field = (int)integer;
        return NULL;
    case SETTING_COUNT:
        TRY(parse_integer(text, setting->minimum, setting->maximum, &integer));
        *(size_t *)field = (size_t)integer;
        return NULL;
    case SETTING_SIZE:
        TRY(parse_size(text, field));
        REQUIRE(*(size_t *)field >= (size_t)setting->minimum, "expected at least %s, got \"%s\"",
                bytes_text(setting->minimum).text, text);
        return NULL;
    case SETTING_DURATION:
        TRY(parse_duration(text, field));
        REQUIRE(*(int64_t *)field >= setting->minimum, "expected a time above 0");
        return NULL;
    case SETTING_MODE:
        return parse_mode(text, field);
    case SETTING_CHOICE:
        return parse_choice(text, setting->value, field);
    case SETTING_SWITCH:
        TRY(parse_choice(text, setting->value, &choice));
        *(bool *)field = choice == 0;
        return NULL;
    case SETTING_SECTION:
        break;
    }
    return INVALID("this can be set only in the config file");
}

status *settings_assign_defaults(const struct setting_table *table, struct arena *arena, void *target)
{
    for (size_t row = 0; row < table->count; row++)
        if (table->rows[row].fallback)
            TRY(setting_assign(&table->rows[row], table->rows[row].fallback, arena, target));
    return NULL;
}

/* 0 for a kind that is not held by value. */
static size_t value_bytes(enum setting_kind kind)
{
    switch (kind) {
    case SETTING_BOOLEAN:
    case SETTING_SWITCH:
        return sizeof(bool);
    case SETTING_INT:
    case SETTING_MODE:
    case SETTING_CHOICE:
        return sizeof(int);
    case SETTING_COUNT:
    case SETTING_SIZE:
        return sizeof(size_t);
    case SETTING_DURATION:
        return sizeof(int64_t);
    case SETTING_STRING:
    case SETTING_PATH:
    case SETTING_ADDRESS:
    case SETTING_PATHS:
    case SETTING_SECTION:
        break;
    }
    return 0;
}

bool setting_equal(const struct setting *setting, const void *a, const void *b)
{
    const void *left = (const char *)a + setting->offset;
    const void *right = (const char *)b + setting->offset;

    if (value_bytes(setting->kind))
        return memcmp(left, right, value_bytes(setting->kind)) == 0;
    return strcmp(*(const char *const *)left ?: "", *(const char *const *)right ?: "") == 0;
}

status *setting_copy(const struct setting *setting, const void *source, struct arena *arena, void *target)
{
    const void *from = (const char *)source + setting->offset;
    void *to = (char *)target + setting->offset;

    if (value_bytes(setting->kind))
        memcpy(to, from, value_bytes(setting->kind));
    else if (*(const char *const *)from)
        return copy_string(*(const char *const *)from, arena, to);
    else
        *(const char **)to = NULL;
    return NULL;
}
