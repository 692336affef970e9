/* The depthwise method's one step, for the bottleneck that feeds it rows of its own. */
#pragma once

#include "engine/kernels/conv/depthwise.h"
#include "engine/methods/conv.h"

/* Describes `count` outputs of a row from column `first` on, but for `rows` and `finish`. */
void depthwise_init(struct depthwise *row, const struct method_job *job, int64_t first, int64_t count);
