/* The input under a block of a convolution's outputs. Where the products cannot read it in place, it is
 * staged: copied with its padding written out, in the type and the order that they need. */
#pragma once

#include "engine/ops/conv/panels.h"

/* Whole rows of one plane of outputs, or a piece of one row. */
struct block {
    struct window_place first;
    int64_t rows;
    int64_t width;
};

struct box_axis {
    bool gathered;        /* It holds each output's taps by themselves, which is less than their span. */
    int64_t pitch_bytes;  /* From one place to the next. */
    int64_t output_bytes; /* From one output to the next. */
    int64_t tap_bytes;
};

struct box {
    bool staged;
    size_t staged_bytes;
    struct box_axis axes[WINDOW_AXES];
};

/* For blocks of at most `rows` x `width` outputs. */
void box_init(struct box *box, const struct conv_plan *plan, enum element input, int64_t rows, int64_t width);

/* Returns the first tap of the block's first output, in the input or in `stage`. */
const void *box_open(const struct box *box, const struct conv_job *job, const struct block *block,
                     int64_t group, void *stage);

/* Whether the floats under the block, and between its taps, are finite. */
bool box_is_finite(const struct conv_job *job, const struct block *block, int64_t group);
