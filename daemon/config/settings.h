/* The tables that drive flags, config keys and --help. Private to daemon/config. */
#pragma once

#include "daemon/config/config.h"

enum setting_kind {
    SETTING_STRING,
    SETTING_PATH,  /* In the file, relative to the file's folder. */
    SETTING_PATHS, /* Each value adds one. */
    SETTING_ADDRESS,
    SETTING_BOOLEAN,
    SETTING_INT,
    SETTING_COUNT,
    SETTING_SIZE,
    SETTING_DURATION,
    SETTING_MODE,
    SETTING_CHOICE,  /* An enum, whose names are the `value` of the row. */
    SETTING_SWITCH,  /* A bool with two names, of which the first is true. */
    SETTING_SECTION, /* Only in the file, and read by code of its own. */
};

struct setting {
    const char *key; /* Its flag has dashes for underscores. */
    const char *value;
    enum setting_kind kind;
    size_t offset; /* Of its field in the struct that the table describes. */
    const char *fallback;
    const char *help;
    int64_t minimum;
    int64_t maximum;
    bool reloads; /* SIGHUP can change it. */
};

enum {
    SETTING_MAX_ROWS = 64
};

struct setting_table {
    const struct setting *rows;
    size_t count;
};

extern const struct setting_table daemon_settings; /* Of struct config. */
extern const struct setting_table user_settings;   /* Of struct config_user. */
extern const struct setting_table model_settings;  /* Of struct config_model. */

/* Dashes and underscores in `name` are the same. NULL if there is no such row. */
const struct setting *setting_find(const struct setting_table *table, const char *name);

/* Parses `text` into the row's field of `target`. Strings are copied to `arena`. */
status *setting_assign(const struct setting *setting, const char *text, struct arena *arena, void *target);

status *settings_assign_defaults(const struct setting_table *table, struct arena *arena, void *target);

/* These two are for a row of one value. */
bool setting_equal(const struct setting *setting, const void *a, const void *b);
status *setting_copy(const struct setting *setting, const void *source, struct arena *arena, void *target);

struct flag_name {
    char text[40];
};

struct flag_name setting_flag(const struct setting *setting);
