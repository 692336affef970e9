/* inferctl: picks a command, and reports how it ended. */
#include "client/inferctl/commands.h"
#include "client/inferctl/output.h"
#include "engine/engine.h"

#include <errno.h>

enum {
    EXIT_USAGE = 2
};

static const struct command *const commands[] = {
    &command_list, &command_info,  &command_load,   &command_unload, &command_ready,   &command_stats,
    &command_run,  &command_embed, &command_rerank, &command_check,  &command_explain, &command_bench,
    &command_top,  NULL,
};

static void add_options(struct columns *columns, const struct command_option *option)
{
    for (; option && option->name; option++) {
        columns_add(columns, "--%s%s%s", option->name, option->value_name ? " " : "",
                    option->value_name ?: "");
        columns_add(columns, "%s", option->help);
    }
}

static status *print_commands(void)
{
    SCOPED_FINI(columns_fini) struct columns columns = { "ll" };

    printf("Usage: inferctl COMMAND [OPTION]...\n\n"
           "Talks to inferd, the daemon that serves ONNX models.\n\nCommands:\n");
    for (const struct command *const *command = commands; *command; command++) {
        columns_add(&columns, "%s %s", (*command)->name, (*command)->operands);
        columns_add(&columns, "%s", (*command)->summary);
    }
    return columns_print(&columns, "  ");
}

static status *print_help(const struct command *command)
{
    SCOPED_FINI(columns_fini) struct columns options = { "ll" };

    if (command) {
        printf("Usage: inferctl %s [OPTION]...%s%s\n\n%s\n", command->name, *command->operands ? " " : "",
               command->operands, command->summary);
        add_options(&options, command->options);
    } else {
        TRY(print_commands());
    }
    add_options(&options, common_options);
    printf("\nOptions:\n");
    TRY(columns_print(&options, "  "));
    if (!command)
        printf("\n`inferctl COMMAND --help` shows a command's own options.\n"
               "Exit status: 0 done, 1 failed, 2 wrong usage.\n");
    return NULL;
}

static status *dispatch(const struct arguments *arguments)
{
    const struct command *command = arguments->command;

    if (argument_value(arguments, "help"))
        return print_help(command);
    if (argument_value(arguments, "version")) {
        printf("inferctl %s (oneDNN %s, %s)\n", inferd_version(), engine_onednn_version(),
               engine_instruction_set());
        return NULL;
    }
    if (!command)
        return USAGE("give a command, such as \"list\"");
    if (arguments->operand_count < command->min_operands)
        return USAGE("%s needs %s", command->name, command->operands);
    if (arguments->operand_count > command->max_operands)
        return USAGE("unexpected argument \"%s\"", arguments->operands[command->max_operands]);
    return command->run(arguments);
}

static void report(const struct arguments *arguments, const status *failure)
{
    const struct command *command = arguments->command;

    if (arguments->json && !json_was_printed()) {
        SCOPED_FINI(text_fini) struct text message = { 0 };

        text_append_json(&message, status_message(failure));
        printf("{\"error\": %s, \"code\": \"%s\"}\n", message.failed ? "\"\"" : message.data,
               status_code_name(status_code(failure)));
    }
    fflush(stdout);
    print_line(stderr, "inferctl: %s", status_message(failure));
    if (usage_was_wrong())
        fprintf(stderr, "Try `inferctl %s%s--help`.\n", command ? command->name : "", command ? " " : "");
}

int main(int argc, char **argv)
{
    SCOPED_FINI(arguments_fini) struct arguments arguments;
    SCOPED(status_free) status *failure = arguments_parse(&arguments, commands, argc, argv);

    if (!failure)
        failure = dispatch(&arguments);
    if (!failure && (fflush(stdout) != 0 || ferror(stdout)))
        failure = status_from_errno(errno, "cannot write the output");
    if (!failure)
        return EXIT_SUCCESS;
    report(&arguments, failure);
    return usage_was_wrong() ? EXIT_USAGE : EXIT_FAILURE;
}
