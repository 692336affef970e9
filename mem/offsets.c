#include "mem/offsets.h"

#include "mem/buffer.h"

#include <string.h>

struct hole {
    size_t start;
    size_t end;
};

/* Holes are sorted and never adjacent. */
struct space {
    struct hole *holes;
    size_t hole_count;
    size_t total_bytes;
};

static size_t padded_bytes(const struct lifetime *block)
{
    return align_up(MAX(block->bytes, 1), BUFFER_ALIGNMENT);
}

static void remove_hole(struct space *space, size_t index)
{
    space->hole_count--;
    memmove(&space->holes[index], &space->holes[index + 1],
            (space->hole_count - index) * sizeof *space->holes);
}

static size_t occupy(struct space *space, size_t bytes)
{
    struct hole *best = NULL;

    for (struct hole *hole = space->holes; hole < space->holes + space->hole_count; hole++) {
        if (hole->end - hole->start >= bytes && (!best || hole->end - hole->start < best->end - best->start))
            best = hole;
    }
    if (!best) {
        size_t start = space->total_bytes;

        if (space->hole_count && space->holes[space->hole_count - 1].end == start)
            start = space->holes[--space->hole_count].start;
        space->total_bytes = start + bytes;
        return start;
    }
    size_t start = best->start;
    best->start += bytes;
    if (best->start == best->end)
        remove_hole(space, (size_t)(best - space->holes));
    return start;
}

static void vacate(struct space *space, struct hole freed)
{
    struct hole *holes = space->holes;
    size_t index = space->hole_count;

    while (index > 0 && holes[index - 1].start > freed.start)
        index--;
    if (index < space->hole_count && holes[index].start == freed.end) {
        freed.end = holes[index].end;
        remove_hole(space, index);
    }
    if (index > 0 && holes[index - 1].end == freed.start) {
        holes[index - 1].end = freed.end;
        return;
    }
    memmove(&holes[index + 1], &holes[index], (space->hole_count++ - index) * sizeof *holes);
    holes[index] = freed;
}

status *offsets_plan(struct lifetime *blocks, size_t count, size_t step_count, size_t *out_total_bytes)
{
    SCOPED(free) struct hole *holes = calloc(count + 1, sizeof *holes);
    /* A chain for each step of the blocks that end there, as indices plus one. */
    SCOPED(free) size_t *ending = calloc(step_count + count + 1, sizeof *ending);
    struct space space = { holes };
    size_t step = 0;

    TRY_ALLOC(holes && ending);
    size_t *next = ending + step_count;
    for (size_t index = 0; index < count; index++) {
        struct lifetime *block = &blocks[index];

        for (; step < block->first_step; step++) {
            for (size_t ended = ending[step]; ended; ended = next[ended]) {
                const struct lifetime *dead = &blocks[ended - 1];

                vacate(&space, (struct hole){ dead->offset_bytes, dead->offset_bytes + padded_bytes(dead) });
            }
        }
        if (block->bytes > SIZE_MAX / 4 || space.total_bytes > SIZE_MAX / 4)
            return TOO_LARGE("the intermediate values need more memory than any host has");
        block->offset_bytes = occupy(&space, padded_bytes(block));
        next[index + 1] = ending[block->last_step];
        ending[block->last_step] = index + 1;
    }
    *out_total_bytes = space.total_bytes;
    return NULL;
}
