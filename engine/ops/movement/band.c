/* Trilu and EyeLike, whose matrices are zero outside a band of diagonals. */
#include "engine/kernels/map/convert.h"
#include "engine/ops/arguments.h"

#include <string.h>

enum {
    BLOCK_ELEMENTS = 4096
};

static const double ROW_NS = 10;

struct band_params {
    bool upper;
    int64_t diagonal;
    enum dtype dtype;
};

/* The diagonals from `first` up to `end` come from the same place in `from`, or if that is NULL, the only
 * one holds `element`. */
struct band {
    int64_t first;
    int64_t end;
    const char *from;
    uint64_t element;
};

/* So that a row's number can be added. */
static int64_t clamp_diagonal(int64_t diagonal)
{
    return CLAMP(diagonal, -SHAPE_MAX_ELEMENTS, SHAPE_MAX_ELEMENTS);
}

static status *lower_band(struct op_call *call)
{
    struct tensor *output = &call->outputs[0];
    double elements = (double)MIN(tensor_count(output), BLOCK_ELEMENTS);
    double element_ns = ROW_NS / (double)tensor_dim_from_end(output, 1) +
                        2 * COST_BYTE_NS * (double)dtype_size(output->dtype);

    op_add_phase(call, OP_PARALLEL, divide_up(tensor_count(output), BLOCK_ELEMENTS), elements * element_ns);
    call->implementation = "band";
    return NULL;
}

static void write_band(const struct tensor *output, const struct op_work *work, const struct band *band)
{
    int64_t bytes = (int64_t)dtype_size(output->dtype);
    int64_t rows = tensor_dim_from_end(output, 2);
    int64_t columns = tensor_dim_from_end(output, 1);
    int64_t first = work->begin * BLOCK_ELEMENTS;
    int64_t last = MIN(work->end * BLOCK_ELEMENTS, tensor_count(output));
    char *to = output->data;

    for (int64_t row = first / columns; row * columns < last; row++) {
        int64_t begin = MAX(first, row * columns);
        int64_t end = MIN(last, (row + 1) * columns);
        int64_t diagonal = row * columns + row % rows;
        int64_t band_begin = CLAMP(diagonal + band->first, begin, end);
        int64_t band_end = CLAMP(diagonal + band->end, band_begin, end);

        memset(to + begin * bytes, 0, (size_t)((band_begin - begin) * bytes));
        memcpy(to + band_begin * bytes,
               band->from ? band->from + band_begin * bytes : (const char *)&band->element,
               (size_t)((band_end - band_begin) * bytes));
        memset(to + band_end * bytes, 0, (size_t)((end - band_end) * bytes));
    }
}

static status *parse_trilu(const struct node *node, void *params)
{
    ((struct band_params *)params)->upper = node_int(node, "upper", 1) != 0;
    return NULL;
}

static status *infer_trilu(struct op_call *call)
{
    const struct tensor *input = &call->inputs[0];
    const struct tensor *diagonal = op_input(call, 1);

    REQUIRE(input->shape.rank >= 2, "the input has shape %s, expected at least 2 axes",
            shape_text(&input->shape).text);
    if (diagonal)
        REQUIRE(tensor_count(diagonal) == 1, "k must have one element, but has shape %s",
                shape_text(&diagonal->shape).text);
    op_set_output(call, 0, input->dtype, &input->shape);
    return NULL;
}

static status *run_trilu(const struct op_call *call, const struct op_work *work)
{
    const struct band_params *params = call->params;
    int64_t diagonal = op_input(call, 1) ? clamp_diagonal(tensor_int(&call->inputs[1], 0)) : 0;
    struct band band = { params->upper ? diagonal : -SHAPE_MAX_ELEMENTS,
                         params->upper ? SHAPE_MAX_ELEMENTS : diagonal + 1, call->inputs[0].data };

    write_band(&call->outputs[0], work, &band);
    return NULL;
}

static status *parse_eye_like(const struct node *node, void *params)
{
    struct band_params *eye = params;

    eye->diagonal = clamp_diagonal(node_int(node, "k", 0));
    return node_dtype(node, "dtype", &eye->dtype);
}

static status *infer_eye_like(struct op_call *call)
{
    const struct band_params *params = call->params;
    const struct tensor *input = &call->inputs[0];

    REQUIRE(input->shape.rank == 2, "the input has shape %s, expected 2 axes",
            shape_text(&input->shape).text);
    op_set_output(call, 0, params->dtype ? params->dtype : input->dtype, &input->shape);
    return NULL;
}

static status *run_eye_like(const struct op_call *call, const struct op_work *work)
{
    const struct band_params *params = call->params;
    struct band band = { params->diagonal, params->diagonal + 1 };

    convert_elements(&band.element, call->outputs[0].dtype, &(int32_t){ 1 }, DTYPE_I32, 1);
    write_band(&call->outputs[0], work, &band);
    return NULL;
}

static const struct op op_trilu = {
    .min_inputs = 1,
    .max_inputs = 2,
    .string_inputs = OP_INPUT(0),
    .params_bytes = sizeof(struct band_params),
    .parse = parse_trilu,
    .infer = infer_trilu,
    .lower = lower_band,
    .run = run_trilu,
};

static const struct op op_eye_like = {
    .min_inputs = 1,
    .max_inputs = 1,
    .shape_inputs = OP_INPUT(0),
    .params_bytes = sizeof(struct band_params),
    .parse = parse_eye_like,
    .infer = infer_eye_like,
    .lower = lower_band,
    .run = run_eye_like,
};

OP_ROWS({ "", "Trilu", 14, 29, &op_trilu, "upper" }, { "", "EyeLike", 9, 29, &op_eye_like, "dtype k" });
