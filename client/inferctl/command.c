#include "client/inferctl/command.h"

#include "base/parse.h"
#include "base/suggest.h"

#include <string.h>

const struct command_option common_options[] = {
    { "socket", "PATH", "the daemon's socket (default: $INFERD_SOCKET, else the usual places)" },
    { "json", NULL, "print JSON" },
    { "help", NULL, "show this help" },
    { "version", NULL, "show the version" },
    { 0 },
};

static bool wrong_usage;
static bool printed_json;

status *as_usage_error(status *failure)
{
    wrong_usage |= failure != NULL;
    return failure;
}

bool usage_was_wrong(void)
{
    return wrong_usage;
}

status *after_json(status *failure)
{
    printed_json = true;
    return failure;
}

bool json_was_printed(void)
{
    return printed_json;
}

static status *find_command(const struct command *const *commands, const char *name,
                            const struct command **out_command)
{
    struct suggestion suggestion = { .given = name };

    for (; *commands; commands++) {
        if (strcmp((*commands)->name, name) == 0) {
            *out_command = *commands;
            return NULL;
        }
        suggestion_offer(&suggestion, (*commands)->name);
    }
    return INVALID("unknown command \"%s\"%s", name, suggestion_text(&suggestion).text);
}

static const struct command_option *find_option(const struct command_option *options, struct suggestion *name)
{
    for (; options && options->name; options++) {
        if (strcmp(options->name, name->given) == 0)
            return options;
        suggestion_offer(name, options->name);
    }
    return NULL;
}

/* Reads --name, --name=value or --name value, and leaves *index at the last word that it used. */
static status *parse_option(struct arguments *arguments, int argc, char **argv, int *index)
{
    const char *word = strcmp(argv[*index], "-h") == 0 ? "--help" : argv[*index];
    const char *equals = strchr(word, '=');
    size_t dashes = word[1] == '-' ? 2 : 1;
    SCOPED(free) char *name = strndup(word + dashes, strcspn(word + dashes, "="));

    TRY_ALLOC(name);

    struct suggestion suggestion = { .given = name };
    const struct command_option *option = find_option(common_options, &suggestion);
    const char *value = equals ? equals + 1 : "";

    if (!option && arguments->command)
        option = find_option(arguments->command->options, &suggestion);
    if (!option && suggestion.nearest)
        return INVALID("unknown option \"%s\"; did you mean \"--%s\"?", word, suggestion.nearest);
    REQUIRE(option, "unknown option \"%s\"", word);
    REQUIRE(option->value_name || !equals, "--%s takes no value", name);
    if (option->value_name && !equals) {
        REQUIRE(*index + 1 < argc, "--%s needs a value: %s", name, option->value_name);
        value = argv[++*index];
    }
    if (option->value_name && strchr(option->value_name, '|'))
        REQUIRE(parse_find_choice(value, option->value_name) >= 0, "--%s: expected one of %s, got \"%s\"",
                name, option->value_name, value);
    arguments->options[arguments->option_count++] = (struct given_option){ option->name, value };
    return NULL;
}

static status *parse_words(struct arguments *arguments, const struct command *const *commands, int argc,
                           char **argv)
{
    bool takes_options = true;

    for (int i = 1; i < argc; i++) {
        if (takes_options && strcmp(argv[i], "--") == 0)
            takes_options = false;
        else if (takes_options && argv[i][0] == '-' && argv[i][1])
            TRY(parse_option(arguments, argc, argv, &i));
        else if (arguments->command)
            arguments->operands[arguments->operand_count++] = argv[i];
        else if (strcmp(argv[i], "help") == 0)
            arguments->options[arguments->option_count++] = (struct given_option){ "help", "" };
        else
            TRY(find_command(commands, argv[i], &arguments->command));
    }
    return NULL;
}

status *arguments_parse(struct arguments *arguments, const struct command *const *commands, int argc,
                        char **argv)
{
    *arguments = (struct arguments){ 0 };
    TRY_ALLOC(arguments->operands = calloc((size_t)argc + 1, sizeof(const char *)));
    TRY_ALLOC(arguments->options = calloc((size_t)argc + 1, sizeof *arguments->options));

    status *failure = parse_words(arguments, commands, argc, argv);

    arguments->socket = argument_value(arguments, "socket");
    arguments->json = argument_value(arguments, "json") != NULL;
    /* The words after a wrong one were not parsed, but a script still expects its error as JSON. */
    for (int i = 1; failure && i < argc; i++)
        arguments->json |= strcmp(argv[i], "--json") == 0;
    return as_usage_error(failure);
}

void arguments_fini(struct arguments *arguments)
{
    free(TAKE(arguments->operands));
    free(TAKE(arguments->options));
}

const char *argument_next(const struct arguments *arguments, const char *name, size_t *cursor)
{
    while (*cursor < arguments->option_count) {
        const struct given_option *option = &arguments->options[(*cursor)++];

        if (strcmp(option->name, name) == 0)
            return option->value;
    }
    return NULL;
}

const char *argument_value(const struct arguments *arguments, const char *name)
{
    const char *last = NULL;
    size_t cursor = 0;

    for (const char *value; (value = argument_next(arguments, name, &cursor));)
        last = value;
    return last;
}

status *argument_number(const struct arguments *arguments, const char *name, double min, double max,
                        double *value)
{
    const char *text = argument_value(arguments, name);
    char *end;

    if (!text)
        return NULL;

    double number = strtod(text, &end);

    if (end == text || *end || !(number >= min && number <= max))
        return USAGE("--%s takes a number from %g to %g, not \"%s\"", name, min, max, text);
    *value = number;
    return NULL;
}

status *argument_integer(const struct arguments *arguments, const char *name, int64_t min, int64_t max,
                         int64_t *value)
{
    const char *text = argument_value(arguments, name);

    return text ? as_usage_error(status_context(parse_integer(text, min, max, value), "--%s", name)) : NULL;
}

int argument_choice(const struct arguments *arguments, const char *name, const char *choices)
{
    const char *text = argument_value(arguments, name);

    return text ? parse_find_choice(text, choices) : 0;
}

status *argument_duration(const struct arguments *arguments, const char *name, int64_t *value_ns)
{
    const char *text = argument_value(arguments, name);

    return text ? as_usage_error(status_context(parse_duration(text, value_ns), "--%s", name)) : NULL;
}

status *argument_model_version(const struct arguments *arguments, uint64_t *out_version)
{
    int64_t version = 0;

    TRY(argument_integer(arguments, "model-version", 1, INT64_MAX, &version));
    *out_version = (uint64_t)version;
    return NULL;
}

status *command_connect(const struct arguments *arguments, inferd_client **out_client)
{
    return as_status(inferd_connect(arguments->socket, out_client));
}
