#include "engine/exec/run.h"

#include "engine/exec/caches.h"
#include "engine/exec/inputs.h"
#include "mem/claim.h"

status *run_new(struct model *model, const struct run_options *options, struct run **out_run)
{
    const struct model_info *info = &model->info;

    TRY(inputs_check(info, options->inputs));

    SCOPED(run_free)
    struct run *run = calloc(1, sizeof *run + info->output_count * (sizeof(struct view) + sizeof(bool)));
    TRY_ALLOC(run);
    run->model = model_ref(model);
    run->claim = claim_current();
    run->root.program = model->program;
    run->top = &run->root;
    run->place_output = options->place_output;
    run->context = options->context;
    run->wanted = (bool *)&run->outputs[info->output_count];
    run->first_input_count = info->input_count ? shape_count(&options->inputs[0].shape) : 0;
    for (size_t index = 0; index < info->output_count; index++)
        run->wanted[index] = !options->wanted || options->wanted[index];
    if (model->cache_count)
        TRY(caches_new(run, options));
    if (options->trace)
        TRY_ALLOC(run->trace = calloc(1, sizeof *run->trace));
    for (size_t index = 0; index < info->input_count; index++) {
        struct datum input = { view_clone(&options->inputs[index]) };

        TRY(frame_define_take(&run->root, model->graph->inputs[index], &input));
    }
    *out_run = TAKE(run);
    return NULL;
}

void run_release_work(struct run *run)
{
    while (run->top != &run->root) {
        struct frame *frame = run->top;

        run->top = frame->caller;
        frame_fini(frame);
        free(frame);
    }
    frame_fini(&run->root);
    caches_free(TAKE(run->caches));
    op_scratch_fini(&run->scratch);
    string_store_fini(&run->strings);
}

void run_free(struct run *run)
{
    if (!run)
        return;
    run_release_work(run);
    for (size_t index = 0; index < run->model->info.output_count; index++)
        view_fini(&run->outputs[index]);
    if (run->trace)
        text_fini(&run->trace->steps);
    free(run->trace);
    free(run->tensors);
    status_free(run->error);
    model_unref(run->model);
    free(run);
}

bool run_follows_shapes(const struct run *run)
{
    return !run->depends_on_data;
}

enum run_state run_state(const struct run *run)
{
    return run->state;
}

const status *run_error(const struct run *run)
{
    return run->error;
}

const struct view *run_output(const struct run *run, size_t index)
{
    return &run->outputs[index];
}
