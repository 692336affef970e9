/* The types and shapes that a program would give for inputs of some shapes, found without a plan or a run. */
#pragma once

#include "engine/plan/program.h"

/* A tensor of no type is not known. Where data would decide a dimension, it gets a made-up size, which
 * differs for each `variant`. `inputs` have no data, and one for a port of strings has their tensor's shape.
 */
status *program_find_shapes(const struct program *program, const struct tensor *inputs, int variant,
                            struct tensor *out_outputs);
