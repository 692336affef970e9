/* One convolution at one size of input, and the methods that compute it. Inputs and outputs are
 * channels-last. No method generates code or packs weights for a size, so a new size costs only a plan. */
#pragma once

#include "engine/kernels/conv/requantize.h"
#include "engine/ops/conv/filter.h"

struct conv_plan {
    const struct node *node; /* The convolution itself, which can be a part of the step's node. */
    struct conv_filter filter;
    const void *weights; /* Packed; NULL when each run packs them first. */
    struct window window;
    struct activation activation;
    bool has_residual;          /* It is the step's second input. */
    struct requantized_add add; /* How a quantised residual is added. */
    bool planar;                /* The input is dense, with its few channels in planes. */
    const void *detail;         /* The method's own. */
};

/* A plan with the addresses of one run. */
struct conv_job {
    const struct conv_plan *plan;
    const struct op_env *env;
    const void *weights;
    struct pixels input;

    struct finish finish;
    struct activation late_activation; /* One that `finish` cannot express. */

    int32_t input_zero;
    struct requantize requantize; /* Takes the place of `finish` for integers. */
};

struct conv_method {
    const char *name;
    status *(*packed_bytes)(const struct conv_filter *filter, const struct op_env *env, size_t *out_bytes);
    status *(*pack)(const struct conv_filter *filter, const struct op_env *env,
                    const struct conv_weights *weights, void *packed);
    /* Adds one phase. */
    status *(*lower)(struct op_call *call, struct conv_plan *plan);
    status *(*run)(const struct conv_job *job, const struct op_work *work);
};

extern const struct conv_method conv_general;
extern const struct conv_method conv_direct;
extern const struct conv_method conv_depthwise;
extern const struct conv_method conv_winograd;

/* The side of the tiles for a filter of the direct method, or 0 if Winograd's method is not for it. */
int winograd_side_for(const struct conv_layer *layer, const struct conv_weights *weights);

/* Whether it beats the direct method at this size. */
bool winograd_pays(const struct conv_filter *filter, const struct window *window);

/* An input of `node`, which is the call's node or a part of it. A part's are constants. */
struct tensor conv_operand(const struct op_call *call, const struct node *node, enum conv_input index);

/* Checks a convolution against an input of this type and shape. */
status *conv_plan_init(struct conv_plan *plan, const struct op_call *call, const struct node *node,
                       enum dtype dtype, const struct shape *shape);

static inline struct shape conv_output_shape(const struct conv_plan *plan)
{
    return window_output_shape(&plan->window, conv_output_channels(&plan->filter));
}

/* Whether the call's second input can be added to the result of `node` without broadcasting. */
bool conv_takes_residual(const struct op_call *call, const struct node *node);

/* Makes the plan the call's state. The caller sets the output. */
status *conv_infer(struct op_call *call, const struct node *node, struct conv_plan **out_plan);
status *conv_lower(struct op_call *call);

/* The part of that which lays out the step's operands. `plan` is the one that reads its first input. */
status *conv_choose_layouts(struct op_call *call, struct conv_plan *plan, bool has_residual);

/* Does the phase that packs weights, or starts a job that the caller completes and runs. */
bool conv_is_packing(const struct op_call *call, const struct op_work *work);
status *conv_run_packing(const struct op_call *call, const struct op_work *work);
struct conv_job conv_job_of(const struct op_call *call, const struct conv_plan *plan, const void *temporary);

/* What integer inputs get added on their way to conv_input_element(). */
static inline int32_t conv_input_shift(const struct conv_job *job)
{
    if (job->plan->filter.element == ELEMENT_I16)
        return -job->input_zero;
    return job->input.element == ELEMENT_I8 ? 128 : 0;
}

/* Applies the job's late activation to a block of its output. */
void conv_activate(const struct conv_job *job, int64_t first_pixel, int64_t count, int64_t first_channel,
                   int64_t channels);

/* As the textbook counts them. */
static inline double conv_flops(const struct conv_plan *plan)
{
    const struct window *window = &plan->window;
    int64_t pixels = plan->filter.transposed ? window_inputs(window) : window_outputs(window);

    return 2.0 * (double)(window->batch * pixels) * (double)conv_output_channels(&plan->filter) *
           (double)conv_depth(&plan->filter);
}

/* The members that every kind of convolution has. */
#define CONV_MEMBERS                                                                                         \
    .strided_inputs = OP_INPUT(CONV_X), .bf16_inputs = OP_INPUT(CONV_X),                                     \
    .params_bytes = sizeof(struct conv_layer), .prepare = conv_layer_prepare, .release = conv_layer_release, \
    .lower = conv_lower

/* Of a fused node, whose second input is a residual. */
#define FUSED_CONV_MEMBERS \
    .min_inputs = 1, .max_inputs = 2, .strided_inputs = OP_ALL_INPUTS, .bf16_inputs = OP_ALL_INPUTS
