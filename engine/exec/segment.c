/* The life of one plan segment within a run: find the plan, get its memory, pass its results on. */
#include "base/array.h"
#include "engine/exec/run.h"
#include "engine/plan/plan_cache.h"
#include "mem/pool.h"

status *segment_plan(struct run *run)
{
    struct frame *frame = run->top;
    SCOPED_FINI(plan_key_fini) struct plan_key key = { 0 };

    /* A first segment comes once, so it may as well go as far as it can. */
    if (frame->places && frame->position > 0)
        TRY(plan_key_init_short(&key, frame->program, frame->position, frame->live, frame->places));
    else
        TRY(plan_key_init(&key, frame->program, frame->position, frame->live, frame->live_count));
    run->depends_on_data |= frame != &run->root || frame->position > 0 || key.has_content;
    TRY(plan_cache_acquire(frame->program->cache, &key, &frame->plan));
    if (frame == &run->root && frame->position == merge_start(frame->program))
        merge_learn(frame->program, frame->plan, run->first_input_count);
    return NULL;
}

static status *bind_output(struct run *run, const struct result_buffer *buffer, struct view *view)
{
    const struct port *port = &run->model->info.outputs[buffer->output];

    REQUIRE(buffer->dtype != DTYPE_STRING, "output \"%s\" holds strings, but is not declared so", port->name);
    REQUIRE(!port->dtype || port->dtype == buffer->dtype || buffer->dtype == DTYPE_PACKED,
            "output \"%s\" is declared as %s, but the graph computes %s", port->name, dtype_name(port->dtype),
            dtype_name(buffer->dtype));
    if (run->place_output && run->wanted[buffer->output])
        TRY(run->place_output(run->context, (size_t)buffer->output, buffer->dtype, &buffer->shape, view));
    if (!view->buffer)
        TRY_CONTEXT(view_init_pooled(view, buffer->dtype, &buffer->shape), "output \"%s\" of shape %s",
                    port->name, shape_text(&buffer->shape).text);
    return NULL;
}

status *segment_bind(struct run *run)
{
    struct frame *frame = run->top;
    const struct plan *plan = frame->plan;

    TRY(ARRAY_RESERVE(run->tensors, run->tensor_capacity, plan->max_operands));
    if (!frame->buffers)
        TRY_ALLOC(frame->buffers = calloc(plan->buffer_count + 1, sizeof *frame->buffers));

    /* A run that has to wait for memory holds no workspace meanwhile, or two could wait for each other. */
    SCOPED(buffer_unref) struct buffer *workspace = NULL;
    if (plan->workspace_bytes)
        TRY_CONTEXT(pool_acquire(MEMORY_WORKSPACE, plan->workspace_bytes, &workspace), "intermediate values");
    for (size_t index = 0; index < plan->buffer_count; index++) {
        const struct result_buffer *buffer = &plan->buffers[index];

        if (frame->buffers[index].buffer)
            continue;
        if (buffer->output == NOT_AN_OUTPUT)
            TRY_CONTEXT(pool_acquire(MEMORY_WORKSPACE, buffer->bytes, &frame->buffers[index].buffer),
                        "intermediate values");
        else
            TRY(bind_output(run, buffer, &frame->buffers[index]));
    }
    frame->workspace = TAKE(workspace);
    frame->bound = true;
    return NULL;
}

void segment_release(struct frame *frame)
{
    for (size_t index = 0; frame->buffers && index < frame->plan->buffer_count; index++)
        view_fini(&frame->buffers[index]);
    free(TAKE(frame->buffers));
    buffer_unref(TAKE(frame->workspace));
    plan_unref(TAKE(frame->plan));
    frame->bound = false;
    frame->step = 0;
    frame->computes_all_rows = false;
}

static struct view result_view(const struct frame *frame, const struct live_result *result)
{
    const struct storage *storage = result->at.storage;
    struct view view;

    if (storage->kind == STORAGE_KNOWN)
        view = (struct view){ storage->buffer, (size_t)(storage->known - (char *)storage->buffer->data) };
    else if (storage->kind == STORAGE_LIVE)
        view = frame->live[storage->place].datum.view;
    else
        view = frame->buffers[storage->place];
    view.offset_bytes += (size_t)result->at.offset_bytes;
    view.dtype = result->dtype;
    view.shape = result->shape;
    return view_clone(&view);
}

status *segment_finish(struct run *run)
{
    struct frame *frame = run->top;
    const struct plan *plan = frame->plan;

    frame->position = plan->end;
    for (size_t index = 0; index < plan->result_count; index++) {
        struct datum datum = { result_view(frame, &plan->results[index]) };

        TRY(frame_define_take(frame, plan->results[index].value, &datum));
    }
    if (plan->delivers) {
        for (size_t index = 0; index < plan->buffer_count; index++) {
            if (run->wanted[index])
                run->outputs[index] = view_clone(&frame->buffers[index]);
        }
        buffer_count_copy(plan->copied_bytes);
        run->state = RUN_DONE;
    }
    frame_drop_dead(frame, frame->position);
    segment_release(frame);
    return NULL;
}
