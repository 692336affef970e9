#include "daemon/config/config.h"

#include "base/text_file.h"
#include "base/utf8.h"
#include "daemon/config/file.h"
#include "daemon/config/flags.h"
#include "daemon/config/settings.h"

#include <limits.h>
#include <string.h>

#define CONFIG_MAX_BYTES MIB
#define KEY_MAX_BYTES (4 * KIB)

enum {
    DEFAULT_PRIORITY = 5
};

status *config_new(struct config **out_config)
{
    SCOPED(config_free) struct config *config = NULL;

    TRY_ALLOC(config = calloc(1, sizeof *config));
    config->socket_mode = -1;
    TRY(settings_assign_defaults(&daemon_settings, &config->arena, config));
    TRY(settings_assign_defaults(&user_settings, &config->arena, &config->default_user));
    *out_config = TAKE(config);
    return NULL;
}

void config_free(struct config *config)
{
    if (!config)
        return;
    arena_fini(&config->arena);
    free(config);
}

static status *read_key(struct config *config)
{
    SCOPED_FINI(text_fini) struct text text = { 0 };

    TRY(text_file_read(config->http_key_file, KEY_MAX_BYTES, &text));

    const char *key = text_string(&text) + strspn(text_string(&text), " \t\n");
    size_t length = strcspn(key, " \t\n");

    REQUIRE(length > 0, "the file is empty");
    REQUIRE(!key[length + strspn(key + length, " \t\n")], "the file must hold one key, with no spaces in it");
    config->http_key_ends_line = key[length] != '\0';
    TRY_ALLOC(config->http_key = arena_string(&config->arena, key, length));
    return NULL;
}

static status *read_file_under_flags(int argc, char *const *argv, struct config *config)
{
    SCOPED_FINI(text_fini) struct text text = { 0 };
    struct config_sections sections = { 0 };

    config->models = (struct config_strings){ 0 };
    TRY(text_file_read(config->file, CONFIG_MAX_BYTES, &text));
    TRY(config_read_settings(&text, config, &sections));
    TRY(config_apply_flags(argc, argv, config));
    return config_read_sections(&sections, config);
}

static status *check_model_name(const struct config *config)
{
    const char *name = config->model_name;

    if (!name)
        return NULL;
    REQUIRE(config->models.count == 1, "model_name needs exactly one path under models, not %zu",
            config->models.count);
    REQUIRE(strlen(name) <= NAME_MAX && utf8_is_valid(name, strlen(name)),
            "model_name must be at most %d bytes of UTF-8", NAME_MAX);
    return NULL;
}

status *config_load(int argc, char *const *argv, struct config **out_config)
{
    SCOPED(config_free) struct config *config = NULL;

    TRY(config_new(&config));
    TRY(config_apply_flags(argc, argv, config));
    if (config->action == CONFIG_SERVE || config->action == CONFIG_CHECK) {
        if (config->file)
            TRY_CONTEXT(read_file_under_flags(argc, argv, config), "config \"%s\"", config->file);
        TRY(check_model_name(config));
        if (config->http_key_file)
            TRY_CONTEXT(read_key(config), "key file \"%s\"", config->http_key_file);
    }
    *out_config = TAKE(config);
    return NULL;
}

bool config_usage_is_wrong(int argc, char *const *argv)
{
    SCOPED(config_free) struct config *config = NULL;

    return status_consume(config_new(&config)) && !status_consume(config_apply_flags(argc, argv, config));
}

const struct config_user *config_user_find(const struct config *config, uid_t uid)
{
    for (size_t i = 0; i < config->user_count; i++)
        if (config->users[i].uid == uid)
            return &config->users[i];
    return &config->default_user;
}

struct config_model config_model_settings(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->model_setting_count; i++)
        if (strcmp(config->model_settings[i].name, name) == 0)
            return config->model_settings[i];
    return (struct config_model){
        .name = name,
        .options = config->options,
        .priority = DEFAULT_PRIORITY,
        .lazy = config->lazy,
        .idle_unload_ns = config->idle_unload_ns,
    };
}

status *config_keep_until_restart(const struct config *running, struct config *loaded)
{
    for (size_t row = 0; row < daemon_settings.count; row++) {
        const struct setting *setting = &daemon_settings.rows[row];

        if (setting->kind == SETTING_SECTION || setting->reloads || setting_equal(setting, running, loaded))
            continue;
        log_warning("the new value of \"%s\" takes effect only after a restart", setting->key);
        TRY(setting_copy(setting, running, &loaded->arena, loaded));
    }
    if (running->http_key && !loaded->http_key) {
        log_warning(
            "the removal of \"http_key_file\" takes effect only after a restart; the key stays in force");
        TRY_ALLOC(loaded->http_key =
                      arena_string(&loaded->arena, running->http_key, strlen(running->http_key)));
    }
    return NULL;
}
