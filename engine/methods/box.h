/* The input under a block of a convolution's outputs. Where the products cannot read it in place, it is
 * staged: copied with its padding written out, in the type and the order that they need. */
#pragma once

#include "engine/methods/conv.h"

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

enum box_layout {
    BOX_IN_PLACE_OR_WORDS, /* If it is staged, its rows can be read in whole words. */
    BOX_DENSE,             /* Always staged, as an image without gaps. */
};

/* For blocks of at most `rows` x `width` outputs. */
void box_init(struct box *box, const struct method_plan *plan, enum box_layout layout, int64_t rows,
              int64_t width);

/* Whether a staged axis under so many outputs is `gathered`, and how many places it then has. */
bool box_gathers(const struct filter *filter, const struct window_axis *axis, int64_t outputs);
int64_t box_places(const struct window_axis *axis, bool gathered, int64_t outputs);

/* Returns the first tap of the block's first output, in the input or in `stage`. */
const void *box_open(const struct box *box, const struct method_job *job, const struct block *block,
                     int64_t group, void *stage);

/* Whether the floats under the block, and between its taps, are finite. */
bool box_is_finite(const struct method_job *job, const struct block *block, int64_t group);

/* im2col: writes a row for each of some output pixels, with the group's channels under one tap after the
 * other. Not for a transposed layer. */
void box_gather_taps(const struct method_job *job, struct span pixels, int64_t group, struct pixels rows);
