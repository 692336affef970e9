/* The working state behind engine/plan/demand.h: labels.c goes forward through a plan's steps, links.c goes
 * back, and demand.c rewrites the plan. */
#pragma once

#include "engine/plan/planner.h"
#include "engine/plan/row_rules.h"

/* Why a step computes all of its rows. */
enum cause_kind {
    CAUSE_NONE,
    CAUSE_OUTPUT,
    CAUSE_LATER_SEGMENT,
    CAUSE_READER,
    CAUSE_SCALE,
    CAUSE_NO_MASK,
    CAUSE_LATE_MASK,
    CAUSE_LARGE_MASK,
};

struct cause {
    enum cause_kind kind;
    const char *name; /* Of the output or the node. */
};

struct step_facts {
    struct step *step;
    bool is_late;           /* It is a product or an attention, or depends on one. */
    bool is_hoisted;        /* The survey needs it. */
    bool has_spans;         /* It is an attention that can leave out queries or keys. */
    bool follows_attention; /* Row by row, from the result of one. */
    struct row_rule rule;
    struct token_map map;  /* Of its result, if rows.layout says that it has tokens. */
    struct step_rows rows; /* Its set is SET_ALL until a link leads to it. */
    struct cause whole;
};

struct survey_input {
    struct tensor tensor;
    struct operand at;
};

struct analysis {
    struct planner *planner;
    struct plan *plan;
    struct demand demand;
    struct step_facts *facts; /* One for each step. */
    struct link *links;
    size_t link_capacity;
    struct survey_input *inputs;
    size_t input_count;
    size_t input_capacity;
    struct cause if_wanted; /* An output that needs all rows, but that a request can leave out. */
    bool knows_unpadded;    /* The survey fills SET_UNPADDED. */
    size_t mask_bytes;      /* Of those that are made early for the survey. */
};

static inline bool step_attends(const struct step *step)
{
    return step->op != &op_copy && node_is(step->call.node, "Attend");
}

static inline bool facts_are_partial(const struct step_facts *facts)
{
    return facts->rows.layout.inner_bytes && !facts->whole.kind && !facts->is_hoisted;
}

/* NULL if no step of the plan makes it. */
struct step_facts *analysis_producer(const struct analysis *analysis, const struct storage *storage);

/* Only a step's first result can have them. */
bool analysis_has_tokens(const struct analysis *analysis, const struct storage *storage);

/* False for an input that has no tokens, or no map of them. */
bool analysis_input_map(const struct analysis *analysis, const struct step *step, size_t input,
                        struct token_map *out_map);

/* Whether a row of the step's result comes from the same token's row of this input alone. */
bool analysis_follows_input(const struct analysis *analysis, const struct step_facts *facts, size_t input);

/* Finds the tokens in each step's result. */
void analysis_label(struct analysis *analysis);

status *analysis_link(struct analysis *analysis);

status *analysis_add_input(struct analysis *analysis, const struct tensor *tensor, struct operand at);
