/* Runs a step on the rows that the survey found to be needed: see engine/plan/demand.h. */
#include "engine/core/team.h"
#include "engine/core/walk.h"
#include "engine/exec/run.h"
#include "engine/ops/attention/attend.h"
#include "engine/plan/demand.h"

#include <string.h>

static struct demand_table *table_of(const struct frame *frame)
{
    return frame_address(frame, frame->plan->demand->table, 0);
}

const uint8_t *rows_flags(const struct frame *frame, const struct step *step)
{
    if (!step->rows || frame->computes_all_rows)
        return NULL;
    return demand_set(frame->plan->demand, table_of(frame), step->rows->set);
}

int64_t rows_count_needed(const struct frame *frame, const uint8_t *flags, int64_t first)
{
    int64_t end = token_count(frame->plan->demand->grid);
    int64_t count = 0;

#pragma omp simd reduction(+ : count)
    for (int64_t token = first; token < end; token++)
        count += flags[token] & TOKEN_NEEDED;
    return count;
}

double rows_share(const struct frame *frame, const struct step *step)
{
    const uint8_t *flags = rows_flags(frame, step);

    if (!flags || step->rows->skipping == SKIP_NOTHING)
        return 1;

    const struct demand *demand = frame->plan->demand;
    if (step->rows->skipping != SKIP_ATTENTION)
        return (double)rows_count_needed(frame, flags, 0) / (double)token_count(demand->grid);

    const struct attend_span *spans = demand_spans(demand, table_of(frame), step->rows->spans);
    int64_t scores = 0;
    for (const struct attend_span *span = spans; span < spans + demand->grid.texts; span++)
        scores += (span->queries.end - span->queries.first) * (span->keys.end - span->keys.first);
    return (double)scores /
           (double)(token_count(demand->grid) * tensor_dim_from_end(&step->call.inputs[ATTEND_KEYS], 1));
}

/* ---- Leaving out units ---- */

static bool is_any_needed(const struct row_filter *filter, int64_t first_bytes, int64_t last_bytes)
{
    struct token_grid grid = filter->frame->plan->demand->grid;
    struct token_layout layout = filter->step->rows->layout;
    int64_t first = token_at(grid, layout, first_bytes);
    int64_t last = token_at(grid, layout, last_bytes);

    /* It runs from one head into the next. */
    if (last - first != last_bytes / layout.inner_bytes - first_bytes / layout.inner_bytes)
        return true;
    for (int64_t token = first; token <= last; token++) {
        if (filter->flags[token] & TOKEN_NEEDED)
            return true;
    }
    return false;
}

static bool is_unit_needed(const struct row_filter *filter, int64_t unit)
{
    const struct walk *walk = filter->step->rows->walk;
    const struct tensor *result = filter->call.outputs;
    int64_t element_bytes = (int64_t)tensor_element_bytes(result);
    struct walk_cursor tile;

    if (!walk)
        return is_any_needed(filter, unit * filter->unit_bytes, unit * filter->unit_bytes);
    walk_seek(walk, unit, &tile);

    int64_t last = tile.offsets[0] + (tile.rows - 1) * walk_rows(walk)->strides[0] +
                   (tile.columns - 1) * walk_columns(walk)->strides[0];
    return is_any_needed(filter, tile.offsets[0] * element_bytes, last * element_bytes);
}

static status *run_needed_units(const struct op_call *call, const struct op_work *work)
{
    const struct row_filter *filter = call->state;
    const struct step_rows *rows = filter->step->rows;
    struct op_work part = *work;

    if (rows->skipping == SKIP_ATTENTION) {
        struct demand_table *table = table_of(filter->frame);

        attend_run_spans(&filter->call, work, demand_spans(filter->frame->plan->demand, table, rows->spans),
                         &table->doubted);
        return NULL;
    }
    part.resumes = false;
    for (; part.begin < work->end; part.begin = part.end + 1) {
        for (part.end = part.begin; part.end < work->end && is_unit_needed(filter, part.end);)
            part.end++;
        if (part.end > part.begin)
            TRY(filter->step->op->run(&filter->call, &part));
    }
    return NULL;
}

const struct op *rows_filter(const struct frame *frame, const struct step *step, struct op_call *call,
                             struct row_filter *out_filter)
{
    static const struct op op_needed_units = { .run = run_needed_units };
    double share = rows_share(frame, step);

    /* Holes leave an attention's spans whole, but its scores must still be watched. */
    if (!rows_flags(frame, step) || (share == 1 && step->rows->skipping != SKIP_ATTENTION))
        return step->op;
    *out_filter = (struct row_filter){
        .frame = frame,
        .step = step,
        .call = *call,
        .flags = rows_flags(frame, step),
        .unit_bytes = (int64_t)step->operands[call->input_count].storage->bytes / call->phases[0].units,
    };
    call->state = out_filter;
    call->phases[0].unit_ns *= MAX(share, 0.1);
    return &op_needed_units;
}

/* ---- Zeroing rows ---- */

struct clearing {
    struct team_job job;
    struct token_grid grid;
    struct token_layout layout;
    char *data;
    const uint8_t *flags;
    bool only_read;
};

static bool is_cleared(const struct clearing *clearing, int64_t token)
{
    return clearing->only_read ? clearing->flags[token] == TOKEN_READ
                               : !(clearing->flags[token] & TOKEN_NEEDED);
}

/* A unit is the positions of one text, at one outer index. */
static status *clear_range(const struct team_job *job, int thread, int64_t begin, int64_t end, bool resumes)
{
    const struct clearing *clearing = CONTAINER_OF(job, const struct clearing, job);
    int64_t length = clearing->grid.length;

    for (int64_t unit = begin; unit < end; unit++) {
        int64_t token = unit / clearing->layout.outer * length;

        for (int64_t first = 0, last; first < length; first = last + 1) {
            for (last = first; last < length && is_cleared(clearing, token + last);)
                last++;
            if (last > first)
                memset(clearing->data + (unit * length + first) * clearing->layout.inner_bytes, 0,
                       (size_t)((last - first) * clearing->layout.inner_bytes));
        }
    }
    return NULL;
}

static void clear_rows(const struct frame *frame, struct clearing clearing, int width)
{
    int64_t tokens = token_count(frame->plan->demand->grid);

    if (clearing.only_read && !memchr(clearing.flags, TOKEN_READ, (size_t)tokens))
        return;
    clearing.grid = frame->plan->demand->grid;

    int64_t units = clearing.grid.texts * clearing.layout.outer;
    double unit_ns = (double)(clearing.grid.length * clearing.layout.inner_bytes) * COST_BYTE_NS;
    clearing.job = (struct team_job){ .run = clear_range,
                                      .end = units,
                                      .unit_ns = unit_ns,
                                      .width = units > 1 && team_is_gathered()
                                                   ? work_width(width, (double)units * unit_ns)
                                                   : 1 };
    status_free(team_run(&clearing.job)); /* No unit fails. */
}

static void clear_outputs(const struct frame *frame, int width)
{
    const struct demand *demand = frame->plan->demand;

    for (const struct padded_output *output = demand->outputs;
         output < demand->outputs + demand->output_count; output++)
        clear_rows(frame,
                   (struct clearing){ .layout = output->layout,
                                      .data = frame_address(frame, output->storage, 0),
                                      .flags = demand_set(demand, table_of(frame), SET_UNPADDED) },
                   width);
}

void rows_end_step(struct frame *frame, const struct step *step, int width)
{
    const uint8_t *flags = rows_flags(frame, step);

    if (flags && (step->rows->clears_read || step->rows->clears_unneeded))
        clear_rows(frame,
                   (struct clearing){
                       .layout = step->rows->layout,
                       .data = frame_address(frame, step->operands[step->call.input_count].storage, 0),
                       .flags = flags,
                       .only_read = !step->rows->clears_unneeded },
                   width);
    if ((flags || step->op == &op_survey) && !frame->computes_all_rows && table_of(frame)->doubted) {
        frame->computes_all_rows = true;
        /* A plan never overwrites what enters it, so it can start again. */
        if (flags)
            frame->step = 0;
    }
    if (frame->step == frame->plan->step_count)
        clear_outputs(frame, width);
}
