/* What the operators of control flow and sequences do with the values that they are handed. */
#pragma once

#include "engine/ir/eval.h"

enum {
    SEQUENCE_MAX_ITEMS = 1 << 20
};

static inline struct datum datum_take(struct datum *datum)
{
    struct datum taken = *datum;

    *datum = (struct datum){ 0 };
    return taken;
}

static inline bool datum_is_present(const struct datum *datum)
{
    return datum->view.buffer || datum->sequence;
}

/* NULL for an input that the node omits. */
static inline struct datum *eval_input(const struct op_eval *eval, size_t index)
{
    return index < eval->input_count && eval->node->inputs[index] ? &eval->inputs[index] : NULL;
}

/* `role` names the value in the failure. */
status *datum_require_tensor(const struct datum *datum, const char *role);
status *datum_require_sequence(const struct datum *datum, const char *role);
status *datum_require_map(const struct datum *datum, const char *role); /* One map. */

/* Both read a tensor of one element, once. */
status *datum_read_integer(const struct datum *datum, const char *role, int64_t *out_value);
status *datum_read_bool(const struct datum *datum, const char *role, bool *out_value);

/* An int64 or a bool, of shape [1] if `as_vector`. */
status *datum_init_scalar(struct datum *datum, enum dtype dtype, int64_t value, bool as_vector);

/* A sequence of DTYPE_NONE takes the type of its first item. */
status *datum_init_sequence(struct datum *datum, enum dtype dtype);

/* A map from [k] keys and [k] values, or a sequence of n maps from [n, k] values. It takes references of its
 * own, and copies nothing. Of two equal keys the later counts. */
status *datum_init_map(struct datum *datum, const struct view *keys, const struct view *values);

/* Copies the datum's sequence if it is shared, so that it can be edited. The items are not copied. */
status *datum_own_sequence(struct datum *datum);

/* On a sequence that is not shared. Inserting takes a reference of its own. */
status *sequence_insert(struct sequence *sequence, size_t position, const struct view *item);
void sequence_erase(struct sequence *sequence, size_t position);
