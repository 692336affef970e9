/* Operators that no plan can hold: the size of their result depends on their data (NonZero), they handle
 * sequences or optionals, or they run subgraphs. Each ends a plan segment and is evaluated by itself, on
 * one thread, on dense tensors. */
#pragma once

#include "engine/ir/op.h"

/* Immutable once it is shared, and counted by reference. */
struct sequence {
    size_t references; /* A run is on one thread at a time, and sequences do not leave it. */
    enum dtype dtype;
    struct view *items;
    size_t count;
    size_t capacity;
    /* A map is two items: k keys, and k values. A sequence of n maps shares the keys, and has [n, k] values.
     */
    bool is_map;
};

enum {
    MAP_KEYS,
    MAP_VALUES,
};

/* A tensor, a sequence or a map, with a reference on it. Zeroed, it is an omitted input or an empty optional;
 * a filled optional is just its content. */
struct datum {
    struct view view;
    struct sequence *sequence;
};

struct datum datum_clone(const struct datum *datum);
void datum_fini(struct datum *datum);

struct op_eval {
    const struct node *node;
    const void *params;
    /* The operator's own references, which it may move elsewhere, leaving zeroes. The captures are not
     * among them. A value that nothing reads later has no other reference from the run. */
    struct datum *inputs;
    size_t input_count;
    struct datum *outputs; /* Zeroed at first. Make tensors with view_init_pooled(). */
    size_t output_count;

    void *state; /* op->eval_state_bytes, zeroed at first, and given to op->eval_release at the end. */

    /* Set it to be called again, after the run has had a chance to yield. It is false on each entry. */
    bool again;

    /* The outputs of the subgraph that has just returned, else NULL. The operator may move them. */
    struct datum *results;
    size_t result_count;

    struct string_store *strings; /* For new strings. */
    struct frame *frame;
};

/* Has node->subgraphs[subgraph] run when `eval` returns, and `eval` called again after it. The operator
 * fills the zeroed *out_arguments, one for each input of the subgraph but the captures. */
status *op_eval_enter(struct op_eval *eval, size_t subgraph, struct datum **out_arguments);
