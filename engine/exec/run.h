/* A run's state, shared by the files of this folder. All of it is here and none on a thread's stack,
 * which is what lets a run stop between any two slices of work and go on anywhere. */
#pragma once

#include "engine/exec/model.h"
#include "engine/ir/work.h"
#include "engine/plan/plan.h"

/* How long a run goes between chances to yield, by its operators' estimates. */
#define SLICE_NS 3e6
/* A merged step is not sliced, so it must be short by itself. */
#define MERGED_STEP_NS 12e6

/* One activation of a program: the model's graph, or a subgraph above the node that entered it. */
struct frame {
    struct frame *caller;
    struct program *program;
    size_t position;
    struct live_value *live;
    size_t live_count;
    size_t live_capacity;
    /* Made once hundreds are live, so that no step walks them all: each one's place plus 1, by its index. */
    uint32_t *places;
    size_t swept_position; /* What was last read before it has been dropped. */

    /* The segment in hand. */
    struct plan *plan;
    bool bound; /* It has all of its memory. */
    struct buffer *workspace;
    struct view *buffers; /* One for each result buffer of the plan. */
    size_t step;
    int phase;
    int64_t unit;           /* In a product that skips rows, the next token. */
    bool computes_all_rows; /* Its plan has a demand, but this run cannot go by it. */

    /* The eval operator in hand, if `eval.node` is set. */
    struct op_eval eval;
    struct datum *operands;  /* Its inputs, captures included, then its outputs. */
    struct program *entered; /* The subgraph that it has asked for, with these arguments. */
    struct datum *arguments;
};

struct trace {
    struct text steps;
    int64_t origin_ns;
    int64_t step_start_ns;
    int64_t step_busy_ns;
    int step_width;
    int64_t unlisted_steps; /* Those past the limit of text, with their start and their time. */
    int64_t unlisted_start_ns;
    int64_t unlisted_ns;
};

struct run {
    struct model *model;
    enum run_state state;
    status *error;
    struct claim *claim;
    bool depends_on_data;
    struct frame root;
    struct frame *top;
    struct op_scratch scratch;
    struct string_store strings;
    struct tensor *tensors; /* The operands of the step at hand, with their data. */
    size_t tensor_capacity;
    int64_t first_input_count; /* Elements, from which its rows are estimated. */
    double work_ns;            /* Of its steps so far, on one thread. */
    double span_ns;            /* The same, on as many threads as they can use. */
    struct trace *trace;
    struct run_caches *caches; /* NULL unless the model has some. */

    run_place_output *place_output;
    void *context;
    bool *wanted;
    struct view outputs[];
};

/* Lets go of all but the outputs. */
void run_release_work(struct run *run);

/* ---- Frames (frame.c) ---- */

/* Takes the datum's reference, also on failure. A value that nothing reads from here on is dropped. */
status *frame_define_take(struct frame *frame, const struct value *value, struct datum *datum);

/* A new reference on a live value or a constant; zeroed if there is none. */
struct datum frame_read(const struct frame *frame, const struct value *value);

/* Drops the values that nothing reads from `position` on. */
void frame_drop_dead(struct frame *frame, size_t position);

void frame_fini(struct frame *frame);

/* ---- Segments (segment.c). Each acts on the top frame. ---- */

status *segment_plan(struct run *run);

/* Gets the segment's memory. After a failure it may be called again. */
status *segment_bind(struct run *run);

/* After the last step: passes the results on, or ends the run. */
status *segment_finish(struct run *run);

void segment_release(struct frame *frame);

/* ---- Steps (step.c) ---- */

/* The step that the run is at, or NULL if it has other things to do first. */
static inline const struct step *run_step(const struct run *run)
{
    const struct frame *frame = run->top;

    return frame->bound && frame->step < frame->plan->step_count ? frame->plan->steps[frame->step] : NULL;
}

/* NULL without a storage. */
void *frame_address(const struct frame *frame, const struct storage *storage, int64_t offset_bytes);

/* The step's call with this run's addresses. It lasts until the run's next. */
struct op_call step_bind_call(struct run *run, const struct step *step);

/* Does the next few milliseconds of it. */
status *step_advance(struct run *run, int width);

/* Does the whole of it for runs that are all at the start of the same node's step. */
status *step_run_merged(struct run *const *runs, size_t count, int width);

/* ---- Needed rows (rows.c) ---- */

/* The step's set of tokens, or NULL if it does not go by one. */
const uint8_t *rows_flags(const struct frame *frame, const struct step *step);
int64_t rows_count_needed(const struct frame *frame, const uint8_t *flags, int64_t first);

/* The part of the step's work that this run does. */
double rows_share(const struct frame *frame, const struct step *step);

struct row_filter {
    const struct frame *frame;
    const struct step *step;
    struct op_call call;
    const uint8_t *flags;
    int64_t unit_bytes;
};

/* The operator that runs the bound `call`: the step's own, or one that leaves units out, for which the call
 * is changed to refer to *out_filter. */
const struct op *rows_filter(const struct frame *frame, const struct step *step, struct op_call *call,
                             struct row_filter *out_filter);

/* With the frame past the step. Zeroes the rows that must be, and may send the frame back to its start. */
void rows_end_step(struct frame *frame, const struct step *step, int width);

/* ---- Stacked products (stack.c). *width is the threads on offer, and then those that were used. ---- */

/* Whether the step is a product that skips rows in this run. */
bool stack_is_needed(const struct frame *frame, const struct step *step);

status *stack_run_slice(struct run *run, int *width, bool *out_is_last);
status *stack_run_merged(struct run *const *runs, size_t count, int *width);

/* ---- Eval operators and subgraphs (eval.c) ---- */

status *eval_advance(struct run *run);

/* Pops a subgraph that has reached its end. */
status *eval_return(struct run *run);

void eval_release(struct frame *frame);

/* ---- Merging (merge.c) ---- */

/* The position of the plan that merge_learn() goes by. */
size_t merge_start(const struct program *program);

void merge_learn(struct program *program, const struct plan *plan, int64_t first_input_count);

/* ---- Brief runs (brief.c) ---- */

/* Whether the run is at the start of a plan that is tiny by its estimates, but not yet proven so. */
bool brief_is_on_trial(const struct run *run);

/* Runs all of that plan's steps, one wide, and marks it if they were quick. */
status *brief_try(struct run *run);

/* ---- Tracing (trace.c). A step's work may come in several slices. ---- */

void trace_slice(struct trace *trace, int64_t start_ns, int width);
void trace_step(struct trace *trace, const struct frame *frame, const struct step *step);
void trace_eval(struct trace *trace, const struct op_eval *eval);
