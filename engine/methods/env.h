/* What methods and operators both work with. */
#pragma once

#include "engine/core/options.h"

/* What a model gives its operators and their methods. */
struct op_env {
    struct code_cache *code_cache;
    struct weights_cache *weights_cache;
    enum precision precision;
    bool optimize;
    enum kernels kernels;
    enum padding padding;
};

enum backend {
    BACKEND_OWN,
    BACKEND_ONEDNN,
};

/* Rough one-core costs. They decide only whether threads are worth waking and how often a long step is
 * interrupted, so within a factor of three is good enough. */
#define COST_BYTE_NS 0.03  /* Reading or writing a byte in a vectorised pass. */
#define COST_SCALAR_NS 1.0 /* A simple statement that is not vectorised. */
#define COST_FLOP_NS 0.01  /* One operation of a tuned matrix kernel. */
