/* Tells which runs of a model do the same work, unless it has loops or shapes that depend on data. */
#pragma once

#include "engine/engine.h"

/* A hash of the inputs' shapes, of how much of each small matrix is zero, as in a mask of padding, and of the
 * outputs that are wanted. Never 0. */
uint64_t run_likeness(const struct model_info *info, const struct run_options *options);
