/* What is served otherwise than its users would expect. The log, a load's reply and the list all say it. */
#pragma once

#include "daemon/models/registry.h"

/* Appends nothing if this CPU has the precision. */
void warning_append_precision(struct text *text, enum precision wanted);

/* Appends each warning about the entry, with "; " between them. `served` may be NULL. */
void warning_append_all(struct text *text, const struct model_entry *entry,
                        const struct served_model *served);

/* All but those about labels, which are logged where they are found. */
void warning_log(const struct model_entry *entry);

/* The options that `served` was asked for, or with NULL those that a load would ask for. */
struct model_options model_wanted_options(const struct model_entry *entry, const struct served_model *served);
