/* The scatters. Each copies its data, unless it may overwrite it, and then applies its updates. */
#include "engine/kernels/copy/copy.h"
#include "engine/kernels/map/convert.h"
#include "engine/ops/indexing/index.h"
#include "engine/ops/movement/copy.h"

enum {
    DATA,
    INDICES,
    UPDATES
};

enum {
    COPY_PHASE,
    UPDATE_PHASE
};

enum {
    BLOCK_ELEMENTS = 1024
};

enum reduction {
    REDUCTION_NONE,
    REDUCTION_ADD,
    REDUCTION_MUL,
    REDUCTION_MAX,
    REDUCTION_MIN,
    REDUCTION_COUNT,
};

struct scatter_params {
    int64_t axis;
    enum reduction reduction;
    bool circular;
};

static status *parse_scatter(const struct node *node, void *params)
{
    static const char *const reductions[] = { "none", "add", "mul", "max", "min", NULL };
    int reduction = 0;

    TRY(node_choice(node, "reduction", reductions, &reduction));
    *(struct scatter_params *)params =
        (struct scatter_params){ node_int(node, "axis", 0), (enum reduction)reduction };
    return NULL;
}

static status *lower_scatter(struct op_call *call, enum op_threading threading, int64_t units,
                             int64_t unit_elements)
{
    TRY(op_lower_as_copy(call, &call->outputs[0], &call->inputs[DATA]));
    op_add_phase(call, threading, units,
                 item_cost_ns((size_t)unit_elements * dtype_size(call->outputs[0].dtype)));
    op_allow_in_place(call, DATA);
    call->implementation = "scatter";
    return NULL;
}

static status *copy_data(const struct op_call *call, const struct op_work *work)
{
    return call->outputs[0].data == call->inputs[DATA].data ? NULL : op_run_as_copy(call, work);
}

/* ---- Updates. Indices may repeat, so they are applied in order. ---- */

struct updater {
    map_kernel *kernel; /* NULL to overwrite. */
    enum dtype dtype;
    enum dtype compute;
    bool adds_floats;
};

static struct updater updater_for(const struct op_call *call)
{
    static const enum map_function functions[][REDUCTION_COUNT] = {
        { [REDUCTION_ADD] = MAP_ADD, MAP_MULTIPLY, MAP_MAX, MAP_MIN },
        { [REDUCTION_ADD] = MAP_OR, MAP_AND, MAP_OR, MAP_AND },
    };
    const struct scatter_params *params = call->params;
    struct updater updater = { NULL, call->outputs[0].dtype, map_compute_type(call->outputs[0].dtype) };

    if (params->reduction != REDUCTION_NONE)
        updater.kernel =
            map_kernel_find(functions[updater.dtype == DTYPE_BOOL][params->reduction], updater.compute);
    updater.adds_floats = params->reduction == REDUCTION_ADD && updater.dtype == DTYPE_F32;
    return updater;
}

static void combine_widened(const struct updater *updater, void *to, const void *from, int64_t count)
{
    uint64_t olds[BLOCK_ELEMENTS];
    uint64_t news[BLOCK_ELEMENTS];

    convert_elements(olds, updater->compute, to, updater->dtype, count);
    convert_elements(news, updater->compute, from, updater->dtype, count);
    updater->kernel(olds, (const void *[MAP_MAX_OPERANDS]){ olds, news }, count, 0, 0);
    convert_elements(to, updater->dtype, olds, updater->compute, count);
}

/* At most BLOCK_ELEMENTS. */
static inline __attribute__((always_inline)) void update(const struct updater *updater, void *to,
                                                         const void *from, int64_t count)
{
    if (!updater->kernel)
        copy_item(to, from, (size_t)count * dtype_size(updater->dtype));
    else if (count == 1 && updater->adds_floats)
        *(float *)to += *(const float *)from;
    else if (updater->compute == updater->dtype)
        updater->kernel(to, (const void *[MAP_MAX_OPERANDS]){ to, from }, count, 0, 0);
    else
        combine_widened(updater, to, from, count);
}

static status *set_output(struct op_call *call, const struct shape *updates)
{
    const struct tensor *inputs = call->inputs;

    TRY(require_type(inputs[INDICES].dtype, TYPES_INDEX, "the indices"));
    TRY(require_same_type(inputs[DATA].dtype, inputs[UPDATES].dtype));
    if (inputs[DATA].dtype == DTYPE_STRING && ((const struct scatter_params *)call->params)->reduction)
        return UNSUPPORTED("strings cannot be scattered with a reduction");
    REQUIRE(shape_equal(&inputs[UPDATES].shape, updates), "the updates have shape %s, expected %s",
            shape_text(&inputs[UPDATES].shape).text, shape_text(updates).text);
    op_set_output(call, 0, inputs[DATA].dtype, &inputs[DATA].shape);
    return NULL;
}

/* ---- ScatterElements ---- */

static status *find_axis(const struct op_call *call, int *out_axis)
{
    return shape_axis(call->inputs[DATA].shape.rank, ((const struct scatter_params *)call->params)->axis,
                      out_axis);
}

static status *infer_elements(struct op_call *call)
{
    int axis = 0;

    TRY(find_axis(call, &axis));
    TRY(require_indices_within(&call->inputs[DATA].shape, &call->inputs[INDICES].shape, axis));
    return set_output(call, &call->inputs[INDICES].shape);
}

static status *lower_elements(struct op_call *call)
{
    return lower_scatter(call, OP_SERIAL, tensor_count(&call->inputs[INDICES]), 1);
}

static status *run_elements(const struct op_call *call, const struct op_work *work)
{
    if (work->phase == COPY_PHASE)
        return copy_data(call, work);

    const struct tensor indices = call->inputs[INDICES];
    const struct tensor updates = call->inputs[UPDATES];
    const struct tensor output = call->outputs[0];
    struct updater updater = updater_for(call);
    int axis = 0;
    TRY(find_axis(call, &axis));
    for (int64_t position = work->begin; position < work->end;) {
        struct index_row row = index_row_at(&output, &indices.shape, axis, position, work->end);

        for (; position < row.end; position++, row.offset += row.step) {
            int64_t index = 0;

            TRY(read_index(&indices, position, row.axis_size, &index));
            update(&updater, tensor_at(&output, row.offset + index * row.axis_stride),
                   tensor_at(&updates, position), 1);
        }
    }
    return NULL;
}

/* ---- ScatterND ---- */

static status *infer_nd(struct op_call *call)
{
    const struct shape *data = &call->inputs[DATA].shape;
    const struct shape *indices = &call->inputs[INDICES].shape;
    int64_t depth = tensor_dim_from_end(&call->inputs[INDICES], 1);
    struct shape updates;

    REQUIRE(indices->rank > 0 && depth <= data->rank, "indices of shape %s do not fit data of shape %s",
            shape_text(indices).text, shape_text(data).text);
    TRY(splice_shape(data, 0, indices, indices->rank - 1, (int)depth, &updates));
    return set_output(call, &updates);
}

static int64_t slice_elements(const struct op_call *call)
{
    const struct shape *data = &call->inputs[DATA].shape;

    return shape_product(data, (int)tensor_dim_from_end(&call->inputs[INDICES], 1), data->rank);
}

static status *lower_nd(struct op_call *call)
{
    int64_t elements = slice_elements(call);
    int64_t tuples = tensor_count(&call->inputs[UPDATES]) / elements;

    return lower_scatter(call, OP_SERIAL, tuples * divide_up(elements, BLOCK_ELEMENTS),
                         MIN(elements, BLOCK_ELEMENTS));
}

static status *run_nd(const struct op_call *call, const struct op_work *work)
{
    if (work->phase == COPY_PHASE)
        return copy_data(call, work);

    const struct tensor indices = call->inputs[INDICES];
    const struct tensor updates = call->inputs[UPDATES];
    const struct tensor output = call->outputs[0];
    struct updater updater = updater_for(call);
    int64_t depth = tensor_dim_from_end(&indices, 1);
    int64_t elements = slice_elements(call);
    int64_t blocks = divide_up(elements, BLOCK_ELEMENTS);
    for (int64_t unit = work->begin; unit < work->end; unit++) {
        int64_t tuple = blocks == 1 ? unit : unit / blocks;
        int64_t first = (unit - tuple * blocks) * BLOCK_ELEMENTS;
        int64_t slice = 0;

        TRY(read_index_tuple(&indices, tuple, depth, output.shape.dims, &slice));
        update(&updater, tensor_at(&output, slice * elements + first),
               tensor_at(&updates, tuple * elements + first), MIN(elements - first, BLOCK_ELEMENTS));
    }
    return NULL;
}

/* ---- TensorScatter, which writes a stretch of each sequence in a cache ---- */

enum {
    STRETCHES = 1,
    STARTS = 2
};

static status *parse_stretches(const struct node *node, void *params)
{
    static const char *const modes[] = { "linear", "circular", NULL };
    int mode = 0;

    TRY(node_choice(node, "mode", modes, &mode));
    *(struct scatter_params *)params =
        (struct scatter_params){ node_int(node, "axis", -2), .circular = mode == 1 };
    return NULL;
}

static status *infer_stretches(struct op_call *call)
{
    const struct tensor *cache = &call->inputs[DATA];
    const struct tensor *stretches = &call->inputs[STRETCHES];
    const struct tensor *starts = op_input(call, STARTS);
    struct shape expected = cache->shape;
    int axis = 0;

    TRY(find_axis(call, &axis));
    REQUIRE(axis > 0, "the sequence axis cannot be the batch axis");
    TRY(require_same_type(cache->dtype, stretches->dtype));
    expected.dims[axis] = MIN(stretches->shape.dims[axis], expected.dims[axis]);
    REQUIRE(shape_equal(&stretches->shape, &expected),
            "an update of shape %s does not fit a cache of shape %s", shape_text(&stretches->shape).text,
            shape_text(&cache->shape).text);
    if (starts) {
        TRY(require_type(starts->dtype, TYPES_INDEX, "the write indices"));
        REQUIRE(tensor_count(starts) == expected.dims[0],
                "there are %" PRId64 " write indices for a batch of %" PRId64, tensor_count(starts),
                expected.dims[0]);
    }
    op_set_output(call, 0, cache->dtype, &cache->shape);
    return NULL;
}

static status *lower_stretches(struct op_call *call)
{
    int axis = 0;

    TRY(find_axis(call, &axis));

    struct axis_split split = split_at_axis(&call->inputs[STRETCHES].shape, axis);
    return lower_scatter(call, OP_PARALLEL, split.outer * split.size, split.inner);
}

static status *run_stretches(const struct op_call *call, const struct op_work *work)
{
    if (work->phase == COPY_PHASE)
        return copy_data(call, work);

    const struct scatter_params *params = call->params;
    const struct tensor *stretches = &call->inputs[STRETCHES];
    const struct tensor *output = &call->outputs[0];
    int axis = 0;
    TRY(find_axis(call, &axis));

    struct axis_split split = split_at_axis(&stretches->shape, axis);
    int64_t room = output->shape.dims[axis];
    for (int64_t unit = work->begin; unit < work->end; unit++) {
        int64_t sequence = unit / split.size;
        int64_t batch = sequence / (split.outer / output->shape.dims[0]);
        int64_t start = op_input(call, STARTS) ? read_integer_once(&call->inputs[STARTS], batch) : 0;

        REQUIRE(start >= 0 && (params->circular || start <= room - split.size),
                "%" PRId64 " positions from %" PRId64 " on do not fit a cache of length %" PRId64, split.size,
                start, room);
        copy_item(
            tensor_at(output, (sequence * room + (start % room + unit % split.size) % room) * split.inner),
            tensor_at(stretches, unit * split.inner), (size_t)split.inner * dtype_size(output->dtype));
    }
    return NULL;
}

#define SCATTERING(least, parse_function, name)                                                    \
    {                                                                                              \
        .min_inputs = (least), .max_inputs = 3, .strided_inputs = OP_INPUT(DATA),                  \
        .string_inputs = OP_ALL_INPUTS, .params_bytes = sizeof(struct scatter_params),             \
        .parse = (parse_function), .infer = infer_##name, .lower = lower_##name, .run = run_##name \
    }

static const struct op op_scatter_elements = SCATTERING(3, parse_scatter, elements);
static const struct op op_scatter_nd = SCATTERING(3, parse_scatter, nd);
static const struct op op_tensor_scatter = SCATTERING(2, parse_stretches, stretches);

OP_ROWS({ "", "Scatter", 9, 29, &op_scatter_elements, "axis" },
        { "", "ScatterElements", 11, 29, &op_scatter_elements, "axis reduction" },
        { "", "ScatterND", 11, 29, &op_scatter_nd, "reduction" },
        { "", "TensorScatter", 24, 29, &op_tensor_scatter, "axis mode" });
