/* Bottleneck: a convolution, a depthwise one and a pointwise one, a row at a time. The wide tensors between
 * them exist only as a few rows in the cache. A unit is a row of the output. */
#include "engine/methods/conv_depthwise.h"
#include "engine/methods/conv_direct.h"
#include "engine/ops/conv/conv.h"
#include "engine/ops/conv/fused.h"

enum {
    /* A smaller tensor stays in the cache by itself, and has too few rows to repay the ones that two
     * threads both compute. */
    MIN_WIDE_BYTES = 256 << 10,
    MIN_ROWS = 32, /* Of the input. With fewer, the parts keep more threads busy. */
    MAX_RING_BYTES = 1 << 20,
    MAX_WEIGHTS = 64 << 10, /* They are read again for each row. */
};

struct stages {
    struct conv_plan plans[BOTTLENECK_STAGES];
    struct shape output_shape;
    enum element element; /* Of the rows between the stages. */
    size_t progress_offset;
    size_t ring_offset;
    size_t ring_row_bytes;
    size_t filtered_offset;
};

static status *plan_stages(const struct op_call *call, struct stages *stages)
{
    const struct bottleneck *params = call->params;

    stages->output_shape = call->inputs[0].shape;
    for (int stage = 0; stage < BOTTLENECK_STAGES; stage++) {
        struct conv_plan *plan = &stages->plans[stage];

        TRY(conv_plan_init(plan, call, params->convs[stage], call->inputs[0].dtype, &stages->output_shape));
        plan->method.activation = params->endings[stage].activation;
        plan->method.has_residual = params->endings[stage].has_residual;
        stages->output_shape = conv_output_shape(plan);
        TRY(shape_check(&stages->output_shape));
    }
    return NULL;
}

static bool is_light_and_direct(const struct method_plan *plan)
{
    return plan->filter.method == &conv_direct &&
           filter_depth(&plan->filter) * plan->filter.columns <= MAX_WEIGHTS;
}

static bool accepts_bottleneck(const struct op_call *call)
{
    struct stages stages;

    if (!status_consume(plan_stages(call, &stages)))
        return false;
    const struct method_plan *depthwise = &stages.plans[BOTTLENECK_DEPTHWISE].method;
    const struct method_plan *project = &stages.plans[BOTTLENECK_PROJECT].method;
    const struct window_axis *axes = depthwise->window.axes;
    double row_bytes = (double)axes[2].input * (double)depthwise->filter.groups * sizeof(float);

    if (project->has_residual &&
        (call->inputs[1].dtype != DTYPE_F32 || !shape_equal(&call->inputs[1].shape, &stages.output_shape)))
        return false;
    return is_light_and_direct(&stages.plans[BOTTLENECK_EXPAND].method) && is_light_and_direct(project) &&
           depthwise->filter.method == &conv_depthwise && axes[2].output <= axes[2].input &&
           axes[1].input * depthwise->window.batch >= MIN_ROWS &&
           row_bytes * (double)axes[1].input * (double)depthwise->window.batch >= MIN_WIDE_BYTES &&
           row_bytes * (double)axes[1].taps <= MAX_RING_BYTES;
}

static status *infer_bottleneck(struct op_call *call)
{
    struct stages *stages = op_new_state(call, sizeof *stages);

    TRY_ALLOC(stages);
    TRY(plan_stages(call, stages));
    op_set_output(call, 0, DTYPE_F32, &stages->output_shape);
    return NULL;
}

static status *lower_bottleneck(struct op_call *call)
{
    struct stages *stages = (struct stages *)call->state;
    struct method_plan *expand = &stages->plans[BOTTLENECK_EXPAND].method;
    struct method_plan *project = &stages->plans[BOTTLENECK_PROJECT].method;
    const struct window_axis *axes = stages->plans[BOTTLENECK_DEPTHWISE].method.window.axes;
    int64_t rows = project->window.batch * axes[1].output;

    for (int stage = 0; stage < BOTTLENECK_STAGES; stage++)
        call->flops += conv_flops(&stages->plans[stage].method);
    TRY(conv_choose_layouts(call, expand, project->has_residual));
    stages->element = project->filter.element;
    project->input = stages->element;
    TRY(direct_plan_rows(expand, op_arena(call)));
    TRY(direct_plan_rows(project, op_arena(call)));

    int64_t pixel_bytes = project->filter.channels * element_bytes(stages->element);
    stages->progress_offset = align_up(MAX(expand->scratch_bytes, project->scratch_bytes), BUFFER_ALIGNMENT);
    stages->ring_offset = stages->progress_offset + BUFFER_ALIGNMENT;
    stages->ring_row_bytes =
        (align_up((size_t)(axes[2].input * pixel_bytes), BUFFER_ALIGNMENT)) | BUFFER_ALIGNMENT;
    stages->filtered_offset = stages->ring_offset + (size_t)axes[1].taps * stages->ring_row_bytes;
    call->scratch_bytes = stages->filtered_offset + (size_t)(axes[2].output * pixel_bytes);
    call->implementation = "rows in cache";
    op_add_phase(call, OP_PARALLEL, rows, call->flops / (double)rows * 1.5 * COST_FLOP_NS);
    return NULL;
}

struct pipeline {
    const struct stages *stages;
    struct method_job jobs[BOTTLENECK_STAGES];
    char *scratch;
    int64_t *expanded_end; /* The rows before it, counted through the batch, have been in the ring. */
};

static const void *expanded_row(struct pipeline *pipeline, int64_t row)
{
    const struct stages *stages = pipeline->stages;
    struct method_job *job = &pipeline->jobs[BOTTLENECK_EXPAND];
    int64_t slot = row % stages->plans[BOTTLENECK_DEPTHWISE].method.window.axes[1].taps;
    char *data = pipeline->scratch + stages->ring_offset + (size_t)slot * stages->ring_row_bytes;

    if (row >= *pipeline->expanded_end) {
        job->finish.out = (struct pixels){ data, stages->element, job->plan->filter.columns };
        direct_run_row(job, row, pipeline->scratch);
        *pipeline->expanded_end = row + 1;
    }
    return data;
}

static struct pixels filter_row(struct pipeline *pipeline, int64_t row)
{
    struct method_job *job = &pipeline->jobs[BOTTLENECK_DEPTHWISE];
    const struct window_axis *axes = job->plan->window.axes;
    int64_t top = window_start(&axes[1], row % axes[1].output);
    struct depthwise depthwise;

    job->input.element = pipeline->stages->element;
    job->finish.out = (struct pixels){ pipeline->scratch + pipeline->stages->filtered_offset,
                                       job->input.element, job->plan->filter.groups };
    depthwise_init(&depthwise, job, 0, axes[2].output);
    for (int64_t tap = 0; tap < axes[1].taps; tap++)
        depthwise.rows[tap] = window_is_inside(&axes[1], top + tap)
                                  ? expanded_row(pipeline, row / axes[1].output * axes[1].input + top + tap)
                                  : NULL;
    depthwise.finish = job->finish;
    SIMD_PICK(depthwise_row)(&depthwise);
    conv_activate(job, 0, depthwise.count, 0, depthwise.channels);
    return job->finish.out;
}

static status *run_bottleneck(const struct op_call *call, const struct op_work *work)
{
    struct pipeline pipeline = { call->state, .scratch = work->scratch };
    struct method_job *project = &pipeline.jobs[BOTTLENECK_PROJECT];

    for (int stage = 0; stage < BOTTLENECK_STAGES; stage++)
        pipeline.jobs[stage] = conv_job_of(call, &pipeline.stages->plans[stage], NULL);

    pipeline.expanded_end = (int64_t *)(pipeline.scratch + pipeline.stages->progress_offset);
    if (!work->resumes)
        *pipeline.expanded_end = 0;

    const struct finish whole = project->finish;
    for (int64_t row = work->begin; row < work->end; row++) {
        project->input = filter_row(&pipeline, row);
        project->finish = finish_at(&whole, row * project->plan->window.axes[2].output, 0);
        direct_run_row(project, 0, work->scratch);
    }
    return NULL;
}

static const struct op op_bottleneck = {
    FUSED_CONV_MEMBERS,
    .params_bytes = sizeof(struct bottleneck),
    .accepts = accepts_bottleneck,
    .infer = infer_bottleneck,
    .lower = lower_bottleneck,
    .run = run_bottleneck,
};

OP_ROWS({ DOMAIN_INTERNAL, "Bottleneck", 1, OPSET_MAX, &op_bottleneck });
