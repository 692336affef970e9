#include "client/inferctl/command.h"

#include "base/parse.h"
#include "base/suggest.h"

#include <getopt.h>
#include <string.h>

enum {
    MAX_OPTIONS = 64,
    OPERAND = 1,        /* What getopt_long() returns for one. */
    FIRST_OPTION = 256, /* Above every short option. */
};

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

/* The options that are known so far. getopt_long() returns FIRST_OPTION plus an index into these. */
struct known_options {
    const struct command_option *rows[MAX_OPTIONS];
    struct option options[MAX_OPTIONS + 1];
    int count;
};

static void add_options(struct known_options *known, const struct command_option *row)
{
    for (; row && row->name && known->count < MAX_OPTIONS; row++, known->count++) {
        known->rows[known->count] = row;
        known->options[known->count] =
            (struct option){ row->name, row->value_name ? required_argument : no_argument, NULL,
                             FIRST_OPTION + known->count };
    }
}

static status *unknown_option(const struct known_options *known, const char *word)
{
    SCOPED(free) char *given = strndup(word, strcspn(word, "="));

    TRY_ALLOC(given);

    struct suggestion suggestion = { .given = given + strspn(given, "-") };

    for (int index = 0; index < known->count; index++)
        suggestion_offer(&suggestion, known->rows[index]->name);
    REQUIRE(suggestion.nearest, "unknown option \"%s\"", word);
    return INVALID("unknown option \"%s\"; did you mean \"--%s\"?", word, suggestion.nearest);
}

/* Records what getopt_long() has returned for `word`. */
static status *add_option(struct arguments *arguments, const struct known_options *known, int found,
                          const char *word)
{
    int index = (found == '?' || found == ':' ? optopt : found) - FIRST_OPTION;

    /* An abbreviation would stop working when an option is added. */
    if (index < 0 || strcspn(word + 2, "=") != strlen(known->rows[index]->name))
        return unknown_option(known, word);

    const struct command_option *row = known->rows[index];

    REQUIRE(found != '?', "--%s takes no value", row->name);
    REQUIRE(found != ':', "--%s needs a value: %s", row->name, row->value_name);
    if (optarg && strchr(row->value_name, '|'))
        REQUIRE(parse_find_choice(optarg, row->value_name) >= 0, "--%s: expected one of %s, got \"%s\"",
                row->name, row->value_name, optarg);
    arguments->options[arguments->option_count++] = (struct given_option){ row->name, optarg ?: "" };
    return NULL;
}

static void add_help(struct arguments *arguments)
{
    if (!argument_value(arguments, "help"))
        arguments->options[arguments->option_count++] = (struct given_option){ "help", "" };
}

static status *add_operand(struct arguments *arguments, struct known_options *known,
                           const struct command *const *commands, const char *word)
{
    if (arguments->command) {
        arguments->operands[arguments->operand_count++] = word;
    } else if (strcmp(word, "help") == 0) {
        add_help(arguments);
    } else {
        TRY(find_command(commands, word, &arguments->command));
        add_options(known, arguments->command->options);
    }
    return NULL;
}

static status *parse_words(struct arguments *arguments, const struct command *const *commands, int argc,
                           char **argv)
{
    struct known_options known = { 0 };

    add_options(&known, common_options);
    for (int at = 1, found; (found = getopt_long(argc, argv, "-:h", known.options, NULL)) != -1;
         at = optind) {
        if (found == 'h')
            add_help(arguments);
        else if (found == OPERAND)
            TRY(add_operand(arguments, &known, commands, optarg));
        else
            TRY(add_option(arguments, &known, found, argv[at]));
    }
    for (int at = optind; at < argc; at++)
        TRY(add_operand(arguments, &known, commands, argv[at]));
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
