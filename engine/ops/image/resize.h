/* What Resize's and Upsample's arguments mean: the size of each axis, and where its results come from. */
#pragma once

#include "engine/ir/op.h"
#include "engine/kernels/conv/blend.h"

enum resize_mode {
    RESIZE_NEAREST,
    RESIZE_LINEAR,
    RESIZE_CUBIC,
};

struct resize_params {
    int mode;
    int transformation;
    int rounding;
    int aspect_policy;
    bool antialias;
    bool exclude_outside;
    float cubic_slope;
    float extrapolation;
    struct ints axes;
    struct floats scales;  /* Before they became an input. */
    float image_scales[4]; /* Before they became a list. */
    size_t scales_input;
};

struct resize_axis {
    int64_t from_size;
    int64_t to_size;
    float scale;
    float exact_size; /* Before it was rounded to `to_size`. */
    float start;      /* Of the region of interest, from 0 to 1. */
    float end;
    int64_t tap_count; /* For each result. */
    bool changes;
};

/* The offset of the first tap of a result that lies outside the input, and gets the extrapolation value. */
enum {
    RESIZE_OUTSIDE = -1
};

status *resize_parse(const struct node *node, void *storage);

/* Fills one entry for each axis of the call's first input. */
status *resize_measure(const struct op_call *call, struct resize_axis *out_axes);

/* Writes axis->tap_count taps for the result at `position`. */
void resize_find_taps(const struct resize_params *params, const struct resize_axis *axis, int64_t position,
                      int64_t stride, struct tap *out_taps);
