/* The choices that a model is loaded with. */
#pragma once

enum precision {
    PRECISION_F32,
    PRECISION_BF16,
};

#define PRECISION_CHOICES "f32|bf16" /* In the enum's order. */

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

/* Whether outputs at padded positions may be zeros. */
enum padding {
    PADDING_KEEP,
    PADDING_SKIP,
};

#define PADDING_CHOICES "keep|skip"

/* The most runs that advance together. */
enum {
    RUN_MAX_MERGED = 64
};
