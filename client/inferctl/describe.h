/* Prints a model's info, as the daemon gives it or `inferctl check` makes it, for people. */
#pragma once

#include "client/inferctl/output.h"

status *describe_model(const cJSON *info);
