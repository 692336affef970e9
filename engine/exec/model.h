/* The engine and a loaded model, as the engine's own files see them. */
#pragma once

#include "engine/engine.h"
#include "engine/ir/op.h"

struct engine {
    struct code_cache *code_cache;
    struct weights_cache *weights_cache;
    struct plan_cache *plan_cache;
};

struct model {
    atomic_size_t references;
    struct engine *engine;
    struct op_env env;
    struct graph *graph; /* Its inputs and outputs are those of `info`, in the same order. */
    struct program *program;
    struct model_info info;
    struct model_source *source; /* Without its tensors. `info` and the graph's names point into it. */
    size_t weight_bytes;
    struct model_cache *caches; /* The keys and the values of each layer in turn. */
    size_t cache_count;
};
