/* The body of an inference request in the Open Inference Protocol, with Triton's extensions for binary
 * tensors, classification and scheduling. It is read without knowing the model. */
#pragma once

#include "base/arena.h"
#include "mem/view.h"
#include "proto/http/payload.h"

enum {
    KSERVE_MAX_TENSORS = 4096 /* Inputs, and again outputs. */
};

struct kserve_input {
    const char *name;
    struct view view;
};

struct kserve_output {
    const char *name;
    bool states_binary; /* Else the request's `binary_outputs` decides. */
    bool is_binary;
    int64_t class_count; /* 0 for the tensor itself. */
};

/* Start from zeroes. */
struct kserve_request {
    const char *id;     /* NULL for none. */
    int priority;       /* 1 to 9, or 0 for none. */
    int64_t timeout_ns; /* 0 for none. */
    bool binary_outputs;
    struct kserve_input *inputs;
    size_t input_count;
    size_t input_capacity;
    struct kserve_output *outputs; /* None means all. */
    size_t output_count;
    size_t output_capacity;
    struct arena arena;
};

/* The first `json_bytes` of the body are JSON, and the rest are binary tensors, which become views into the
 * body where they are aligned. The request needs kserve_request_fini() whatever the outcome. */
status *kserve_request_parse(const struct payload *body, size_t json_bytes, struct kserve_request *request);
void kserve_request_fini(struct kserve_request *request);
