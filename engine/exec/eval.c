/* Evaluates the operators that stand between segments, and enters and leaves their subgraphs. */
#include "base/clock.h"
#include "engine/exec/run.h"

#include <string.h>

static void free_datums(struct datum *datums, size_t count)
{
    for (size_t index = 0; datums && index < count; index++)
        datum_fini(&datums[index]);
    free(datums);
}

static void release_arguments(struct frame *frame)
{
    if (frame->entered)
        free_datums(TAKE(frame->arguments), TAKE(frame->entered)->graph->input_count);
}

void eval_release(struct frame *frame)
{
    struct op_eval *eval = &frame->eval;
    const struct node *node = eval->node;

    if (!node)
        return;
    if (eval->state && node->op->eval_release)
        node->op->eval_release(eval->state);
    free(eval->state);
    free_datums(eval->results, eval->result_count);
    free_datums(TAKE(frame->operands), node->input_count + node->output_count);
    release_arguments(frame);
    *eval = (struct op_eval){ 0 };
}

static status *make_private(struct view *view)
{
    struct view copy;

    if (!view->buffer || view->buffer->use != MEMORY_SHARED)
        return NULL;
    TRY(view_init_pooled(&copy, view->dtype, &view->shape));
    memcpy(view_data(&copy), view_data(view), view_bytes(view));
    buffer_count_copy(view_bytes(view));
    view_fini(view);
    *view = copy;
    return NULL;
}

static status *begin(struct frame *frame, const struct node *node)
{
    struct datum *operands = calloc(node->input_count + node->output_count + 1, sizeof *operands);

    TRY_ALLOC(operands);
    frame->operands = operands;
    frame->eval = (struct op_eval){ node,
                                    node->params,
                                    operands,
                                    node->input_count - node->capture_count,
                                    operands + node->input_count,
                                    node->output_count,
                                    .frame = frame };
    if (node->op->eval_state_bytes)
        TRY_ALLOC(frame->eval.state = calloc(1, node->op->eval_state_bytes));
    for (size_t index = 0; index < node->input_count; index++) {
        operands[index] = frame_read(frame, node->inputs[index]);
        REQUIRE(operands[index].view.dtype != DTYPE_STRING || index >= frame->eval.input_count ||
                    op_inputs_have(node->op->string_inputs, index),
                "input %zu cannot be of type string", index);
        if (op_inputs_have(node->op->private_inputs, index))
            TRY(make_private(&operands[index].view));
    }
    frame_drop_dead(frame, frame->position + 1);
    return NULL;
}

status *op_eval_enter(struct op_eval *eval, size_t subgraph, struct datum **out_arguments)
{
    struct frame *frame = eval->frame;
    struct program *program = frame->program->instructions[frame->position].subprograms[subgraph];

    TRY_ALLOC(frame->arguments = calloc(program->graph->input_count + 1, sizeof *frame->arguments));
    frame->entered = program;
    *out_arguments = frame->arguments;
    return NULL;
}

static status *push_frame(struct run *run)
{
    struct frame *caller = run->top;
    const struct graph *graph = caller->entered->graph;
    size_t formal_count = graph->input_count - caller->eval.node->capture_count;
    struct frame *frame = calloc(1, sizeof *frame);

    TRY_ALLOC(frame);
    frame->caller = caller;
    frame->program = caller->entered;
    run->top = frame;
    for (size_t index = 0; index < graph->input_count; index++) {
        if (index >= formal_count)
            caller->arguments[index] =
                datum_clone(&caller->operands[caller->eval.input_count + index - formal_count]);
        TRY(frame_define_take(frame, graph->inputs[index], &caller->arguments[index]));
    }
    release_arguments(caller);
    return NULL;
}

static status *finish(struct run *run)
{
    struct frame *frame = run->top;
    const struct node *node = frame->eval.node;

    if (run->trace && !node->subgraph_count)
        trace_eval(run->trace, &frame->eval);
    frame->position++;
    for (size_t index = 0; index < node->output_count; index++)
        TRY(frame_define_take(frame, node->outputs[index], &frame->eval.outputs[index]));
    eval_release(frame);
    return NULL;
}

static status *evaluate(struct run *run, const struct node *node)
{
    struct frame *frame = run->top;
    struct op_eval *eval = &frame->eval;
    int64_t start_ns = run->trace ? clock_now_ns() : 0;

    if (!eval->node)
        TRY(begin(frame, node));
    eval->again = false;
    eval->strings = &run->strings;
    TRY(node->op->eval(eval));
    free_datums(TAKE(eval->results), eval->result_count);
    eval->result_count = 0;
    if (run->trace && !node->subgraph_count)
        trace_slice(run->trace, start_ns, 1);
    if (frame->entered)
        return push_frame(run);
    return eval->again ? NULL : finish(run);
}

status *eval_advance(struct run *run)
{
    const struct node *node = run->top->program->instructions[run->top->position].node;

    return node_context(evaluate(run, node), node);
}

status *eval_return(struct run *run)
{
    struct frame *frame = run->top;
    const struct graph *graph = frame->program->graph;
    struct op_eval *eval = &frame->caller->eval;

    TRY_ALLOC(eval->results = calloc(graph->output_count + 1, sizeof *eval->results));
    eval->result_count = graph->output_count;
    for (size_t index = 0; index < graph->output_count; index++)
        eval->results[index] = frame_read(frame, graph->outputs[index]);
    run->top = frame->caller;
    frame_fini(frame);
    free(frame);
    return NULL;
}
