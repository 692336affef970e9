/* How far a model's outputs move when it runs in a lower precision. */
#pragma once

#include "client/inferctl/output.h"
#include "engine/engine.h"

/* Runs both models on `files`, each "NAME=FILE.npy", or on made-up inputs if there are none. `report` has the
 * model's "inputs", and gains "made_up_inputs" and "drift", as docs/developing/inferctl.md describes them. */
status *drift_measure(struct model *model, struct model *exact, const char *const *files, size_t file_count,
                      cJSON *report);

/* Prints nothing for a report without "drift". */
status *drift_print(const cJSON *report);
