/* The config file. It is read in two steps, because its sections inherit from settings that a flag can
 * still override. It opens no file. */
#pragma once

#include "base/json_reader.h"
#include "daemon/config/config.h"

/* Bookmarks in the file's text. That of an absent section is zeroed. */
struct config_sections {
    struct json_reader user_defaults;
    struct json_reader users;
    struct json_reader model_settings;
};

/* A config that holds the defaults. */
status *config_new(struct config **out_config);

/* Relative paths are taken from the folder of config->file. `text` must outlive the bookmarks. */
status *config_read_settings(const struct text *text, struct config *config,
                             struct config_sections *out_sections);

status *config_read_sections(struct config_sections *sections, struct config *config);
