/* The choices that a model is loaded with. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

enum precision {
    PRECISION_F32,
    PRECISION_BF16,
    PRECISION_INT8, /* Of products with constant weights. All else stays in f32. */
};

#define PRECISION_CHOICES "f32|bf16|int8" /* In the enum's order. */

const char *precision_name(enum precision precision);

/* What a model runs in when it asks for `wanted`: that, or f32 if the CPU lacks it. */
enum precision precision_on_this_cpu(enum precision wanted);

/* Who runs matrix products and convolutions. */
enum kernels {
    KERNELS_AUTO,
    KERNELS_ONEDNN,
    KERNELS_OWN,
};

#define KERNELS_CHOICES "auto|onednn|own"

const char *kernels_name(enum kernels kernels);

/* Whether outputs at padded positions may be zeros. */
enum padding {
    PADDING_KEEP,
    PADDING_SKIP,
};

#define PADDING_CHOICES "keep|skip"

const char *padding_name(enum padding padding);

struct model_options {
    enum precision precision; /* See precision_on_this_cpu(). */
    bool optimize;
    enum kernels kernels;
    enum padding padding;
    bool feeds_defaults;       /* Inputs that have a default can be fed, and so are no constants. */
    const atomic_bool *cancel; /* Optional. Setting it makes a load in progress fail soon. */
};

/* Whether they make the same model of one file. */
bool model_options_equal(const struct model_options *a, const struct model_options *b);

/* The most runs that advance together. */
enum {
    RUN_MAX_MERGED = 64
};
