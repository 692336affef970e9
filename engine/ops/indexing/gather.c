#include "engine/ops/indexing/slice_pieces.h"

static status *find_axis(const struct op_call *call, int *out_axis)
{
    TRY(require_type(call->inputs[1].dtype, TYPES_INDEX, "the indices"));
    return shape_axis(call->inputs[0].shape.rank, *(const int64_t *)call->params, out_axis);
}

/* Items whose indices follow each other. Distances are in bytes. */
struct fetch {
    char *to;
    const char *from; /* The first item, were its index zero. */
    int64_t step;     /* To the next item's. */
    int64_t axis_stride;
    int64_t axis_size;
    int64_t first_index;
    int64_t count;
};

static inline __attribute__((always_inline)) status *fetch_typed(struct fetch fetch, void *indices,
                                                                 enum dtype dtype, size_t bytes)
{
    const struct tensor typed = { .dtype = dtype, .data = indices };

    for (int64_t at = 0; at < fetch.count; at++, fetch.to += bytes, fetch.from += fetch.step) {
        int64_t index = 0;

        TRY(read_index(&typed, fetch.first_index + at, fetch.axis_size, &index));
        copy_item(fetch.to, fetch.from + index * fetch.axis_stride, bytes);
    }
    return NULL;
}

/* The usual case gets a loop without choices in it. */
static status *fetch_items(const struct fetch *fetch, const struct tensor *indices, size_t bytes)
{
    if (indices->dtype == DTYPE_I64 && bytes == sizeof(float))
        return fetch_typed(*fetch, indices->data, DTYPE_I64, sizeof(float));
    return fetch_typed(*fetch, indices->data, indices->dtype, bytes);
}

static status *infer_gather(struct op_call *call)
{
    const struct shape *indices = &call->inputs[1].shape;
    struct shape shape;
    int axis = 0;

    TRY(find_axis(call, &axis));
    TRY(splice_shape(&call->inputs[0].shape, axis, indices, indices->rank, axis + 1, &shape));
    op_set_output(call, 0, call->inputs[0].dtype, &shape);
    return NULL;
}

static status *view_one_slice(struct op_call *call, int axis)
{
    const struct tensor *data = &call->inputs[0];
    struct tensor *output = &call->outputs[0];
    int shift = call->inputs[1].shape.rank - 1;
    int64_t index = 0;

    TRY(read_index(&call->inputs[1], 0, data->shape.dims[axis], &index));
    for (int kept = 0; kept < data->shape.rank; kept++) {
        if (kept != axis)
            output->strides[kept < axis ? kept : kept + shift] = data->strides[kept];
    }
    op_view(call, 0, 0, index * data->strides[axis]);
    return NULL;
}

static status *lower_gather(struct op_call *call)
{
    const struct tensor *data = &call->inputs[0];
    int64_t index_count = tensor_count(&call->inputs[1]);
    int axis = 0;

    TRY(find_axis(call, &axis));
    if (call->inputs[1].data && index_count == 1)
        return view_one_slice(call, axis);
    TRY(op_require_dense(call, 0));
    call->outputs[0].is_bf16 = data->is_bf16;

    struct axis_split split = split_at_axis(&data->shape, axis);
    add_slices_phase(call, split.outer * index_count, (size_t)split.inner * tensor_element_bytes(data));
    call->implementation = "gather";
    return NULL;
}

static status *fetch_pieces(const struct op_call *call, const struct op_work *work, int64_t axis_size,
                            size_t bytes)
{
    int64_t count = tensor_count(&call->inputs[1]);

    for (int64_t unit = work->begin; unit < work->end; unit++) {
        int64_t slice = slice_of_unit(unit, bytes);
        int64_t index = 0;

        TRY(read_index(&call->inputs[1], slice % count, axis_size, &index));
        copy_slice_piece(call, unit, slice / count * axis_size + index, bytes);
    }
    return NULL;
}

static status *run_gather(const struct op_call *call, const struct op_work *work)
{
    int axis = 0;

    TRY(find_axis(call, &axis));

    struct axis_split split = split_at_axis(&call->inputs[0].shape, axis);
    size_t bytes = (size_t)split.inner * tensor_element_bytes(&call->inputs[0]);
    if (bytes > SLICE_PIECE_BYTES)
        return fetch_pieces(call, work, split.size, bytes);

    int64_t count = tensor_count(&call->inputs[1]);
    for (int64_t unit = work->begin; unit < work->end;) {
        struct fetch fetch = {
            .to = tensor_at(&call->outputs[0], unit * split.inner),
            .from = tensor_at(&call->inputs[0], unit / count * split.size * split.inner),
            .axis_stride = (int64_t)bytes,
            .axis_size = split.size,
            .first_index = unit % count,
            .count = MIN(count - unit % count, work->end - unit),
        };

        TRY(fetch_items(&fetch, &call->inputs[1], bytes));
        unit += fetch.count;
    }
    return NULL;
}

static status *parse_gather_nd(const struct node *node, void *params)
{
    *(int64_t *)params = node_int(node, "batch_dims", 0);
    return NULL;
}

static status *infer_gather_nd(struct op_call *call)
{
    const struct shape *data = &call->inputs[0].shape;
    const struct shape *indices = &call->inputs[1].shape;
    int64_t batch_rank = *(const int64_t *)call->params;
    int64_t depth = tensor_dim_from_end(&call->inputs[1], 1);
    struct shape shape;

    TRY(require_type(call->inputs[1].dtype, TYPES_INDEX, "the indices"));
    REQUIRE(batch_rank >= 0 && batch_rank < indices->rank && batch_rank + depth <= data->rank,
            "indices of shape %s with %" PRId64 " batch axes do not fit data of shape %s",
            shape_text(indices).text, batch_rank, shape_text(data).text);
    for (int axis = 0; axis < batch_rank; axis++)
        REQUIRE(data->dims[axis] == indices->dims[axis], "shapes %s and %s differ in batch axis %d",
                shape_text(data).text, shape_text(indices).text, axis);
    TRY(splice_shape(data, 0, indices, indices->rank - 1, (int)(batch_rank + depth), &shape));
    op_set_output(call, 0, call->inputs[0].dtype, &shape);
    return NULL;
}

static size_t slice_bytes(const struct op_call *call)
{
    const struct tensor *data = &call->inputs[0];
    int64_t first = *(const int64_t *)call->params + tensor_dim_from_end(&call->inputs[1], 1);

    return (size_t)shape_product(&data->shape, (int)first, data->shape.rank) * tensor_element_bytes(data);
}

static status *lower_gather_nd(struct op_call *call)
{
    const struct shape *indices = &call->inputs[1].shape;

    call->outputs[0].is_bf16 = call->inputs[0].is_bf16;
    add_slices_phase(call, shape_product(indices, 0, indices->rank - 1), slice_bytes(call));
    call->implementation = "gather";
    return NULL;
}

static status *run_gather_nd(const struct op_call *call, const struct op_work *work)
{
    const struct tensor *data = &call->inputs[0];
    const struct tensor *indices = &call->inputs[1];
    int batch_rank = (int)*(const int64_t *)call->params;
    int64_t depth = tensor_dim_from_end(indices, 1);
    int64_t tuples_per_batch = shape_product(&indices->shape, batch_rank, indices->shape.rank - 1);
    size_t bytes = slice_bytes(call);

    for (int64_t unit = work->begin; unit < work->end; unit++) {
        int64_t tuple = slice_of_unit(unit, bytes);
        int64_t slice = batch_rank ? tuple / tuples_per_batch : 0;

        TRY(read_index_tuple(indices, tuple, depth, data->shape.dims + batch_rank, &slice));
        copy_slice_piece(call, unit, slice, bytes);
    }
    return NULL;
}

static status *infer_gather_elements(struct op_call *call)
{
    int axis = 0;

    TRY(find_axis(call, &axis));
    TRY(require_indices_within(&call->inputs[0].shape, &call->inputs[1].shape, axis));
    op_set_output(call, 0, call->inputs[0].dtype, &call->inputs[1].shape);
    return NULL;
}

static status *lower_gather_elements(struct op_call *call)
{
    call->outputs[0].is_bf16 = call->inputs[0].is_bf16;
    op_add_phase(call, OP_PARALLEL, tensor_count(&call->outputs[0]), COST_SCALAR_NS);
    call->implementation = "gather";
    return NULL;
}

static status *run_gather_elements(const struct op_call *call, const struct op_work *work)
{
    const struct tensor *data = &call->inputs[0];
    int64_t bytes = (int64_t)tensor_element_bytes(data);
    int axis = 0;

    TRY(find_axis(call, &axis));
    for (int64_t position = work->begin; position < work->end;) {
        struct index_row row = index_row_at(data, &call->inputs[1].shape, axis, position, work->end);
        struct fetch fetch = { tensor_at(&call->outputs[0], position),
                               tensor_at(data, row.offset),
                               row.step * bytes,
                               row.axis_stride * bytes,
                               row.axis_size,
                               position,
                               row.end - position };

        TRY(fetch_items(&fetch, &call->inputs[1], (size_t)bytes));
        position = row.end;
    }
    return NULL;
}

#define GATHERING                                                                              \
    .min_inputs = 2, .max_inputs = 2, .bf16_inputs = OP_INPUT(0), .small_inputs = OP_INPUT(0), \
    .string_inputs = OP_INPUT(0), .params_bytes = sizeof(int64_t)

static const struct op op_gather = {
    GATHERING,
    .strided_inputs = OP_INPUT(0),
    .parse = parse_axis,
    .infer = infer_gather,
    .lower = lower_gather,
    .run = run_gather,
};

static const struct op op_gather_nd = {
    GATHERING,
    .parse = parse_gather_nd,
    .infer = infer_gather_nd,
    .lower = lower_gather_nd,
    .run = run_gather_nd,
};

static const struct op op_gather_elements = {
    GATHERING,
    .strided_inputs = OP_INPUT(0),
    .parse = parse_axis,
    .infer = infer_gather_elements,
    .lower = lower_gather_elements,
    .run = run_gather_elements,
};

OP_ROWS({ "", "Gather", 1, 29, &op_gather, "axis" }, { "", "GatherND", 11, 29, &op_gather_nd, "batch_dims" },
        { "", "GatherElements", 11, 29, &op_gather_elements, "axis" });
