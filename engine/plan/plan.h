/* One segment of a program, for one set of shapes: a flat list of steps, and where each tensor lies.
 * Shape arithmetic and views leave no step. A plan is immutable and shared; it holds its primitives and
 * depends on no thread count. A segment ends where a node needs the content of a value that only the run
 * will know. */
#pragma once

#include "engine/plan/key.h"

struct demand;
struct step_rows;

enum storage_kind {
    STORAGE_KNOWN, /* A constant, or what the planner computed. */
    STORAGE_LIVE,  /* A tensor that enters the segment. */
    STORAGE_WORKSPACE,
    STORAGE_RESULT, /* A buffer that outlasts the segment. */
};

struct storage {
    enum storage_kind kind;
    size_t bytes;
    /* The index of the live value or of the result buffer, or the offset in the workspace. */
    size_t place;
    char *known;
    struct buffer *buffer; /* Of a constant, whose view starts at `known`. */

    /* For the planner alone. */
    size_t first_step;
    size_t last_step;
    struct storage *moved_to; /* The storage that it overwrites. */
    bool stays_private;
    struct storage *next;
};

/* Without a storage for an operand that is omitted, or of which only the shape is used. */
struct operand {
    struct storage *storage;
    int64_t offset_bytes;
};

struct step {
    const struct op *op;
    size_t position;
    struct op_call call;      /* Its tensors lack their data, and other steps may share them. */
    struct operand *operands; /* The inputs, then the outputs. */
    struct storage *temporary;
    uint32_t in_place_inputs;
    double cost_ns;
    const struct step_rows *rows; /* NULL if it computes all of them. */
};

enum {
    NOT_AN_OUTPUT = -1
};

struct result_buffer {
    size_t bytes;
    ptrdiff_t output; /* The output of the model that it is, with this type and shape. */
    enum dtype dtype;
    struct shape shape;
};

/* A dense value that later segments read. */
struct live_result {
    const struct value *value;
    struct operand at;
    enum dtype dtype;
    struct shape shape;
};

struct plan {
    struct plan_key key;
    struct arena arena;
    size_t end;    /* The position where the next segment starts. */
    bool delivers; /* It ends the run, and its result buffers are the model's outputs. */
    struct step **steps;
    size_t step_count;
    size_t step_capacity;
    struct result_buffer *buffers;
    size_t buffer_count;
    size_t buffer_capacity;
    struct live_result *results;
    size_t result_count;
    size_t result_capacity;
    size_t workspace_bytes;
    size_t copied_bytes; /* Outputs that are plain copies of something else. */
    double cost_ns;
    size_t max_operands;         /* Of the step that has most. */
    const struct demand *demand; /* NULL if no row can be skipped. */
    const char *padding;         /* For `explain`: whether padded rows are skipped, and why not. */

    atomic_bool brief; /* See run_is_brief(). */

    /* The cache's. */
    atomic_size_t references;
    uint64_t hash;
    size_t bytes;
    struct list recency_link;
    struct list program_link;
};

/* Consumes the key. The plan has one reference. */
status *plan_build_take(struct plan_key *key, struct plan **out_plan);

void plan_unref(struct plan *plan);
DEFINE_SCOPED(struct plan *, plan_unref)
