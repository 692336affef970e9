/* A command of inferctl, and its parsed arguments. A command returns its failure, and main() prints it. */
#pragma once

#include "client/lib/error.h"

struct command_option {
    const char *name;       /* Without the dashes. */
    const char *value_name; /* NULL for a flag. One like "a|b" lists the values that are accepted. */
    const char *help;
};

struct arguments;

struct command {
    const char *name;
    const char *operands; /* For the usage line. */
    size_t min_operands;
    size_t max_operands;
    const char *summary;
    const struct command_option *options; /* Optional; ends with a zeroed row. */
    status *(*run)(const struct arguments *arguments);
};

struct given_option {
    const char *name;
    const char *value; /* "" for a flag. */
};

/* Every command takes --socket, --json and --help. */
struct arguments {
    const struct command *command; /* NULL if none was given. */
    const char **operands;
    size_t operand_count;
    struct given_option *options;
    size_t option_count;
    const char *socket;
    bool json;
};

extern const struct command_option common_options[];

/* `commands` ends with NULL. Call arguments_fini() also after a failure. */
status *arguments_parse(struct arguments *arguments, const struct command *const *commands, int argc,
                        char **argv);
void arguments_fini(struct arguments *arguments);

/* The option's last value, or NULL if it was not given. */
const char *argument_value(const struct arguments *arguments, const char *name);

/* Each value of a repeated option, from *cursor = 0 until it returns NULL. */
const char *argument_next(const struct arguments *arguments, const char *name, size_t *cursor);

/* These leave `*value` alone if the option was not given. */
status *argument_number(const struct arguments *arguments, const char *name, double min, double max,
                        double *value);
status *argument_integer(const struct arguments *arguments, const char *name, int64_t min, int64_t max,
                         int64_t *value);

/* The place of the option's value among `choices`, which are those of its row; 0 if it was not given. */
int argument_choice(const struct arguments *arguments, const char *name, const char *choices);

/* Takes seconds, or a time such as 500ms. */
status *argument_duration(const struct arguments *arguments, const char *name, int64_t *value_ns);

/* The row of --model-version, and its value: 0 for the newest. */
#define MODEL_VERSION_OPTION                                                      \
    {                                                                             \
        "model-version", "N", "use this version of the model, and not the newest" \
    }
status *argument_model_version(const struct arguments *arguments, uint64_t *out_version);

/* Marks a failure as wrong usage, for which inferctl exits with 2. NULL passes through. */
status *as_usage_error(status *failure);
bool usage_was_wrong(void);
#define USAGE(...) as_usage_error(INVALID(__VA_ARGS__))

/* With --json a failure is printed as a JSON object. A command that has printed its own object and then fails
 * passes the failure through this, so that stdout holds one value. */
status *after_json(status *failure);
bool json_was_printed(void);

status *command_connect(const struct arguments *arguments, inferd_client **out_client);
