#include "base/array.h"
#include "engine/exec/run.h"

status *frame_define_take(struct frame *frame, const struct value *value, struct datum *datum)
{
    SCOPED_FINI(datum_fini) struct datum taken = *datum;

    *datum = (struct datum){ 0 };
    if (!value || !program_reads_from(frame->program, value, frame->position))
        return NULL;
    TRY(ARRAY_RESERVE(frame->live, frame->live_capacity, frame->live_count + 1));
    frame->live[frame->live_count++] = (struct live_value){ value, taken };
    taken = (struct datum){ 0 };
    return NULL;
}

struct datum frame_read(const struct frame *frame, const struct value *value)
{
    if (value && value->constant)
        return (struct datum){ view_clone(&value->constant->view) };
    for (size_t index = frame->live_count; index-- > 0;) {
        if (frame->live[index].value == value)
            return datum_clone(&frame->live[index].datum);
    }
    return (struct datum){ 0 };
}

void frame_drop_dead(struct frame *frame, size_t position)
{
    size_t kept = 0;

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
    frame_drop_dead(frame, SIZE_MAX);
    free(TAKE(frame->live));
    frame->live_capacity = 0;
}
