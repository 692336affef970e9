/* A prepared graph, flattened for planning: its nodes by position, each fused node followed by its parts,
 * and what can be known about each value without shapes. */
#pragma once

#include "engine/ir/assemble.h"
#include "engine/ir/op.h"
#include "engine/plan/prefetch.h"

struct plan_cache;

struct instruction {
    const struct node *node;
    size_t end;        /* The position after its parts. */
    size_t next_eval;  /* The position of the next eval operator, or the count. No segment gets past it. */
    size_t first_line; /* In the program's prefetch list. */
    struct program **subprograms;
};

struct value_facts {
    size_t first_use; /* Positions. An output of the graph is used at the count. */
    size_t last_use;
    bool used;
    bool steers; /* Its content can decide a shape. */
};

struct program {
    const struct graph *graph;
    const struct op_env *env;
    struct arena arena;
    bool delivers; /* Its outputs are the model's, so its end is the run's. */
    struct instruction *instructions;
    size_t count;
    struct value_facts *facts; /* By the value's index. */
    size_t max_operands;       /* The inputs and outputs of the node that has most. */
    struct prefetch_list prefetch;

    struct plan_cache *cache;
    struct list plans; /* Guarded by the cache's lock. */
    atomic_bool has_brief_plan;
    /* Rows of the weight products for each element of the first input, as the last plan had them; 0 if
     * merging gains nothing. It gives the rows of a run that has no plan yet. */
    _Atomic float rows_per_element;
};

/* The graph and the environment outlive the program. */
status *program_new(const struct graph *graph, const struct op_env *env, struct plan_cache *cache,
                    struct program **out_program);

/* Drops its plans from the cache. No run may be left. */
void program_free(struct program *program);
DEFINE_SCOPED(struct program *, program_free)

static inline bool program_reads_from(const struct program *program, const struct value *value,
                                      size_t position)
{
    const struct value_facts *facts = &program->facts[value->index];

    return facts->used && facts->last_use >= position;
}
