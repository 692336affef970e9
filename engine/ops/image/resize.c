/* Resize and Upsample, in the order that the input has in memory. A line runs along the innermost axis that
 * changes, and its pixels are the runs of elements inside that axis. For a line of results, the input's lines
 * are first blended into one, which is then resampled along its length. */
#include "engine/ops/image/resize.h"

#include "engine/kernels/map/convert.h"
#include "engine/ops/indexing/index.h"
#include "engine/ops/real.h"

#include <math.h>

enum {
    PHASE_FIND_TAPS,
    PHASE_LINES,
};

enum {
    TAP_BATCH = 16
};

struct ordered_axis {
    struct resize_axis resize;
    int64_t stride;    /* In the input. */
    int64_t first_tap; /* In the temporary, where an axis that changes has the taps of all its results. */
};

struct geometry {
    int line_axis;
    struct ordered_axis axes[SHAPE_MAX_RANK];
    int64_t pixel_length;
    enum dtype compute_dtype;
};

/* What one line of results takes from each outer axis. */
struct line {
    const struct op_call *call;
    const struct tap *taps[SHAPE_MAX_RANK];
    struct tap unchanged[SHAPE_MAX_RANK];
    struct tap batch[TAP_BATCH];
    struct blend blend; /* Of the batch. */
    void *widened;
    const void *last_copy; /* Enlarging repeats lines, and a whole one copies faster than its pixels. */
    int64_t last_offset;
};

static status *infer(struct op_call *call)
{
    const struct resize_params *params = call->params;
    struct resize_axis axes[SHAPE_MAX_RANK];
    struct shape shape = call->inputs[0].shape;

    if (params->mode != RESIZE_NEAREST)
        TRY(require_type(call->inputs[0].dtype, TYPES_NUMBER, "an input that is interpolated"));
    TRY(resize_measure(call, axes));
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axes[axis].to_size;
    op_set_output(call, 0, call->inputs[0].dtype, &shape);
    return NULL;
}

static void add_phases(struct op_call *call, struct geometry *geometry)
{
    const struct resize_axis *along = &geometry->axes[geometry->line_axis].resize;
    int64_t from_length = along->from_size * geometry->pixel_length;
    int64_t to_length = along->to_size * geometry->pixel_length;
    int64_t positions = 0;
    int64_t taps = 0;
    double line_taps = 1;

    for (int place = 0; place <= geometry->line_axis; place++) {
        struct ordered_axis *axis = &geometry->axes[place];

        axis->first_tap = taps;
        positions += axis->resize.changes ? axis->resize.to_size : 0;
        taps += axis->resize.changes ? axis->resize.to_size * axis->resize.tap_count : 0;
        line_taps *= place < geometry->line_axis ? (double)axis->resize.tap_count : 1;
    }
    call->temporary_bytes = (size_t)taps * sizeof(struct tap);
    if (((const struct resize_params *)call->params)->mode != RESIZE_NEAREST)
        call->scratch_bytes = (size_t)(2 * from_length + to_length) * dtype_size(geometry->compute_dtype);
    op_add_phase(call, OP_PARALLEL, positions, 10 * COST_SCALAR_NS * (double)taps / (double)positions);
    op_add_phase(call, OP_PARALLEL, tensor_count(&call->outputs[0]) / to_length,
                 line_taps * item_cost_ns((size_t)from_length * 2) +
                     (double)(along->to_size * along->tap_count) *
                         item_cost_ns((size_t)geometry->pixel_length * 2));
}

static status *lower(struct op_call *call)
{
    const struct tensor *x = &call->inputs[0];
    struct resize_axis axes[SHAPE_MAX_RANK];
    int order[SHAPE_MAX_RANK];
    struct geometry *geometry;

    TRY(resize_measure(call, axes));
    TRY(op_require_gapless(call, 0));
    TRY_ALLOC(geometry = op_new_state(call, sizeof *geometry));
    tensor_memory_order(x, order);
    tensor_set_order(&call->outputs[0], order);
    geometry->line_axis = -1;
    geometry->compute_dtype = x->dtype == DTYPE_F32 || dtype_size(x->dtype) <= 2 ? DTYPE_F32 : DTYPE_F64;
    for (int64_t place = x->shape.rank - 1, stride = 1; place >= 0; stride *= x->shape.dims[order[place--]]) {
        geometry->axes[place] = (struct ordered_axis){ axes[order[place]], stride };
        if (geometry->line_axis < 0 && axes[order[place]].changes) {
            geometry->line_axis = (int)place;
            geometry->pixel_length = stride;
        }
    }
    if (geometry->line_axis < 0)
        op_view(call, 0, 0, 0);
    else
        add_phases(call, geometry);
    return NULL;
}

static void find_taps(const struct op_call *call, const struct op_work *work)
{
    const struct geometry *geometry = call->state;
    int64_t first_unit = 0;

    for (const struct ordered_axis *axis = geometry->axes; axis <= &geometry->axes[geometry->line_axis];
         axis++) {
        int64_t count = axis->resize.changes ? axis->resize.to_size : 0;
        struct tap *taps = (struct tap *)work->temporary + axis->first_tap;

        for (int64_t at = MAX(work->begin - first_unit, 0); at < MIN(work->end - first_unit, count); at++)
            resize_find_taps(call->params, &axis->resize, at, axis->stride,
                             taps + at * axis->resize.tap_count);
        first_unit += count;
    }
}

/* False if the whole line lies outside the input. */
static bool find_line(struct line *line, const struct tap *all_taps, int64_t index)
{
    const struct geometry *geometry = line->call->state;

    for (int place = geometry->line_axis - 1; place >= 0; place--) {
        const struct ordered_axis *axis = &geometry->axes[place];
        int64_t position = index % axis->resize.to_size;

        line->unchanged[place] = (struct tap){ position * axis->stride, 1 };
        line->taps[place] = axis->resize.changes
                                ? all_taps + axis->first_tap + position * axis->resize.tap_count
                                : &line->unchanged[place];
        if (line->taps[place]->offset == RESIZE_OUTSIDE)
            return false;
        index /= axis->resize.to_size;
    }
    return true;
}

static void flush_batch(struct line *line)
{
    SIMD_PICK(blend_taps)(&line->blend);
    line->blend.accumulate = true;
    line->blend.tap_count = 0;
}

/* Adds the input's lines at every combination of the taps of the axes from `place` on. */
static void gather_lines(struct line *line, int place, struct tap tap)
{
    const struct geometry *geometry = line->call->state;
    const struct tensor *x = &line->call->inputs[0];

    if (place < geometry->line_axis) {
        for (int64_t index = 0; index < geometry->axes[place].resize.tap_count; index++) {
            struct tap next = line->taps[place][index];

            gather_lines(line, place + 1, (struct tap){ tap.offset + next.offset, tap.weight * next.weight });
        }
        return;
    }
    if (line->widened) {
        convert_elements(line->widened, line->blend.dtype, tensor_at(x, tap.offset), x->dtype,
                         line->blend.length);
        tap.offset = 0;
    }
    line->batch[line->blend.tap_count++] = tap;
    if (line->widened || line->blend.tap_count == TAP_BATCH)
        flush_batch(line);
}

/* Rounds to the nearest value that the integer type has. */
static void store_integers(void *to, enum dtype dtype, const struct tensor *reals, int64_t count)
{
    double span = ldexp(1, 8 * (int)dtype_size(dtype));
    double lowest = dtype_is_signed_integer(dtype) ? -span / 2 : 0;

    for (int64_t index = 0; index < count; index++) {
        double whole = __builtin_rint(real_load(reals, index));

        real_store(reals, index, CLAMP(whole, lowest, lowest + span - 1));
    }
    convert_elements(to, dtype, reals->data, reals->dtype, count);
}

static void interpolate_pixels(struct line *line, const struct tap *taps, void *scratch, void *to,
                               int64_t count)
{
    const struct geometry *geometry = line->call->state;
    const struct resize_axis *along = &geometry->axes[geometry->line_axis].resize;
    const struct tensor *x = &line->call->inputs[0];
    struct tensor reals = { .dtype = geometry->compute_dtype, .data = scratch };
    int64_t length = along->from_size * geometry->pixel_length;
    bool converts = x->dtype != reals.dtype;
    const void *source = scratch;

    line->widened = converts ? tensor_at(&reals, length) : NULL;
    line->blend =
        (struct blend){ reals.dtype, converts ? line->widened : x->data, scratch, length, line->batch, 0, 1 };
    gather_lines(line, 0, (struct tap){ 0, 1 });
    if (line->blend.tap_count == 1 && !line->blend.accumulate)
        source = tensor_at(x, line->batch[0].offset);
    else if (line->blend.tap_count > 0)
        flush_batch(line);
    reals.data = converts ? tensor_at(&reals, 2 * length) : to;
    SIMD_PICK(blend_taps)
    (&(struct blend){ reals.dtype, source, reals.data, geometry->pixel_length, taps, along->tap_count,
                      count });
    if (converts)
        store_integers(to, x->dtype, &reals, count * geometry->pixel_length);
}

static inline void copy_items(char *to, const char *from, const struct tap *taps, int64_t count,
                              size_t element_bytes, size_t pixel_bytes)
{
#pragma GCC unroll 4
    for (int64_t index = 0; index < count; index++, to += pixel_bytes)
        copy_item(to, from + (size_t)taps[index].offset * element_bytes, pixel_bytes);
}

static void copy_pixels(struct line *line, const struct tap *taps, void *to, int64_t count)
{
    const struct geometry *geometry = line->call->state;
    const struct tensor *x = &line->call->inputs[0];
    size_t bytes = dtype_size(x->dtype);
    int64_t offset = 0;

    for (int place = 0; place < geometry->line_axis; place++)
        offset += line->taps[place]->offset;
    if (line->last_copy && offset == line->last_offset)
        memcpy(to, line->last_copy, (size_t)(count * geometry->pixel_length) * bytes);
    else if (bytes == sizeof(float) && geometry->pixel_length == 1)
        copy_items(to, tensor_at(x, offset), taps, count, sizeof(float), sizeof(float));
    else
        copy_items(to, tensor_at(x, offset), taps, count, bytes, bytes * (size_t)geometry->pixel_length);
    line->last_copy = to;
    line->last_offset = offset;
}

static void extrapolate(const struct op_call *call, int64_t first_pixel, int64_t end_pixel)
{
    const struct resize_params *params = call->params;
    const struct tensor *y = &call->outputs[0];
    int64_t length = ((const struct geometry *)call->state)->pixel_length;
    uint64_t bits;

    if (first_pixel == end_pixel)
        return;
    convert_elements(&bits, y->dtype, &params->extrapolation, DTYPE_F32, 1);
    for (int64_t index = first_pixel * length; index < end_pixel * length; index++)
        copy_item(tensor_at(y, index), &bits, dtype_size(y->dtype));
}

static void resize_lines(const struct op_call *call, const struct op_work *work)
{
    const struct geometry *geometry = call->state;
    const struct ordered_axis *axis = &geometry->axes[geometry->line_axis];
    const struct tap *taps = (const struct tap *)work->temporary + axis->first_tap;
    int64_t size = axis->resize.to_size;
    struct line line = { .call = call };
    int64_t first = 0;
    int64_t end = size;

    /* Coordinates are monotonic, so only the ends of a line can lie outside. */
    while (first < end && taps[first * axis->resize.tap_count].offset == RESIZE_OUTSIDE)
        first++;
    while (first < end && taps[(end - 1) * axis->resize.tap_count].offset == RESIZE_OUTSIDE)
        end--;
    taps += first * axis->resize.tap_count;
    for (int64_t index = work->begin; index < work->end; index++) {
        void *to = tensor_at(&call->outputs[0], (index * size + first) * geometry->pixel_length);
        int64_t count = find_line(&line, work->temporary, index) ? end - first : 0;

        if (count > 0 && ((const struct resize_params *)call->params)->mode == RESIZE_NEAREST)
            copy_pixels(&line, taps, to, count);
        else if (count > 0)
            interpolate_pixels(&line, taps, work->scratch, to, count);
        extrapolate(call, index * size, index * size + first);
        extrapolate(call, index * size + first + count, (index + 1) * size);
    }
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    if (work->phase == PHASE_FIND_TAPS)
        find_taps(call, work);
    else
        resize_lines(call, work);
    return NULL;
}

#define RESIZE_OP(fewest_inputs, most_inputs)                          \
    (&(const struct op){ .min_inputs = (fewest_inputs),                \
                         .max_inputs = (most_inputs),                  \
                         .value_inputs = OP_INPUTS_FROM(1),            \
                         .strided_inputs = OP_INPUT(0),                \
                         .params_bytes = sizeof(struct resize_params), \
                         .parse = resize_parse,                        \
                         .infer = infer,                               \
                         .lower = lower,                               \
                         .run = run })

OP_ROWS({ "", "Upsample", 1, 8, RESIZE_OP(1, 1), "height_scale<7 mode scales width_scale<7" },
        { "", "Upsample", 9, 29, RESIZE_OP(2, 2), "mode" }, { "", "Resize", 10, 10, RESIZE_OP(2, 2), "mode" },
        { "", "Resize", 11, 29, RESIZE_OP(1, 4),
          "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
          "keep_aspect_ratio_policy mode nearest_mode" });
