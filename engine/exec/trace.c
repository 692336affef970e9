/* Records what a run did, step by step, as JSON. */
#include "base/clock.h"
#include "engine/exec/run.h"
#include "engine/plan/demand.h"

#include <inttypes.h>
#include <stdio.h>

/* A loop can make any number of steps. Those past this much text are only summed. */
#define TRACE_MAX_BYTES (8 * MIB)

void trace_slice(struct trace *trace, int64_t start_ns, int width)
{
    if (!trace->origin_ns)
        trace->origin_ns = start_ns;
    if (!trace->step_width)
        trace->step_start_ns = start_ns - trace->origin_ns;
    trace->step_busy_ns += clock_now_ns() - start_ns;
    trace->step_width = MAX(trace->step_width, width);
}

static void append_name(struct text *text, const char *name, size_t *count)
{
    text_append_string(text, (*count)++ ? "," : "");
    text_append_json(text, name);
}

static void append_fused(struct text *text, const struct node *node, size_t *count)
{
    for (size_t index = 0; index < node->part_count; index++) {
        if (!node->parts[index]->part_count)
            append_name(text, node->parts[index]->name, count);
        append_fused(text, node->parts[index], count);
    }
    for (size_t index = 0; index < node->folded_count; index++)
        append_name(text, node->folded[index], count);
}

struct record {
    const struct node *node;  /* NULL for the copy of an input or a constant to an output. */
    const char *own_operator; /* For a step that the planner added. */
    const char *implementation;
    const struct tensor *result;
    const char *precision;
    double flops;
    enum backend backend;
    int64_t units;
    double skipped;
    const char *padding;
};

static void append_record(struct text *text, const struct trace *trace, const struct record *record)
{
    int64_t began_ns = clock_now_ns();
    size_t fused_count = 0;

    text_append_string(text, text->length ? ",{\"node\":" : "{\"node\":");
    text_append_json(text, record->node ? record->node->name : "output");
    text_append_string(text, ",\"operator\":");
    text_append_json(text, record->own_operator ?: record->node->kind);
    text_append_string(text, ",\"fused\":[");
    if (!record->own_operator)
        append_fused(text, record->node, &fused_count);
    text_append_string(text, "],\"implementation\":");
    text_append_json(text, record->implementation ?: "inferd");
    text_printf(text, ",\"backend\":\"%s\",\"units\":%" PRId64,
                record->backend == BACKEND_ONEDNN ? "onednn" : "own", record->units);
    text_printf(text, ",\"skipped\":%.3f", record->skipped);
    if (record->padding) {
        text_append_string(text, ",\"padding\":");
        text_append_json(text, record->padding);
    }
    text_printf(text,
                ",\"layout\":\"%s\",\"precision\":\"%s\",\"shape\":%s,\"threads\":%d,\"flops\":%.0f,"
                "\"start_ns\":%" PRId64 ",\"duration_ns\":%" PRId64,
                tensor_layout_name(record->result), record->precision,
                shape_text(&record->result->shape).text, trace->step_width, record->flops,
                trace->step_start_ns, trace->step_busy_ns);
    text_printf(text, ",\"tracing_ns\":%" PRId64 "}", clock_now_ns() - began_ns);
}

static void end_step(struct trace *trace, const struct record *record)
{
    if (trace->steps.length < TRACE_MAX_BYTES) {
        append_record(&trace->steps, trace, record);
    } else {
        if (trace->unlisted_steps++ == 0)
            trace->unlisted_start_ns = trace->step_start_ns;
        trace->unlisted_ns += trace->step_busy_ns;
    }
    trace->step_start_ns = 0;
    trace->step_busy_ns = 0;
    trace->step_width = 0;
}

/* The narrowest type that the step computes on. */
static const char *precision_of(const struct op_call *call, const struct tensor *result)
{
    const struct tensor *input = op_input(call, 0);

    if (call->precision)
        return call->precision;
    if (input && call->flops > 0 && dtype_size(input->dtype) == 1)
        return dtype_name(input->dtype);
    return dtype_name(result->is_bf16 ? DTYPE_BF16 : result->dtype);
}

/* The pieces of the step's longest phase that threads can share. */
static int64_t shared_units(const struct op_call *call)
{
    const struct op_phase *longest = call->phases;

    for (const struct op_phase *phase = longest; phase < call->phases + call->phase_count; phase++)
        if ((double)phase->units * phase->unit_ns > (double)longest->units * longest->unit_ns)
            longest = phase;
    return longest->threading == OP_PARALLEL ? longest->units : 1;
}

void trace_step(struct trace *trace, const struct frame *frame, const struct step *step)
{
    const struct op_call *call = &step->call;
    const struct tensor *result = call->outputs;
    double share = rows_share(frame, step);

    while (!result->dtype)
        result++;
    end_step(trace, &(struct record){
                        .node = call->node,
                        .own_operator = step->op == &op_copy     ? "Copy"
                                        : step->op == &op_survey ? "Survey"
                                                                 : NULL,
                        .implementation = call->implementation,
                        .result = result,
                        .precision = precision_of(call, result),
                        .flops = call->flops * share,
                        .skipped = 1 - share,
                        .padding = frame->step == 0 ? frame->plan->padding : NULL,
                        .backend = call->backend,
                        .units = shared_units(call),
                    });
}

void trace_eval(struct trace *trace, const struct op_eval *eval)
{
    struct tensor result = { 0 };

    if (eval->output_count && eval->outputs[0].view.buffer)
        result = tensor_of_view(&eval->outputs[0].view);
    end_step(trace, &(struct record){ eval->node, .result = &result, .precision = dtype_name(result.dtype),
                                      .units = 1 });
}

static void append_unlisted(struct text *text, const struct trace *trace)
{
    struct trace sum = { .step_start_ns = trace->unlisted_start_ns, .step_busy_ns = trace->unlisted_ns };
    char count[40];

    snprintf(count, sizeof count, "%" PRId64 " more steps", trace->unlisted_steps);
    append_record(text, &sum,
                  &(struct record){ &(struct node){ .name = count }, "Unlisted",
                                    .result = &(struct tensor){ 0 }, .precision = "", .units = 1 });
}

status *run_trace_json(const struct run *run, struct text *out_json)
{
    REQUIRE(run->trace, "the run was not traced");
    TRY(text_status(&run->trace->steps));
    text_printf(out_json, "[%s", text_string(&run->trace->steps));
    if (run->trace->unlisted_steps)
        append_unlisted(out_json, run->trace);
    text_append_string(out_json, "]");
    return text_status(out_json);
}
