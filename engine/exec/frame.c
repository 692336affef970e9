#include "base/array.h"
#include "engine/exec/run.h"

enum {
    /* Walking so many costs less than a segment's other overheads. */
    INDEXED_FROM_VALUES = 512
};

static status *index_values(struct frame *frame)
{
    TRY_ALLOC(frame->places = calloc(frame->program->graph->value_count, sizeof *frame->places));
    for (size_t index = 0; index < frame->live_count; index++)
        frame->places[frame->live[index].value->index] = (uint32_t)index + 1;
    return NULL;
}

status *frame_define_take(struct frame *frame, const struct value *value, struct datum *datum)
{
    SCOPED_FINI(datum_fini) struct datum taken = *datum;

    *datum = (struct datum){ 0 };
    if (!value || !program_reads_from(frame->program, value, frame->position))
        return NULL;
    TRY(ARRAY_RESERVE(frame->live, frame->live_capacity, frame->live_count + 1));
    frame->live[frame->live_count++] = (struct live_value){ value, taken };
    taken = (struct datum){ 0 };
    if (frame->places)
        frame->places[value->index] = (uint32_t)frame->live_count;
    return !frame->places && frame->live_count >= INDEXED_FROM_VALUES ? index_values(frame) : NULL;
}

struct datum frame_read(const struct frame *frame, const struct value *value)
{
    if (value && value->constant)
        return (struct datum){ view_clone(&value->constant->view) };
    if (value && frame->places && frame->places[value->index])
        return datum_clone(&frame->live[frame->places[value->index] - 1].datum);
    for (size_t index = frame->places ? 0 : frame->live_count; index-- > 0;) {
        if (frame->live[index].value == value)
            return datum_clone(&frame->live[index].datum);
    }
    return (struct datum){ 0 };
}

static void drop_if_dead(struct frame *frame, const struct value *value, size_t position)
{
    uint32_t place = value ? frame->places[value->index] : 0;

    if (!place || program_reads_from(frame->program, value, position))
        return;
    datum_fini(&frame->live[place - 1].datum);
    frame->live[place - 1] = frame->live[--frame->live_count];
    frame->places[frame->live[place - 1].value->index] = place;
    frame->places[value->index] = 0;
}

void frame_drop_dead(struct frame *frame, size_t position)
{
    size_t swept = frame->swept_position;
    size_t kept = 0;

    frame->swept_position = position;
    if (frame->places) {
        for (; swept < position; swept++) {
            const struct node *node = frame->program->instructions[swept].node;

            for (size_t index = 0; index < node->input_count; index++)
                drop_if_dead(frame, node->inputs[index], position);
        }
        return;
    }
    for (size_t index = 0; index < frame->live_count; index++) {
        if (program_reads_from(frame->program, frame->live[index].value, position))
            frame->live[kept++] = frame->live[index];
        else
            datum_fini(&frame->live[index].datum);
    }
    frame->live_count = kept;
}

void frame_fini(struct frame *frame)
{
    segment_release(frame);
    eval_release(frame);
    free(TAKE(frame->places));
    frame_drop_dead(frame, SIZE_MAX);
    free(TAKE(frame->live));
    frame->live_capacity = 0;
}
