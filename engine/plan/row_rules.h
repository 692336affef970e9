/* What each kind of step does with the rows of tokens. A step of any other kind reads all that it is given.
 */
#pragma once

#include "engine/plan/demand.h"

struct row_rule {
    enum skipping skipping;
    uint32_t inputs;      /* A row of the result comes from the same row of these, where their maps agree. */
    bool mixes_last_axis; /* So that axis must stay within a token. */
    bool starts_rows;     /* It has a row for each token, also if no input has. */
    bool takes_scale;     /* Over all rows, to which zeros add nothing. It is a further result. */
    const struct walk *walk;
};

/* False for a step that has none. */
bool row_rule_find(const struct step *step, struct row_rule *out_rule);

/* Gather, GatherND or GatherElements. */
bool step_picks(const struct step *step);

/* Marks the tokens that such a step would read of data with this map. It ignores a bad index. */
void picks_mark(const struct op_call *call, const struct token_map *map, const struct tensor *indices,
                uint8_t *flags);

/* An input of an element-wise step that switches another off: a factor, or the condition of a Where. */
struct gate {
    size_t input;
    bool open_at_zero;
};

/* Where the gate is shut, zeroing `input` leaves the result as it is, provided that `input` was finite. */
bool gate_find(const struct step *step, size_t input, struct gate *out_gate);
