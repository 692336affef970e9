/* The strided copy behind every change of layout: transposes, slices, broadcasts, f32 to and from bf16.
 *
 *     lower     copy_init(copy, &to, &from);  op_add_phase(call, OP_PARALLEL, copy->units, copy->unit_ns);
 *     run       copy_run(copy, to_data, from_data, work->begin, work->end);
 */
#pragma once

#include "engine/core/tensor.h"
#include "engine/core/walk.h"

struct copy {
    int64_t units; /* Zero for an empty tensor. */
    double unit_ns;
    size_t to_bytes; /* Of an element. */
    size_t from_bytes;
    bool transposes;
    struct walk walk;
};

/* `from` broadcasts to the shape of `to` and has its type; either may be bf16. `to` may have gaps. Their
 * data is not looked at. */
void copy_init(struct copy *copy, const struct tensor *to, const struct tensor *from);

/* Units are independent of each other. The two sides do not overlap. */
void copy_run(const struct copy *copy, void *to, const void *from, int64_t begin, int64_t end);

/* Both at once, on this thread. */
void tensor_copy(const struct tensor *to, const struct tensor *from);
