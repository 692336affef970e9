/* What scales attention's scores, and what is added to them. The first inputs of these operators are the
 * queries and the keys, [batch, heads, length, size], of which only the shapes and the type are used. */
#include "engine/ops/real.h"

#include <inttypes.h>
#include <math.h>

enum {
    INPUT_QUERIES,
    INPUT_KEYS,
    INPUT_MASK,
    INPUT_LENGTHS = INPUT_MASK,
    INPUT_PAST,
    INPUT_POSITIONS = INPUT_MASK,
    INPUT_LAST_POSITIONS,
};

/* Beyond any tensor's size, and safe to add to. */
#define FAR (INT64_MAX / 4)

struct params {
    float scale;
    float hidden; /* The bias of a key that a mask excludes. */
    /* How many keys before and after its own a query sees. */
    int64_t left;
    int64_t right;
    bool last_sees_all;
    int64_t window;
};

static int64_t parse_reach(const struct node *node, const char *name)
{
    int64_t reach = node_int(node, name, -1);

    return reach < 0 ? FAR : MIN(reach, FAR);
}

static status *parse(const struct node *node, void *storage)
{
    struct params *params = storage;

    params->scale = node_float(node, "scale", 0);
    params->hidden = node_float(node, "hidden", -INFINITY);
    params->left = parse_reach(node, "left");
    params->right = parse_reach(node, "right");
    params->window = parse_reach(node, "window");
    params->last_sees_all = node_int(node, "last_sees_all", 0) != 0;
    return NULL;
}

static int64_t length_of(const struct op_call *call, size_t input)
{
    return op_input(call, input) ? tensor_dim_from_end(&call->inputs[input], 2) : 0;
}

static status *set_output(struct op_call *call, struct shape shape)
{
    op_set_output(call, 0, call->inputs[INPUT_QUERIES].dtype, &shape);
    return expect_real(&call->inputs[INPUT_QUERIES], "the query");
}

static status *lower_rows(struct op_call *call)
{
    int64_t keys = length_of(call, INPUT_KEYS);

    op_add_phase(call, OP_PARALLEL, tensor_count(&call->outputs[0]) / keys,
                 10 + 8 * COST_BYTE_NS * (double)keys);
    return NULL;
}

static void fill(const struct tensor *bias, int64_t begin, int64_t end, float number)
{
    if (bias->dtype == DTYPE_F64) {
        for (int64_t index = begin; index < end; index++)
            ((double *)bias->data)[index] = number;
        return;
    }

    float *elements = bias->data;
#pragma omp simd
    for (int64_t index = begin; index < end; index++)
        elements[index] = number;
}

/* Shows the keys from `first` to `end` of a row, and hides the others. */
static void show_span(const struct op_call *call, int64_t row, int64_t first, int64_t end)
{
    const struct params *params = call->params;
    const struct tensor *bias = &call->outputs[0];
    int64_t keys = length_of(call, INPUT_KEYS);

    end = CLAMP(end, 0, keys);
    first = CLAMP(first, 0, end);
    fill(bias, row * keys, row * keys + first, params->hidden);
    fill(bias, row * keys + first, row * keys + end, 0);
    fill(bias, row * keys + end, (row + 1) * keys, params->hidden);
}

static status *infer_scale(struct op_call *call)
{
    return set_output(call, (struct shape){ 0 });
}

static status *run_scale(const struct op_call *call, const struct op_work *work)
{
    float scale = ((const struct params *)call->params)->scale;
    int64_t head_size = tensor_dim_from_end(&call->inputs[INPUT_QUERIES], 1);

    real_store(&call->outputs[0], 0, scale != 0 ? scale : 1 / sqrt((double)MAX(head_size, 1)));
    return NULL;
}

/* Reads it once, as a client may be writing to it. */
static int64_t read_length(const struct op_call *call, size_t input, int64_t sequence)
{
    int64_t length = tensor_int(&call->inputs[input], sequence);

    return CLAMP(length, -1, FAR);
}

/* BandBias(queries, keys, lengths, past): each query sees the keys around its own position. The first query
 * stands right after the past; without one, the last stands at the end of its sequence's length. */
static status *infer_band(struct op_call *call)
{
    const struct tensor *lengths = op_input(call, INPUT_LENGTHS);
    int64_t batch = tensor_dim_from_end(&call->inputs[INPUT_QUERIES], 4);
    int64_t queries = length_of(call, INPUT_QUERIES);
    int64_t keys = length_of(call, INPUT_KEYS);

    TRY(expect_index_dtype(lengths, "nonpad_kv_seqlen"));
    TRY(expect_count(lengths, "nonpad_kv_seqlen", batch));
    return set_output(call, lengths ? SHAPE(batch, 1, queries, keys) : SHAPE(queries, keys));
}

static status *run_band(const struct op_call *call, const struct op_work *work)
{
    const struct params *params = call->params;
    int64_t queries = length_of(call, INPUT_QUERIES);
    bool has_lengths = op_input(call, INPUT_LENGTHS);

    for (int64_t row = work->begin; row < work->end; row++) {
        int64_t length = has_lengths ? read_length(call, INPUT_LENGTHS, row / queries) : FAR;
        int64_t offset =
            has_lengths && !op_input(call, INPUT_PAST) ? length - queries : length_of(call, INPUT_PAST);
        int64_t position = offset + row % queries;
        int64_t right = params->last_sees_all && row % queries == queries - 1 ? FAR : params->right;

        show_span(call, row, position - params->left, MIN(position + right + 1, length));
    }
    return NULL;
}

/* WindowBias(queries, keys, positions, last positions): each query sees the `window` keys that end with its
 * own. None sees the keys that pad a prompt. */
static status *infer_window(struct op_call *call)
{
    const struct shape *positions = &call->inputs[INPUT_POSITIONS].shape;

    return set_output(call, SHAPE(positions->dims[0], 1, positions->dims[1], length_of(call, INPUT_KEYS)));
}

static status *run_window(const struct op_call *call, const struct op_work *work)
{
    int64_t window = ((const struct params *)call->params)->window;
    int64_t queries = call->outputs[0].shape.dims[2];

    for (int64_t row = work->begin; row < work->end; row++) {
        int64_t position = tensor_int(&call->inputs[INPUT_POSITIONS], row);
        int64_t last = read_length(call, INPUT_LAST_POSITIONS, row / queries);

        show_span(call, row, position + 1 - window, MIN(position, last) + 1);
    }
    return NULL;
}

/* The same bias on every key leaves the weights as they are, so such a mask hides nothing. */
static bool is_one_flag_for_all(const struct tensor *mask)
{
    return mask->shape.rank == 2 && mask->shape.dims[1] == 1;
}

static status *infer_padding(struct op_call *call)
{
    const struct tensor *mask = &call->inputs[INPUT_MASK];
    int64_t batch = tensor_dim_from_end(&call->inputs[INPUT_QUERIES], 4);
    int64_t keys = length_of(call, INPUT_KEYS);

    TRY(expect_index_dtype(mask, "the mask"));
    TRY(expect_rank(mask, "the mask", 1, 3));
    if (mask->shape.rank == 1) {
        if (tensor_count(mask) != 2 * batch && tensor_count(mask) != 3 * batch + 2)
            TRY(expect_count(mask, "the list of key lengths", batch));
        return set_output(call, SHAPE(batch, 1, 1, keys));
    }
    if (is_one_flag_for_all(mask))
        return set_output(call, SHAPE(1, 1, 1, keys));
    REQUIRE(tensor_dim_from_end(mask, 1) == keys, "the mask has shape %s, but there are %" PRId64 " keys",
            shape_text(&mask->shape).text, keys);
    return set_output(call,
                      SHAPE(mask->shape.dims[0], 1, mask->shape.rank == 3 ? mask->shape.dims[1] : 1, keys));
}

static status *run_padding(const struct op_call *call, const struct op_work *work)
{
    const struct tensor *mask = &call->inputs[INPUT_MASK];
    const struct tensor *bias = &call->outputs[0];
    float hidden = ((const struct params *)call->params)->hidden;
    int64_t batch = bias->shape.dims[0];
    int64_t keys = length_of(call, INPUT_KEYS);

    if (is_one_flag_for_all(mask)) {
        fill(bias, 0, keys, 0);
        return NULL;
    }
    if (mask->shape.rank == 1) {
        for (int64_t row = work->begin; row < work->end; row++) {
            int64_t first = tensor_count(mask) == 2 * batch ? tensor_int(mask, batch + row) : 0;

            show_span(call, row, first, tensor_int(mask, row));
        }
        return NULL;
    }
    for (int64_t index = work->begin * keys; index < work->end * keys; index++) {
        int64_t flag = mask->dtype == DTYPE_I32 ? ((const int32_t *)mask->data)[index]
                                                : ((const int64_t *)mask->data)[index];

        real_store(bias, index, flag > 0 ? 0 : hidden);
    }
    return NULL;
}

/* A boolean mask becomes a bias, any other is cast, and a mask with too few keys hides the rest. */
static status *infer_mask(struct op_call *call)
{
    const struct tensor *mask = &call->inputs[INPUT_MASK];
    int64_t keys = length_of(call, INPUT_KEYS);
    struct shape shape = mask->shape;

    if (mask->dtype != DTYPE_BOOL && !dtype_is_integer(mask->dtype))
        TRY(expect_real(mask, "the mask"));
    TRY(expect_rank(mask, "the mask", 1, 4));
    REQUIRE(tensor_dim_from_end(mask, 1) <= keys, "the mask has shape %s, but there are %" PRId64 " keys",
            shape_text(&mask->shape).text, keys);
    shape.dims[shape.rank - 1] = keys;
    return set_output(call, shape);
}

static status *lower_mask(struct op_call *call)
{
    const struct tensor *mask = &call->inputs[INPUT_MASK];
    struct tensor *bias = &call->outputs[0];

    if (mask->dtype != bias->dtype || !shape_equal(&mask->shape, &bias->shape))
        return lower_rows(call);
    tensor_broadcast_strides(mask, &bias->shape, bias->strides);
    op_view(call, 0, INPUT_MASK, 0);
    return NULL;
}

static void convert_mask_row(const struct op_call *call, int64_t from, int64_t to, int64_t count)
{
    const struct tensor *mask = &call->inputs[INPUT_MASK];
    const struct tensor *bias = &call->outputs[0];
    const uint8_t *flags = tensor_at(mask, from);
    float hidden = ((const struct params *)call->params)->hidden;
    int64_t stride = mask->strides[mask->shape.rank - 1];

    if (mask->dtype == DTYPE_BOOL && bias->dtype == DTYPE_F32 && stride == 1) {
        float *row = tensor_at(bias, to);

#pragma omp simd
        for (int64_t key = 0; key < count; key++)
            row[key] = flags[key] ? 0 : hidden;
        return;
    }
    for (int64_t key = 0; key < count; key++) {
        if (mask->dtype == DTYPE_BOOL)
            real_store(bias, to + key, flags[key * stride] ? 0 : hidden);
        else if (dtype_is_integer(mask->dtype))
            real_store(bias, to + key,
                       tensor_real(&(struct tensor){ .dtype = mask->dtype,
                                                     .data = tensor_at(mask, from + key * stride) },
                                   0));
        else
            real_store(bias, to + key, real_load(mask, from + key * stride));
    }
}

static status *run_mask(const struct op_call *call, const struct op_work *work)
{
    const struct tensor *mask = &call->inputs[INPUT_MASK];
    int64_t keys = length_of(call, INPUT_KEYS);
    int64_t given = tensor_dim_from_end(mask, 1);

    for (int64_t row = work->begin; row < work->end; row++) {
        int64_t from = strided_offset(mask->shape.dims, mask->strides, mask->shape.rank - 1, row);

        convert_mask_row(call, from, row * keys, given);
        fill(&call->outputs[0], row * keys + given, (row + 1) * keys, -INFINITY);
    }
    return NULL;
}

#define QUERIES_AND_KEYS (OP_INPUT(INPUT_QUERIES) | OP_INPUT(INPUT_KEYS))
#define BIAS_OP(fewest, most, shapes, strided, ...)             \
    (&(const struct op){ .min_inputs = (fewest),                \
                         .max_inputs = (most),                  \
                         .shape_inputs = (shapes),              \
                         .strided_inputs = (strided),           \
                         .bf16_inputs = (shapes),               \
                         .params_bytes = sizeof(struct params), \
                         .parse = parse,                        \
                         __VA_ARGS__ })

OP_ROWS({ DOMAIN_INTERNAL, "AttentionScale", 1, OPSET_MAX,
          BIAS_OP(1, 1, OP_ALL_INPUTS, OP_ALL_INPUTS, .infer = infer_scale, .run = run_scale) },
        { DOMAIN_INTERNAL, "BandBias", 1, OPSET_MAX,
          BIAS_OP(2, 4, ~OP_INPUT(INPUT_LENGTHS), ~OP_INPUT(INPUT_LENGTHS), .infer = infer_band,
                  .lower = lower_rows, .run = run_band) },
        { DOMAIN_INTERNAL, "WindowBias", 1, OPSET_MAX,
          BIAS_OP(4, 4, QUERIES_AND_KEYS, QUERIES_AND_KEYS, .infer = infer_window, .lower = lower_rows,
                  .run = run_window) },
        { DOMAIN_INTERNAL, "PaddingBias", 1, OPSET_MAX,
          BIAS_OP(3, 3, QUERIES_AND_KEYS, QUERIES_AND_KEYS, .infer = infer_padding, .lower = lower_rows,
                  .run = run_padding) },
        { DOMAIN_INTERNAL, "MaskBias", 1, OPSET_MAX,
          BIAS_OP(3, 3, QUERIES_AND_KEYS, OP_ALL_INPUTS, .infer = infer_mask, .lower = lower_mask,
                  .run = run_mask) });
