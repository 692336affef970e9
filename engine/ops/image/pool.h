/* What the pooling operators share. */
#pragma once

#include "engine/ops/window.h"

enum pool_kind {
    POOL_MAX,
    POOL_AVERAGE,
    POOL_LP,
};

struct pool_params {
    struct window_attributes attributes;
    bool counts_padding;
    bool counts_overhang; /* Also the taps that ceil_mode puts past the padding. */
    bool column_major;    /* The order of MaxPool's indices. */
    double power;
};

struct pool_plan {
    enum pool_kind kind;
    const struct pool_params *params;
    struct window window;
    int64_t channels;
    bool vectorised;
};

/* The taps of an output that lie in the input, along one axis. */
struct pool_span {
    int64_t first; /* The input under the first of them. */
    int64_t taps;
    int64_t counted; /* What an average divides by. */
};

struct pool_span pool_span_of(const struct pool_plan *plan, int axis_index, int64_t output);

/* Any kind and type, and MaxPool's indices, on dense tensors. A unit is one output. */
void pool_run_planar(const struct op_call *call, int64_t begin, int64_t end);

/* Maxima and averages of channels-last pixels, a vector of channels at a time. */
void pool_lower_pixels(struct op_call *call);
void pool_run_pixels(const struct op_call *call, int64_t begin, int64_t end);
