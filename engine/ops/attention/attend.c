#include "engine/ops/attention/attend.h"

#include "engine/ops/attention/spans.h"
#include "engine/ops/norm/softmax.h"
#include "engine/ops/product/product_shape.h"

#include <string.h>

enum {
    /* With fewer queries than this, each is done alone. */
    FEWEST_QUERIES = 3,
    /* With fewer, narrowing the keys and values takes as many instructions as it saves. */
    FEWEST_BF16_QUERIES = 32,
};

struct attend_params {
    struct ints edits;
    bool zeroes_nan;
    bool zeroes_masked_rows;
};

struct attend {
    struct shape heads;
    int64_t query_count;
    int64_t blocks;
    struct attention_head sizes;
    struct matrix_stack operands[3];
    struct matrix_stack edits[ATTENTION_MAX_EDITS];
    struct shape edit_heads[ATTENTION_MAX_EDITS]; /* The same heads, in the same order, on other axes. */
    struct matrix_stack out;
};

static status *parse_attend(const struct node *node, void *params)
{
    *(struct attend_params *)params =
        (struct attend_params){ node_ints(node, "edits"), node_int(node, "zeroes_nan", 0) != 0,
                                node_int(node, "zeroes_masked_rows", 0) != 0 };
    return NULL;
}

static bool broadcasts_to(const struct shape *shape, const struct shape *to)
{
    for (int from_end = 1; from_end <= shape->rank; from_end++) {
        int64_t size = shape->dims[shape->rank - from_end];

        if (from_end > to->rank || (size != 1 && size != to->dims[to->rank - from_end]))
            return false;
    }
    return true;
}

static bool is_number(const struct tensor *tensor, int rank)
{
    return !tensor || (tensor->dtype == DTYPE_F32 && tensor_count(tensor) == 1 && tensor->shape.rank <= rank);
}

/* The queries' shape with another last dimension. */
static struct shape per_query(const struct op_call *call, enum attend_input columns_of)
{
    struct shape shape = call->inputs[ATTEND_QUERIES].shape;

    shape.dims[shape.rank - 1] = tensor_dim_from_end(&call->inputs[columns_of], 1);
    return shape;
}

/* False if the Reshape with that input does more than regroup the heads. */
static bool reshape_scores(const struct op_call *call, size_t input, struct shape *out_shape)
{
    struct shape scores = per_query(call, ATTEND_KEYS);
    struct int_list list;

    *out_shape = scores;
    if (!op_input(call, input))
        return true;
    if (!call->inputs[input].data ||
        !status_consume(op_int_list(call, input, (struct ints){ 0 }, "", &list)) ||
        !status_consume(int_list_shape(&list, out_shape)) ||
        !status_consume(shape_resolve(out_shape, shape_count(&scores))))
        return false;
    return out_shape->rank >= 2 && out_shape->dims[out_shape->rank - 1] == scores.dims[scores.rank - 1] &&
           out_shape->dims[out_shape->rank - 2] == scores.dims[scores.rank - 2];
}

static bool accepts_operands(const struct op_call *call)
{
    const struct tensor *queries = &call->inputs[ATTEND_QUERIES];
    const struct tensor *keys = &call->inputs[ATTEND_KEYS];
    struct shape heads = queries->shape;

    heads.rank -= 2;
    for (size_t input = ATTEND_QUERIES; input <= ATTEND_VALUES; input++) {
        struct shape own_heads = call->inputs[input].shape;

        own_heads.rank -= 2;
        if (call->inputs[input].dtype != DTYPE_F32 || own_heads.rank < 0 ||
            tensor_count(&call->inputs[input]) == 0 || !broadcasts_to(&own_heads, &heads))
            return false;
    }
    return tensor_dim_from_end(queries, 1) == tensor_dim_from_end(keys, 2) &&
           tensor_dim_from_end(keys, 1) == tensor_dim_from_end(&call->inputs[ATTEND_VALUES], 2) &&
           is_number(op_input(call, ATTEND_QUERY_SCALE), queries->shape.rank) &&
           is_number(op_input(call, ATTEND_KEY_SCALE), queries->shape.rank);
}

static bool accepts_attend(const struct op_call *call)
{
    const struct attend_params *params = call->params;

    if (!accepts_operands(call))
        return false;

    struct shape scores = per_query(call, ATTEND_KEYS);
    struct shape reshaped;
    if (!reshape_scores(call, ATTEND_SOFTMAX_SHAPE, &reshaped) || !shape_equal(&reshaped, &scores))
        return false;
    for (size_t edit = 0; edit < params->edits.count; edit++) {
        const struct tensor *operand = &call->inputs[ATTEND_EDITS + 2 * edit];
        const struct tensor *fill = op_input(call, ATTEND_EDITS + 2 * edit + 1);

        if (!reshape_scores(call, ATTEND_EDIT_SHAPES + edit, &reshaped) ||
            operand->dtype != (fill ? DTYPE_BOOL : DTYPE_F32) || !broadcasts_to(&operand->shape, &reshaped) ||
            !is_number(fill, reshaped.rank))
            return false;
    }
    for (size_t index = 0; index < call->node->part_count; index++) {
        const struct node *part = call->node->parts[index];

        if (node_is(part, "Softmax") && !softmax_is_along_last_axis(part, scores.rank))
            return false;
    }
    return true;
}

static status *infer_attend(struct op_call *call)
{
    struct shape shape = per_query(call, ATTEND_VALUES);

    op_set_output(call, 0, DTYPE_F32, &shape);
    return NULL;
}

/* Heads stay where the queries have them, so the transposition that follows is a view. */
static void lay_out_result(struct op_call *call)
{
    struct tensor *out = &call->outputs[0];

    tensor_set_order_like(out, &call->inputs[ATTEND_QUERIES]);
    if (out->strides[out->shape.rank - 1] != 1)
        tensor_set_dense(out);
}

/* CPUs with AMX multiply vectors of bf16 no faster than those of f32. */
static bool suits_bf16(const struct op_call *call, const struct attend *attend)
{
    return call->env->precision == PRECISION_BF16 && isa_has_bf16() && !cpu_has_amx() &&
           attend->query_count >= FEWEST_BF16_QUERIES && attend->operands[ATTEND_KEYS].row_stride == 1 &&
           attend->operands[ATTEND_VALUES].column_stride == 1;
}

static status *lower_attend(struct op_call *call)
{
    const struct attend_params *params = call->params;
    struct attend *attend = op_new_state(call, sizeof *attend);
    struct shape scores = per_query(call, ATTEND_KEYS);

    TRY_ALLOC(attend);
    lay_out_result(call);
    attend->heads = scores;
    attend->heads.rank -= 2;
    attend->query_count = scores.dims[scores.rank - 2];
    attend->blocks = divide_up(attend->query_count, attention_block_queries());
    attend->out = matrix_stack_of(&call->outputs[0], &attend->heads);
    attend->sizes = (struct attention_head){
        .key_count = scores.dims[scores.rank - 1],
        .depth = tensor_dim_from_end(&call->inputs[ATTEND_QUERIES], 1),
        .value_depth = tensor_dim_from_end(&call->inputs[ATTEND_VALUES], 1),
        .zeroes_nan = params->zeroes_nan,
        .zeroes_masked_rows = params->zeroes_masked_rows,
        .out_stride = attend->out.row_stride,
    };
    for (size_t input = ATTEND_QUERIES; input <= ATTEND_VALUES; input++)
        attend->operands[input] = matrix_stack_of(&call->inputs[input], &attend->heads);
    for (size_t edit = 0; edit < params->edits.count; edit++) {
        struct tensor operand = { 0 };

        reshape_scores(call, ATTEND_EDIT_SHAPES + edit, &operand.shape);
        tensor_broadcast_strides(&call->inputs[ATTEND_EDITS + 2 * edit], &operand.shape, operand.strides);
        attend->edit_heads[edit] = operand.shape;
        attend->edit_heads[edit].rank -= 2;
        attend->edits[edit] = matrix_stack_of(&operand, &attend->edit_heads[edit]);
    }

    attend->sizes.in_bf16 = suits_bf16(call, attend);
    if (attend->sizes.in_bf16)
        call->precision = "bfloat16";

    const struct attention_head *sizes = &attend->sizes;
    double query_flops = 2.0 * (double)sizes->key_count * (double)(sizes->depth + sizes->value_depth);
    int64_t heads = shape_count(&attend->heads);
    call->flops = query_flops * (double)attend->query_count * (double)heads;
    call->scratch_bytes = attention_scratch_bytes(sizes->key_count, sizes->depth, sizes->value_depth);
    call->implementation = "attention";
    op_add_phase(call, OP_PARALLEL, heads * attend->blocks,
                 1.5 * query_flops * (double)CLAMP(attend->query_count, 6, attention_block_queries()) *
                         COST_FLOP_NS +
                     300 * COST_SCALAR_NS);
    return NULL;
}

static float number_of(const struct op_call *call, size_t input)
{
    const struct tensor *tensor = op_input(call, input);

    return tensor ? *(const float *)tensor->data : 1;
}

/* Factors that come before every other edit join the scale. */
static void bind_edits(const struct op_call *call, int64_t index, struct attention_head *head)
{
    const struct attend_params *params = call->params;
    const struct attend *attend = call->state;

    head->scale = number_of(call, ATTEND_QUERY_SCALE) * number_of(call, ATTEND_KEY_SCALE);
    head->edit_count = 0;
    for (size_t edit = 0; edit < params->edits.count; edit++) {
        enum score_edit_kind kind = (enum score_edit_kind)params->edits.items[edit];
        const struct matrix_stack *layout = &attend->edits[edit];
        size_t input = ATTEND_EDITS + 2 * edit;
        const void *operand = tensor_at(&call->inputs[input],
                                        matrix_stack_offset(layout, &attend->edit_heads[edit], index, 0, 0));
        bool uniform = head->edit_count == 0 && layout->row_stride == 0 && layout->column_stride == 0;

        if (uniform && kind == SCORES_MULTIPLY)
            head->scale *= *(const float *)operand;
        else if (uniform && kind == SCORES_DIVIDE)
            head->scale /= *(const float *)operand;
        else
            head->edits[head->edit_count++] =
                (struct score_edit){ kind, operand, layout->row_stride, layout->column_stride,
                                     number_of(call, input + 1) };
    }
}

static struct attention_head bind_head(const struct op_call *call, int64_t index)
{
    const struct attend *attend = call->state;
    struct attention_head head = attend->sizes;
    struct matrix matrices[3];

    for (size_t input = ATTEND_QUERIES; input <= ATTEND_VALUES; input++)
        matrices[input] =
            matrix_stack_at(&attend->operands[input], &attend->heads, call->inputs[input].data, index);
    head.queries = matrices[ATTEND_QUERIES];
    head.keys = matrix_transposed(matrices[ATTEND_KEYS]);
    head.values = matrices[ATTEND_VALUES];
    head.out = tensor_at(&call->outputs[0], matrix_stack_offset(&attend->out, &attend->heads, index, 0, 0));
    bind_edits(call, index, &head);
    return head;
}

static void keep_keys(struct attention_head *head, struct token_span keys)
{
    head->key_count = keys.end - keys.first;
    head->keys = matrix_at(head->keys, keys.first, 0);
    head->values = matrix_at(head->values, keys.first, 0);
    for (struct score_edit *edit = head->edits; edit < head->edits + head->edit_count; edit++) {
        int64_t element_bytes = edit->kind < SCORES_FILL_WHERE_TRUE ? sizeof(float) : sizeof(bool);

        edit->operand = (const char *)edit->operand + keys.first * edit->key_stride * element_bytes;
    }
}

/* Blocks count from the span's first query. Returns the largest of the queries' peaks, without its sign. */
static float attend_blocks(const struct op_call *call, int64_t index, const struct attend_span *span,
                           struct token_span blocks, void *scratch)
{
    int64_t first = span->queries.first + blocks.first * attention_block_queries();
    int64_t end = MIN(span->queries.first + blocks.end * attention_block_queries(), span->queries.end);
    float peak = 0;

    if (first >= end)
        return 0;

    struct attention_head head = bind_head(call, index);
    keep_keys(&head, span->keys);
    head.in_bf16 &= span->queries.end - span->queries.first >= FEWEST_BF16_QUERIES;
    if (span->queries.end - span->queries.first >= FEWEST_QUERIES)
        return SIMD_PICK(attention_rows)(&head, first, end - first, scratch);
    for (int64_t query = first; query < end; query++)
        peak = fmaxf(peak, attention_query(&head, query, scratch));
    return peak;
}

static int64_t heads_of_text(const struct attend *attend)
{
    return shape_product(&attend->heads, MIN(1, attend->heads.rank), attend->heads.rank);
}

void attend_run_spans(const struct op_call *call, const struct op_work *work, const struct attend_span *spans,
                      atomic_bool *doubted)
{
    const struct attend *attend = call->state;
    const struct attend_span whole = { { 0, attend->query_count }, { 0, attend->sizes.key_count }, INFINITY };
    int64_t heads = heads_of_text(attend);

    for (int64_t unit = work->begin; unit < work->end;) {
        int64_t index = unit / attend->blocks;
        int64_t first = unit % attend->blocks;
        struct token_span blocks = { first, MIN(first + work->end - unit, attend->blocks) };
        const struct attend_span *span = spans ? &spans[index / heads] : &whole;

        if (attend_blocks(call, index, span, blocks, work->scratch) > span->peak_limit)
            atomic_store_explicit(doubted, true, memory_order_relaxed);
        unit += blocks.end - blocks.first;
    }
}

static status *run_attend(const struct op_call *call, const struct op_work *work)
{
    attend_run_spans(call, work, NULL, NULL);
    return NULL;
}

struct attend_mask attend_mask_of(const struct op_call *call)
{
    const struct attend_params *params = call->params;
    const struct attend *attend = call->state;
    struct attend_mask mask = { .heads = 1, .queries = 1 };

    for (size_t edit = 0; edit < params->edits.count; edit++) {
        const struct matrix_stack *layout = &attend->edits[edit];
        const struct shape *heads = &attend->edit_heads[edit];
        bool by_texts = heads->rank > 0 && heads->dims[0] == attend->heads.dims[0];

        mask.varies_by_key |= layout->column_stride != 0;
        if (layout->row_stride != 0)
            mask.queries = attend->query_count;
        for (int axis = by_texts; axis < heads->rank; axis++) {
            if (heads->dims[axis] > 1 && layout->strides[axis] != 0)
                mask.heads = heads_of_text(attend);
        }
    }
    return mask;
}

bool attend_masks_alike(const struct op_call *a, const struct op_call *b)
{
    struct ints edits = ((const struct attend_params *)a->params)->edits;
    struct ints other_edits = ((const struct attend_params *)b->params)->edits;
    const struct attend *first = a->state;
    const struct attend *second = b->state;
    bool alike = edits.count == other_edits.count && shape_equal(&first->heads, &second->heads);

    for (size_t edit = 0; alike && edit < edits.count; edit++)
        alike = edits.items[edit] == other_edits.items[edit] &&
                shape_equal(&first->edit_heads[edit], &second->edit_heads[edit]) &&
                memcmp(&first->edits[edit], &second->edits[edit], sizeof first->edits[edit]) == 0;
    return alike;
}

void attend_offsets(const struct op_call *call, int64_t text, int64_t head, int64_t query, float *out_offsets)
{
    const struct attend *attend = call->state;
    struct attention_head bound = attend->sizes;

    bind_edits(call, text * heads_of_text(attend) + head, &bound);
    memset(out_offsets, 0, (size_t)bound.key_count * sizeof *out_offsets);
    attention_edit_scores(&bound, query, out_offsets);
}

static const struct op op_attend = {
    .min_inputs = 3,
    .max_inputs = ATTEND_INPUT_COUNT,
    .value_inputs = OP_INPUTS_FROM(ATTEND_EDIT_SHAPES),
    .strided_inputs = OP_ALL_INPUTS,
    .params_bytes = sizeof(struct attend_params),
    .parse = parse_attend,
    .accepts = accepts_attend,
    .infer = infer_attend,
    .lower = lower_attend,
    .run = run_attend,
};

/* ScoresShape(queries, keys) is the Shape of their product, which then need not exist. */
static status *infer_scores_shape(struct op_call *call)
{
    struct product_shape *product;

    TRY_ALLOC(product = op_new_state(call, sizeof *product));
    TRY(product_shape_find(&call->inputs[0].shape, &call->inputs[1].shape, product));
    op_set_output(call, 0, DTYPE_I64, &SHAPE(product->result.rank));
    return NULL;
}

static status *run_scores_shape(const struct op_call *call, const struct op_work *work)
{
    const struct shape *scores = &((const struct product_shape *)call->state)->result;

    memcpy(call->outputs[0].data, scores->dims, (size_t)scores->rank * sizeof *scores->dims);
    return NULL;
}

static const struct op op_scores_shape = {
    .min_inputs = 2,
    .max_inputs = 2,
    .shape_inputs = OP_ALL_INPUTS,
    .infer = infer_scores_shape,
    .run = run_scores_shape,
};

OP_ROWS({ DOMAIN_INTERNAL, "Attend", 1, OPSET_MAX, &op_attend },
        { DOMAIN_INTERNAL, "ScoresShape", 1, OPSET_MAX, &op_scores_shape });
