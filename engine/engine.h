/* The engine: ONNX files in, results out. This is the only engine header that outsiders include. It knows
 * no socket and starts no thread, apart from the OpenMP team of a caller that asks for width.
 *
 * Errors name the node or input at fault. The caller adds the model's name. */
#pragma once

#include "base/text.h"
#include "engine/cache/stats.h"
#include "engine/core/model_info.h"
#include "engine/core/options.h"
#include "mem/view.h"

/* ---- The engine: the caches that all models share. Any thread. ---- */

struct engine;

/* Zero selects a default. */
struct engine_options {
    size_t code_cache_entries;
    size_t plan_cache_bytes;
};

/* Also generates one small kernel, so that a sandbox that forbids it fails here with a clear message. */
status *engine_new(const struct engine_options *options, struct engine **out_engine);

/* After its last model. */
void engine_free(struct engine *engine);
DEFINE_SCOPED(struct engine *, engine_free)

/* Returns idle memory (pooled buffers, the heap's free pages) to the system, as after an unload. Slow. */
void engine_trim(struct engine *engine);

struct engine_stats {
    struct cache_stats code_cache;
    struct cache_stats weights_cache;
    struct cache_stats plan_cache;
};

struct engine_stats engine_stats(struct engine *engine);

/* "3.13.4", and "avx512_core_bf16" or the like. They need no engine. */
const char *engine_onednn_version(void);
const char *engine_instruction_set(void);

/* Once on each thread that loads or runs models. It makes the thread one wide.
 * A `team_width` above 1 also creates the thread's OpenMP team, which only one thread should have. */
void engine_thread_init(int team_width);

/* ---- Loading. These calls block, so they belong on a loader thread; a source has one user at a time. ----
 */

enum {
    MODEL_IDENTITY_BYTES = 32
};

/* A parsed file. It copies what it needs, so the files may change or vanish afterwards. */
struct model_source;
struct model;

/* `fd` is a regular file or a memfd. It is read with pread(), and stays the caller's. */
status *model_source_open(int fd, struct model_source **out_source);
status *model_source_open_bytes(const void *data, size_t bytes, struct model_source **out_source);

/* These two read a file as model_source_open() and model_source_read_external() do, but only hash its large
 * tensors. The load reads each again when it needs it, and fails if it has changed. So weights that the
 * caches hold already take no room for a second copy. `fd` must stay open until the source is loaded or
 * freed. */
status *model_source_open_deferred(int fd, struct model_source **out_source);
status *model_source_defer_external(struct model_source *source, size_t index, int fd);

/* Opens the file and its external data with this process's own rights. */
status *model_source_open_path(const char *path, struct model_source **out_source);

void model_source_free(struct model_source *source);
DEFINE_SCOPED(struct model_source *, model_source_free)

/* The external-data files that the model names, as relative paths that stay inside its folder. Each must
 * be read before the source is identified or loaded. */
size_t model_source_external_count(const struct model_source *source);
const char *model_source_external_name(const struct model_source *source, size_t index);
status *model_source_read_external(struct model_source *source, size_t index, int fd);

const struct model_info *model_source_info(const struct model_source *source);

/* SHA-256 over the content of all the files. Models of equal identity and options are interchangeable. */
status *model_source_identity(struct model_source *source, uint8_t out_identity[MODEL_IDENTITY_BYTES]);

struct unsupported_operator {
    const char *name; /* With its domain, and the opset or attribute when that is the reason. */
    size_t count;
};

/* Every operator of the file that the engine lacks. The list belongs to the source. */
const struct unsupported_operator *model_source_unsupported(const struct model_source *source,
                                                            size_t *out_count);

/* Optimises the graph and packs its weights. */
status *model_load_take(struct engine *engine, struct model_source *source,
                        const struct model_options *options, struct model **out_model);

/* Adds to the outputs of model_info() what follows from the inputs' declarations: types, ranks, fixed
 * dimensions and the names of others. It takes a few plans' time, and comes before the model is shared. */
void model_infer_outputs(struct model *model);

/* ---- A loaded model. Immutable; any thread. The last reference frees its weights, which is slow. ---- */

struct model *model_ref(struct model *model);
void model_unref(struct model *model);
DEFINE_SCOPED(struct model *, model_unref)

const struct model_info *model_info(const struct model *model);
enum precision model_precision(const struct model *model);

/* The weights that the model refers to, whether or not other models share them. */
size_t model_weight_bytes(const struct model *model);

/* A decoder's keys or values of one layer: an input [batch, heads, length, size] that comes out again with
 * more tokens. No plan depends on the length. */
struct model_cache {
    size_t input;
    size_t output;
};

const struct model_cache *model_caches(const struct model *model, size_t *out_count);

/* The optimised graph, a node a line, stable enough to diff. */
status *model_dump(const struct model *model, struct text *out_text);

/* ---- Runs. A run is resumable, and may move between threads, one at a time. ---- */

/* An input or output whose port is not plain (port_is_plain()) is a view of DTYPE_PACKED. */
struct run;

/* Supplies the memory that output `index` of the model is written to, as a view of exactly this type and
 * shape, whose reference passes to the run. Leaving the view zeroed selects private memory. It is called
 * once for each wanted output, inside run_advance(). The memory must not overlap an input or another
 * output. The engine never reads it back. */
typedef status *run_place_output(void *context, size_t index, enum dtype dtype, const struct shape *shape,
                                 struct view *out_view);

/* Supplies one f32 tensor for all the caches' outputs, which run_output() then does not give. `shape` is
 * [cache, batch, heads, length, size]; the view may have room for more than that length. With `appends` the
 * run only adds tokens after the past, so the view may be the one that the past lies in. Leaving it zeroed
 * has each output placed by itself. It is called inside run_advance(), if all caches are wanted and of one
 * shape. */
typedef void run_place_slab(void *context, const struct shape *shape, bool appends, struct view *out_view);

struct run_options {
    const struct view *inputs; /* One for each input of the model, in its order. The run takes references. */
    const bool *wanted;        /* One for each output of the model, or NULL for all. Copied. */
    run_place_output *place_output; /* Optional. */
    void *context;
    bool trace; /* Records each step for run_trace_json(). */

    run_place_slab *place_slab; /* Optional. */
    int64_t past_capacity; /* Unless it is 0, the heads of each cache's input lie this many tokens apart. */
};

/* Checks the inputs against what the model declares; a zeroed view is an omitted input. It neither plans
 * nor computes, so the event loop may call it. The run holds a reference on the model. Inputs may lie in
 * memory that a client writes to meanwhile: that spoils the result, and nothing else. The run charges
 * all its memory under the claim that is current at this call (mem/claim.h), which must outlive it. */
status *run_new(struct model *model, const struct run_options *options, struct run **out_run);

/* In any state; freeing a run is how it is cancelled. */
void run_free(struct run *run);
DEFINE_SCOPED(struct run *, run_free)

enum run_state {
    RUN_READY,
    /* The budget is short now, but need not be once other runs end. Advance it again then, or give up
     * and report run_error(). */
    RUN_NEEDS_MEMORY,
    RUN_DONE,
    RUN_FAILED,
};

struct run_turn {
    int width; /* Threads to use: 1, or the team's width on the thread that has it. */
    /* Optional. Asked between steps, and every few milliseconds within a long one; true ends the turn. */
    bool (*should_yield)(void *context);
    void *context;
};

/* Advances runs of one model until one of them is no longer RUN_READY or the turn is ended. Each turn
 * makes some progress. Runs at the same node share its weight products, and those behind catch up first.
 * Neither the company nor the width needs to be the same from turn to turn. */
void run_advance(struct run *const *runs, size_t count, const struct run_turn *turn);

/* Whether `candidate` is better advanced together with `batch` than after it: they are of one model whose
 * time goes into weight products, and the batch has too few rows to hide the reading of the weights.
 * Cheap enough to call under a lock, while none of these runs is being advanced. */
bool run_should_join(struct run *const *batch, size_t count, const struct run *candidate);

/* How many runs like this one a batch takes in little more than the time of one, because that time goes into
 * reading the weights from memory, as for a decoder's token. At least 1. */
int run_sharers(const struct run *run);

/* Whether the whole run is known to take less time than handing it to another thread would: its plan is
 * cached and tiny, and has run one wide before. The event loop may advance such a run itself. */
bool run_is_brief(struct run *run);

/* How many threads the steps that the run has made could have kept busy, by their estimates; at least 1. */
double run_parallelism(const struct run *run);

/* Whether the shapes of its inputs alone have decided its steps so far, and no loop, branch or value. */
bool run_follows_shapes(const struct run *run);

enum run_state run_state(const struct run *run);

/* Borrowed. Set in RUN_FAILED and RUN_NEEDS_MEMORY. */
const status *run_error(const struct run *run);

/* Borrowed; in RUN_DONE, for a wanted output. */
const struct view *run_output(const struct run *run, size_t index);

/* Appends a JSON array with an object for each step that a traced run made: "node", "operator", "fused"
 * (the names of the nodes folded into it), "implementation", "backend", "units", "layout", "precision",
 * "shape", "threads", "flops", "start_ns" (from the run's first step) and "duration_ns". Copies and changes
 * of layout or precision are steps too, with the operator "Copy". */
status *run_trace_json(const struct run *run, struct text *out_json);
