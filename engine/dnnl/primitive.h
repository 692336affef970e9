/* A compiled oneDNN primitive, shared through the code cache. It runs on the calling thread alone, and any
 * number of threads may run it at once. */
#pragma once

#include "base/arena.h"
#include "engine/cache/code_cache.h"

struct primitive {
    struct code code;
    struct dnnl_primitive *handle;
    const char *name; /* Of the implementation, such as "brg_matmul:avx512_core". */
    size_t destination_bytes;
    size_t scratchpad_bytes;
    status *refusal; /* In place of all that, so that the cache also knows what oneDNN lacks. */
};

/* Accepts NULL. */
void primitive_unref(struct primitive *primitive);
DEFINE_SCOPED(struct primitive *, primitive_unref)

/* Frees the outcome of asking for a primitive, and tells whether oneDNN has none for the job. A lack of
 * memory does not count, or the choice of a method would depend on the load. */
bool primitive_is_lacking(status *outcome);

/* Passes a reference to the arena, which gives it up when it ends. */
status *primitive_hold_take(struct arena *arena, struct primitive *primitive);

/* Those that the primitive lacks are ignored. */
struct primitive_operands {
    const void *source;
    const void *weights;
    const float *bias;
    void *destination;
    void *scratchpad; /* For this thread alone, and aligned to 64 bytes. */
};

/* It takes no lock, and after a thread's first call it creates no stream or memory object. */
status *primitive_run(const struct primitive *primitive, const struct primitive_operands *operands);

/* Runs a reorder, and zeroes the padding of its layout. */
status *primitive_pack(const struct primitive *reorder, const void *weights, void *packed);
