/* The command line. Private to daemon/config. */
#pragma once

#include "daemon/config/config.h"

/* Applies the flags over what `config` holds. */
status *config_apply_flags(int argc, char *const *argv, struct config *config);
