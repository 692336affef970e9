#include "daemon/config/flags.h"

#include "base/suggest.h"
#include "daemon/config/settings.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

enum {
    HELP_INDENT = 30,
    HELP_WIDTH = 100,
    MAX_SPELLINGS = 3 * (SETTING_MAX_ROWS + 2),
    FIRST_SPELLING = 256, /* Above every short flag. */
};

/* The flags that have no key in the file. */
static const struct command {
    const char *flag;
    enum config_action action;
    const char *help;
} commands[] = {
    { "--check-config", CONFIG_CHECK, "Check that the daemon could start with these settings, and exit" },
    { "--version", CONFIG_VERSION, "Print the versions and the instruction set in use" },
    { "--help", CONFIG_HELP, "Print this" },
};

static const struct setting config_file_flag = {
    "config",
    "FILE",
    SETTING_PATH,
    offsetof(struct config, file),
    NULL,
    "Read settings from this JSON file. Each flag below is a key there, with _ for -; flags win",
};

/* One way to write a flag. */
struct spelling {
    struct flag_name flag;
    const struct setting *setting;
    const char *implied; /* The value, if none is given. */
    enum config_action action;
};

/* getopt_long() returns FIRST_SPELLING plus an index into these. */
struct spellings {
    struct spelling items[MAX_SPELLINGS];
    struct option options[MAX_SPELLINGS + 1];
    int count;
};

static void add_spelling(struct spellings *all, const char *prefix, const char *name, int has_argument,
                         struct spelling spelling)
{
    struct spelling *added = &all->items[all->count];

    *added = spelling;
    snprintf(added->flag.text, sizeof added->flag.text, "%s%s", prefix, name);
    all->options[all->count] =
        (struct option){ added->flag.text + 2, has_argument, NULL, FIRST_SPELLING + all->count };
    all->count++;
}

static void add_setting(struct spellings *all, const struct setting *setting)
{
    struct flag_name flag = setting_flag(setting);
    int has_argument = setting->value ? required_argument : optional_argument;

    add_spelling(all, "", flag.text, has_argument,
                 (struct spelling){ .setting = setting, .implied = "true" });
    if (strchr(setting->key, '_'))
        add_spelling(all, "--", setting->key, has_argument, all->items[all->count - 1]);
    if (setting->kind == SETTING_BOOLEAN)
        add_spelling(all, "--no-", flag.text + 2, no_argument,
                     (struct spelling){ .setting = setting, .implied = "false" });
}

static void list_spellings(struct spellings *all)
{
    for (size_t i = 0; i < ARRAY_COUNT(commands); i++)
        add_spelling(all, "", commands[i].flag, no_argument,
                     (struct spelling){ .action = commands[i].action });
    add_setting(all, &config_file_flag);
    for (size_t row = 0; row < daemon_settings.count; row++)
        add_setting(all, &daemon_settings.rows[row]);
}

static status *unknown_flag(const struct spellings *all, const char *word)
{
    SCOPED(free) char *given = strndup(word, strcspn(word, "="));
    struct suggestion suggestion = { .given = given };

    TRY_ALLOC(given);
    for (const struct spelling *each = all->items; each < all->items + all->count; each++)
        if (!each->setting || each->setting->kind != SETTING_SECTION)
            suggestion_offer(&suggestion, each->flag.text);
    return INVALID("unknown flag \"%s\"%s", given, suggestion_text(&suggestion).text);
}

/* Applies what getopt_long() has returned for `word`. */
static status *apply_flag(const struct spellings *all, int found, const char *word, struct config *config)
{
    bool failed = found == '?' || found == ':';
    int index = (failed ? optopt : found) - FIRST_SPELLING;

    if (found == 'h' || found == 'V') {
        config->action = found == 'h' ? CONFIG_HELP : CONFIG_VERSION;
        return NULL;
    }
    /* An abbreviation would stop working when a flag is added. */
    if (index < 0 || strcspn(word, "=") != strlen(all->items[index].flag.text))
        return unknown_flag(all, word);

    const struct spelling *spelling = &all->items[index];
    const struct setting *setting = spelling->setting;

    REQUIRE(found != '?', "%s takes no value", spelling->flag.text);
    if (!setting) {
        config->action = spelling->action;
        return NULL;
    }
    REQUIRE(!failed && (!optarg || strchr(word, '=') || strncmp(optarg, "--", 2) != 0),
            "%s needs a value: %s", word, setting->value);
    return status_context(setting_assign(setting, optarg ?: spelling->implied, &config->arena, config), "%s",
                          setting_flag(setting).text);
}

status *config_apply_flags(int argc, char *const *argv, struct config *config)
{
    SCOPED(free) struct spellings *all = calloc(1, sizeof *all);
    struct config_strings models_of_file = config->models;

    TRY_ALLOC(all);
    list_spellings(all);
    config->models = (struct config_strings){ 0 };
    optind = 0;
    for (int at = 1, found; (found = getopt_long(argc, argv, "+:hV", all->options, NULL)) != -1; at = optind)
        TRY(apply_flag(all, found, argv[at], config));
    REQUIRE(optind >= argc, "unexpected argument \"%s\"; to serve it, write --models before it",
            argv[optind]);
    if (config->models.count == 0)
        config->models = models_of_file;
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
