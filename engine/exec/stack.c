/* Multiplies rows from anywhere as one product: those of several runs, and of each only the needed ones.
 * Each span of rows becomes a call of its own, for the operator's `run_merged`. */
#include "engine/exec/run.h"
#include "engine/ops/product/dense.h"
#include "engine/plan/demand.h"

/* A slice reads all the weights, so it has rows enough to hide that. */
enum {
    FEWEST_SLICE_ROWS = 192,
    PRODUCT_OPERANDS = DENSE_INPUT_COUNT + 1,
};

struct stack {
    const struct op *op;
    struct op_work work; /* With the width on offer. */
    double cost_ns;
    int width;
    size_t count;
    struct op_call calls[RUN_MAX_MERGED];
    struct tensor *tensors; /* PRODUCT_OPERANDS for each call, once one is a span. */
};

static void stack_fini(struct stack *stack)
{
    free(stack->tensors);
}

static status *multiply(struct stack *stack)
{
    struct op_work work = stack->work;
    size_t count = stack->count;

    work.width = work_width(work.width, stack->cost_ns);
    stack->width = MAX(stack->width, work.width);
    stack->count = 0;
    stack->cost_ns = 0;
    return count ? stack->op->run_merged(stack->calls, count, &work) : NULL;
}

static status *add_call(struct stack *stack, const struct op_call *call, double cost_ns)
{
    stack->calls[stack->count++] = *call;
    stack->cost_ns += cost_ns;
    return stack->count == RUN_MAX_MERGED ? multiply(stack) : NULL;
}

static void keep_rows(struct tensor *tensor, struct token_span rows)
{
    int64_t stride = 0;

    tensor_as_rows(tensor, &stride);
    tensor->data = tensor_at(tensor, rows.first * stride);
    tensor->shape = SHAPE(rows.end - rows.first, tensor_dim_from_end(tensor, 1));
    tensor->strides[0] = stride;
    tensor->strides[1] = 1;
}

static status *add_span(struct stack *stack, const struct step *step, const struct op_call *whole,
                        struct token_span rows)
{
    double share = (double)(rows.end - rows.first) / (double)whole->merge_rows;
    struct op_call call = *whole;

    if (!stack->tensors)
        TRY_ALLOC(stack->tensors = malloc(sizeof(struct tensor[RUN_MAX_MERGED][PRODUCT_OPERANDS])));
    call.inputs = stack->tensors + stack->count * PRODUCT_OPERANDS;
    call.outputs = call.inputs + call.input_count;
    for (size_t index = 0; index <= call.input_count; index++)
        call.inputs[index] = whole->inputs[index];
    keep_rows(&call.inputs[DENSE_ROWS], rows);
    if (op_input(&call, DENSE_RESIDUAL))
        keep_rows(&call.inputs[DENSE_RESIDUAL], rows);
    keep_rows(&call.outputs[0], rows);
    call.merge_rows = rows.end - rows.first;
    call.flops *= share;
    return add_call(stack, &call, step->cost_ns * share);
}

/* Adds `count` needed rows, from the token at which the run stands, and moves it past them. */
static status *add_needed(struct stack *stack, struct run *run, int64_t count)
{
    const struct step *step = run_step(run);
    const uint8_t *flags = rows_flags(run->top, step);
    struct op_call call = step_bind_call(run, step);
    struct token_span rows = { .end = run->top->unit };

    for (; count > 0; count -= rows.end - rows.first) {
        for (rows.first = rows.end; !(flags[rows.first] & TOKEN_NEEDED);)
            rows.first++;
        for (rows.end = rows.first; rows.end - rows.first < count && flags[rows.end] & TOKEN_NEEDED;)
            rows.end++;
        TRY(add_span(stack, step, &call, rows));
    }
    run->top->unit = rows.end;
    return NULL;
}

bool stack_is_needed(const struct frame *frame, const struct step *step)
{
    return step->rows && step->rows->skipping == SKIP_PRODUCT && rows_share(frame, step) < 1;
}

/* Slices are of even size. */
static int64_t slice_rows(const struct step *step, int64_t left, int width)
{
    double row_ns = step->cost_ns / (double)step->call.merge_rows / width;
    double rows = CLAMP(FEWEST_SLICE_ROWS, SLICE_NS / row_ns, MERGED_STEP_NS / row_ns);

    return (double)left < 2 * rows ? left : divide_up(left, left / MAX((int64_t)rows, 1));
}

status *stack_run_slice(struct run *run, int *width, bool *out_is_last)
{
    const struct step *step = run_step(run);
    SCOPED_FINI(stack_fini)
    struct stack stack = { step->op, { .width = *width, .spare = &run->scratch }, .width = 1 };
    int64_t left = rows_count_needed(run->top, rows_flags(run->top, step), run->top->unit);
    int64_t rows = slice_rows(step, left, *width);

    TRY(add_needed(&stack, run, rows));
    TRY(multiply(&stack));
    *width = stack.width;
    *out_is_last = rows == left;
    return NULL;
}

status *stack_run_merged(struct run *const *runs, size_t count, int *width)
{
    SCOPED_FINI(stack_fini)
    struct stack stack = { run_step(runs[0])->op,
                           { .width = *width, .spare = &runs[0]->scratch },
                           .width = 1 };

    for (size_t index = 0; index < count; index++) {
        const struct frame *frame = runs[index]->top;
        const struct step *step = run_step(runs[index]);

        if (stack_is_needed(frame, step)) {
            TRY(add_needed(&stack, runs[index], rows_count_needed(frame, rows_flags(frame, step), 0)));
        } else {
            struct op_call call = step_bind_call(runs[index], step);

            TRY(add_call(&stack, &call, step->cost_ns));
        }
    }
    TRY(multiply(&stack));
    *width = stack.width;
    return NULL;
}
