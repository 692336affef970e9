#include "daemon/config/flags.h"

#include "base/suggest.h"
#include "daemon/config/settings.h"

#include <string.h>

enum {
    HELP_INDENT = 30,
    HELP_WIDTH = 100,
};

/* The flags that have no key in the file. */
static const struct command {
    const char *flag;
    const char *short_flag;
    enum config_action action;
    const char *help;
} commands[] = {
    { "--check-config", NULL, CONFIG_CHECK,
      "Check that the daemon could start with these settings, and exit" },
    { "--version", "-V", CONFIG_VERSION, "Print the versions and the instruction set in use" },
    { "--help", "-h", CONFIG_HELP, "Print this" },
};

static const struct setting config_file_flag = {
    "config",
    "FILE",
    SETTING_PATH,
    offsetof(struct config, file),
    NULL,
    "Read settings from this JSON file. Each flag below is a key there, with _ for -; flags win",
};

static const struct command *find_command(const char *argument)
{
    for (size_t i = 0; i < ARRAY_COUNT(commands); i++)
        if (strcmp(argument, commands[i].flag) == 0 ||
            (commands[i].short_flag && strcmp(argument, commands[i].short_flag) == 0))
            return &commands[i];
    return NULL;
}

static const struct setting *find_flag(const char *name, size_t length)
{
    return setting_find(&daemon_settings, name, length)
               ?: setting_find(&(struct setting_table){ &config_file_flag, 1 }, name, length);
}

static status *unknown_flag(const char *argument)
{
    SCOPED(free) char *given = strndup(argument, strcspn(argument, "="));
    SCOPED(free) struct flag_name *flags = calloc(daemon_settings.count, sizeof *flags);
    struct suggestion suggestion = { .given = given };

    REQUIRE(argument[0] == '-', "unexpected argument \"%s\"; to serve it, write --models before it",
            argument);
    TRY_ALLOC(given && flags);
    for (size_t row = 0; row < daemon_settings.count; row++) {
        flags[row] = setting_flag(&daemon_settings.rows[row]);
        if (daemon_settings.rows[row].kind != SETTING_SECTION)
            suggestion_offer(&suggestion, flags[row].text);
    }
    for (size_t i = 0; i < ARRAY_COUNT(commands); i++)
        suggestion_offer(&suggestion, commands[i].flag);
    suggestion_offer(&suggestion, "--config");
    return INVALID("unknown flag \"%s\"%s", given, suggestion_text(&suggestion).text);
}

/* Reads the flag at argv[*index], and leaves *index on the last argument that it used. */
static status *read_flag(int argc, char *const *argv, int *index, const struct setting **out_setting,
                         const char **out_value)
{
    const char *argument = argv[*index];

    if (strncmp(argument, "--", 2) != 0)
        return unknown_flag(argument);

    const char *name = argument + 2;
    size_t length = strcspn(name, "=");
    const struct setting *setting = find_flag(name, length);

    if (!setting) {
        setting = strncmp(name, "no-", 3) == 0 ? find_flag(name + 3, strlen(name + 3)) : NULL;
        if (!setting || setting->kind != SETTING_BOOLEAN)
            return unknown_flag(argument);
        *out_value = "false";
    } else if (name[length] == '=') {
        *out_value = name + length + 1;
    } else if (!setting->value) {
        *out_value = "true";
    } else {
        REQUIRE(*index + 1 < argc && strncmp(argv[*index + 1], "--", 2) != 0, "%s needs a value: %s",
                argument, setting->value);
        *out_value = argv[++*index];
    }
    *out_setting = setting;
    return NULL;
}

status *config_apply_flags(int argc, char *const *argv, struct config *config)
{
    bool has_models = false;

    for (int index = 1; index < argc; index++) {
        const struct command *command = find_command(argv[index]);
        const struct setting *setting = NULL;
        const char *value = NULL;

        if (command) {
            config->action = command->action;
            continue;
        }
        TRY(read_flag(argc, argv, &index, &setting, &value));
        if (setting->kind == SETTING_PATHS && !has_models) {
            config->models = (struct config_strings){ 0 };
            has_models = true;
        }
        TRY_CONTEXT(setting_assign(setting, value, &config->arena, config), "%s", setting_flag(setting).text);
    }
    return NULL;
}

static void append_wrapped(struct text *text, size_t column, const char *words)
{
    for (; *words; words += strspn(words, " ")) {
        int length = (int)strcspn(words, " ");

        if (column + 1 + length > HELP_WIDTH) {
            text_append_string(text, "\n");
            column = 0;
        }
        int gap = column < HELP_INDENT ? HELP_INDENT - (int)column : 1;

        text_printf(text, "%*s%.*s", gap, "", length, words);
        column += gap + length;
        words += length;
    }
    text_append_string(text, "\n");
}

static void append_entry(struct text *text, const char *flag, const char *value, const char *help)
{
    size_t start = text->length;

    text_printf(text, "  %s%s%s", flag, value ? " " : "", value ?: "");
    append_wrapped(text, text->length - start < HELP_INDENT ? text->length - start : HELP_WIDTH, help);
}

static void append_setting(struct text *text, const struct setting *setting)
{
    SCOPED_FINI(text_fini) struct text help = { 0 };

    text_append_string(&help, setting->help);
    if (setting->fallback && !setting->value)
        text_printf(&help, " (on unless --no-%s)", setting_flag(setting).text + 2);
    else if (setting->fallback)
        text_printf(&help, " (default: %s)", setting->fallback);
    append_entry(text, setting_flag(setting).text, setting->value, text_string(&help));
}

void config_append_help(struct text *text)
{
    text_append_string(text, "Usage: inferd [--models PATH]... [FLAG]...\n\n"
                             "Serves ONNX models over a Unix socket and HTTP.\n\n");
    append_setting(text, &config_file_flag);
    for (size_t row = 0; row < daemon_settings.count; row++)
        if (daemon_settings.rows[row].kind != SETTING_SECTION)
            append_setting(text, &daemon_settings.rows[row]);
    for (size_t i = 0; i < ARRAY_COUNT(commands); i++)
        append_entry(text, commands[i].flag, NULL, commands[i].help);
    text_append_string(text, "\nA SIZE is like 512M or 1.5GiB. S is seconds, or like 500ms or 5m.\n");
}
