/* An operator: a row in the table, and the functions that take one of its nodes from attributes to results.
 *
 *     once a node     parse, then expand or prepare
 *     once a plan     infer, then lower      (shapes are known; keep it cheap, and compile nothing)
 *     once a run      run, over ranges of units that the executor spreads over threads and turns
 *
 * Any tensor at run time, input or output, can lie in memory that a client is writing to. So read a value
 * that becomes an index, a size or a divisor once (READ_ONCE), check it and use that copy; or ask for
 * `private_inputs`. Write every element of every output: the memory holds another request's bytes.
 * The callers add the node's name and kind to each failure. */
#pragma once

#include "base/text.h"
#include "engine/core/model_info.h"
#include "engine/core/options.h"
#include "engine/core/string.h"
#include "engine/core/tensor.h"
#include "engine/ir/attribute.h"
#include "engine/kernels/map/tensor_number.h"
#include "engine/methods/env.h"

struct arena;
struct method_job;
struct method_plan;
struct op_call;
struct op_eval;

#define READ_ONCE(place) (*(const volatile __typeof__(place) *)&(place))

/* Sets of inputs. The highest bit also stands for all later inputs. */
#define OP_INPUT(index) (UINT32_C(1) << (index))
#define OP_INPUTS_FROM(index) (UINT32_MAX << (index))
#define OP_ALL_INPUTS UINT32_MAX

static inline bool op_inputs_have(uint32_t inputs, size_t index)
{
    return inputs >> MIN(index, 31) & 1;
}

enum {
    OP_ANY_COUNT = 1 << 20
};

/* A range of one phase's units, for one thread. */
struct op_work {
    int phase;
    int64_t begin;
    int64_t end;
    int width;                /* Above 1 only in an OP_OWN_THREADS phase. */
    void *scratch;            /* call->scratch_bytes for this thread alone, lost when `run` returns. */
    void *temporary;          /* call->temporary_bytes, kept from the step's first unit to its last. */
    struct op_scratch *spare; /* Where op_spread() gets the threads' scratch. */
    bool resumes; /* This thread has just done the unit before `begin`, and its scratch is intact. */
};

struct op {
    /* The counts that a node may have. The first `min_inputs` and the first output are never omitted,
     * unless `optional_outputs` is set. A max_outputs of 0 means 1. */
    size_t min_inputs;
    size_t max_inputs;
    size_t max_outputs;
    bool optional_outputs;

    /* Its results can differ from run to run, so it is never folded or merged with its twin. */
    bool impure;

    uint32_t value_inputs;   /* Their content decides shapes, so `infer` and `lower` get their data. */
    uint32_t shape_inputs;   /* Only their type and shape are used. */
    uint32_t strided_inputs; /* Taken with any strides. All others arrive dense. */
    uint32_t bf16_inputs;    /* Taken as bf16 too. All others are widened first. */
    uint32_t small_inputs;   /* May be of a small type, such as int4. All others are refused. */
    uint32_t string_inputs;  /* May be strings. All others are refused. */
    uint32_t private_inputs; /* Copied first if a client could be writing to them. */

    bool string_outputs; /* It can give strings though it takes none. */

    const void *variant; /* For operators that share their functions. */
    size_t params_bytes;

    /* Optional. Checks the attributes and fills the zeroed `params`, which own nothing yet. */
    status *(*parse)(const struct node *node, void *params);

    /* For an operator that is defined by others: rewrites the node with a builder, and needs nothing else.
     * One that also has `infer` may leave the node as it is. */
    status *(*expand)(struct node *node);

    /* Optional; after all passes. Packs constant inputs into node->params, and lets go of each with
     * node_set_input(node, index, NULL). `release` follows whenever the node was parsed, also when
     * `prepare` failed or never ran. Such a node is not folded while loading. */
    status *(*prepare)(struct node *node, const struct op_env *env);
    void (*release)(void *params);

    /* For a node with parts: false makes the parts run in its place. It sees the inputs as they are. */
    bool (*accepts)(const struct op_call *call);

    /* Optional. Another operator that does the node's work on inputs of these types, or NULL. */
    const struct op *(*stand_in)(const struct op_call *call);

    /* Checks the inputs' types and shapes, and sets the type and shape of each output that the node has.
     * The planner checks those shapes and gives them dense strides. If all are empty, that is the end. */
    status *(*infer)(struct op_call *call);

    /* Optional. Chooses layouts, views and phases, with the functions below. Without phases, the step is
     * one unit. An output may get any gapless strides, and may be made bf16. */
    status *(*lower)(struct op_call *call);

    /* Must give the same result however the units are split. It allocates nothing of a tensor's size. */
    status *(*run)(const struct op_call *call, const struct op_work *work);

    /* Optional. Does the whole step for several runs of the node, each of which set `merge_rows`. */
    status *(*run_merged)(const struct op_call *calls, size_t count, const struct op_work *work);

    /* Takes the place of `infer`, `lower` and `run`: see engine/ir/eval.h. */
    status *(*eval)(struct op_eval *eval);
    void (*eval_release)(void *state);
    size_t eval_state_bytes;
};

enum op_threading {
    OP_PARALLEL,    /* Units are independent: any order, several threads at once. */
    OP_SERIAL,      /* In order, on one thread at a time. */
    OP_OWN_THREADS, /* In order; `run` uses work->width threads itself. */
};

struct op_phase {
    int64_t units;
    double unit_ns;
    enum op_threading threading;
    int64_t grain; /* Optional. So many units in a row run best together, and stay so unless threads would
                      idle. */
};

enum {
    OP_MAX_PHASES = 4
};

struct op_call {
    const struct node *node;
    const void *params;
    const struct op_env *env;
    struct tensor *inputs;
    size_t input_count;
    struct tensor *outputs;
    size_t output_count;

    /* Set by `lower`, and kept for `run`. */
    const void *state;
    size_t scratch_bytes;
    size_t temporary_bytes;
    struct op_phase phases[OP_MAX_PHASES];
    int phase_count;
    int64_t merge_rows; /* Rows that can share this step's weights with other runs. */
    double flops;       /* For `explain`, as the textbook algorithm counts them. */

    /* For `explain`; a string that lives as long as the plan. */
    const char *implementation;
    enum backend backend;
    const char *precision; /* Optional: the type computed in, where the operands do not show it. */

    struct planner *planner; /* NULL in `run`. */

    /* For new strings, in an OP_SERIAL phase of an `impure` operator: no other is sure to have a run. */
    struct string_store *strings;
};

/* NULL for one that the node omits, or whose constant `prepare` let go. */
static inline struct tensor *op_input(const struct op_call *call, size_t index)
{
    return index < call->input_count && call->inputs[index].dtype ? &call->inputs[index] : NULL;
}

/* NULL for one that the node omits; op_set_output() ignores those. */
static inline struct tensor *op_output(const struct op_call *call, size_t index)
{
    return index < call->output_count && call->node->outputs[index] ? &call->outputs[index] : NULL;
}

static inline void op_set_output(struct op_call *call, size_t index, enum dtype dtype,
                                 const struct shape *shape)
{
    if (op_output(call, index))
        call->outputs[index] = (struct tensor){ .dtype = dtype, .shape = *shape };
}

/* ---- In `infer` or `lower` ---- */

/* Zeroed memory that lives as long as the plan, and becomes call->state. NULL without memory. */
void *op_new_state(struct op_call *call, size_t bytes);

/* More of the same, for tables that the state points to. Only for what is small beside a tensor. */
void *op_allocate(struct op_call *call, size_t count, size_t item_bytes);

/* ---- In `lower` ---- */

/* Phases run one after the other. Keep a unit under a millisecond where the operator allows it: a run
 * is pre-empted and cancelled only between units. */
static inline void op_add_phase(struct op_call *call, enum op_threading threading, int64_t units,
                                double unit_ns)
{
    call->phases[call->phase_count++] = (struct op_phase){ units, unit_ns, threading };
}

/* Has a product's or a convolution's method complete its plan, and adds that as a phase. */
status *op_add_method(struct op_call *call, struct method_plan *plan);

/* The plan's own, for a method that is planned in another way. */
struct arena *op_arena(struct op_call *call);

/* Makes an output a view of an input, `offset` elements in, with the strides that the output has been
 * given. It is bf16 if the input is. A node whose outputs are all views leaves no step. */
void op_view(struct op_call *call, size_t output, size_t input, int64_t offset);

/* Has an input arrive with the gapless strides and the precision of `wanted`, by way of a copy if it
 * differs. call->inputs[input] changes to match. */
status *op_require_layout(struct op_call *call, size_t input, const struct tensor *wanted);

/* The same for row-major strides, keeping the input's precision. */
status *op_require_dense(struct op_call *call, size_t input);

/* Lets the first output take the memory of this input, if they are laid out alike and nothing else needs
 * it. `run` must work either way. It may be called for several inputs. */
void op_allow_in_place(struct op_call *call, size_t input);

/* ---- In `run` ---- */

/* Has the method of a job do the units of `work`. */
status *op_run_method(const struct method_job *job, const struct op_work *work);

/* For `run_merged`: what the executor does with an OP_PARALLEL phase. `call` is only passed on. */
struct op_spread {
    status *(*run)(const struct op_call *call, const struct op_work *work);
    const struct op_call *call;
    struct op_work work;
    double unit_ns;
    size_t scratch_bytes;
    int64_t grain;
};

status *op_spread(const struct op_spread *what);

/* ---- The table ---- */

/* The opset of the nodes that the engine builds itself, and the last one of its own operators. */
enum {
    OPSET_MAX = 1000
};

/* A file's node is refused unless a row covers its opset, its attributes, and the counts of its inputs and
 * outputs. tests/engine/ops/test_schemas.py holds the rows to ONNX's and ONNX Runtime's schemas. */
struct op_row {
    const char *domain;
    const char *kind;
    int first_opset;
    int last_opset; /* The last whose meaning was checked. */
    const struct op *op;

    /* Those that the operator honours or that cannot change its result, with spaces between; NULL for none.
     * "axis<7" is known only before opset 7, and "spatial=1" only with that integer. */
    const char *attributes;
};

struct op_family {
    const struct op_row *rows;
    size_t count;
};

/* Ends a family's file:  OP_ROWS({ "", "Softmax", 1, 12, &op_softmax_flattened, "axis" }, { ... });
 * The linker gathers the families into one table, so a new operator touches no other file. */
#define OP_ROWS(...)                                                                  \
    static const struct op_row family_rows[] = { __VA_ARGS__ };                       \
    static const struct op_family family = { family_rows, ARRAY_COUNT(family_rows) }; \
    __attribute__((used, retain,                                                      \
                   section("op_families"))) static const struct op_family *const family_entry = &family

/* The last row that starts at or before `opset`, or NULL. It can also end before `opset`. */
const struct op_row *op_table_find(const char *domain, const char *kind, int64_t opset);

/* `value` is NULL while it is not known. */
bool op_row_knows_attribute(const struct op_row *row, int64_t opset, const char *name,
                            const struct attribute *value);

/* Every row, sorted by domain, kind and opset. */
const struct op_row *const *op_table_rows(size_t *out_count);

/* Copies its input to an output of the same shape, whose strides and precision the planner has chosen
 * before it calls `lower`. It has no `infer`, and its call's node is the one that needs the copy, so it
 * uses call->inputs[0] and call->outputs[0] and nothing of the node. */
extern const struct op op_copy;
