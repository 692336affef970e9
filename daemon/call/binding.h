/* Matches the tensors that a request names with a model's ports. */
#pragma once

#include "daemon/models/served_model.h"

/* Start from zeroes. It borrows the model and the inputs. */
struct binding {
    const struct model_info *info;
    const struct signature *signature; /* The names, types and shapes are these; NULL for the model's own. */
    struct view *inputs;               /* In the model's order. */
    size_t input_count;                /* Bound so far. */
    size_t *outputs;                   /* In the request's order: each one's port, in the signature if any. */
    size_t output_count;
    size_t *positions; /* For each wanted output of the model, its place in `outputs`. */
    bool *wanted;      /* In the model's order. */
};

status *binding_init(struct binding *binding, const struct served_model *served, bool by_signature);
void binding_fini(struct binding *binding);

/* With a signature, a packed value is one that strings_init() made. */
status *binding_add_input(struct binding *binding, const char *name, const struct view *view);
status *binding_add_output(struct binding *binding, const char *name);

/* If no output was added, the run computes them all. */
struct run_options binding_options(const struct binding *binding);
