/* Every command. main.c lists them in the order of the help. */
#pragma once

#include "client/inferctl/command.h"

extern const struct command command_list;
extern const struct command command_info;
extern const struct command command_load;
extern const struct command command_unload;
extern const struct command command_ready;
extern const struct command command_stats;
extern const struct command command_run;
extern const struct command command_embed;
extern const struct command command_rerank;
extern const struct command command_check;
extern const struct command command_explain;
extern const struct command command_bench;
extern const struct command command_top;
