/* Goes from a plan's results back through its steps. Each step either needs some rows of an input, which
 * leaves a link, or all of them, which makes that input's producer whole. */
#include "base/array.h"
#include "engine/ops/attention/attend.h"
#include "engine/plan/analysis.h"

#include <string.h>

/* Masks that are made early stay until their layer. Some exporters give each layer its own. */
#define MASK_LIMIT_BYTES (256 * MIB)

enum {
    MASKS_ALWAYS_KEPT = 4,
    /* The survey goes through the indices on one thread. */
    MAX_PICKS = 1 << 20,
    /* Keeps the search for a twin linear. It covers layers that take turns with their masks. */
    TWIN_REACH = 256,
};

status *analysis_add_input(struct analysis *analysis, const struct tensor *tensor, struct operand at)
{
    TRY(ARRAY_RESERVE(analysis->inputs, analysis->input_capacity, analysis->input_count + 1));
    analysis->inputs[analysis->input_count++] = (struct survey_input){ *tensor, at };
    return NULL;
}

static status *add_link(struct analysis *analysis, struct link link)
{
    TRY(ARRAY_RESERVE(analysis->links, analysis->link_capacity, analysis->demand.link_count + 1));
    analysis->links[analysis->demand.link_count++] = link;
    return NULL;
}

static status *link_to(struct analysis *analysis, struct step_facts *producer, struct link link)
{
    if (!producer || !facts_are_partial(producer))
        return NULL;
    if (producer->rows.set == SET_ALL)
        producer->rows.set = analysis->demand.set_count++;
    link.to = producer->rows.set;
    return add_link(analysis, link);
}

static void make_whole(struct step_facts *facts, struct cause cause)
{
    if (facts && !facts->whole.kind)
        facts->whole = cause;
}

static struct step_facts *producer_of(const struct analysis *analysis, const struct step *step, size_t input)
{
    return analysis_producer(analysis, step->operands[input].storage);
}

static bool is_late(const struct analysis *analysis, const struct step *step, size_t input)
{
    const struct step_facts *producer = producer_of(analysis, step, input);

    return producer && producer->is_late;
}

/* Makes a step's input the survey's next. */
static status *survey_input(struct analysis *analysis, const struct step *step, size_t input)
{
    struct step_facts *producer = producer_of(analysis, step, input);

    if (producer)
        producer->is_hoisted = true;
    return analysis_add_input(analysis, &step->call.inputs[input], step->operands[input]);
}

/* The tokens that the step needs of itself. */
static size_t own_set(const struct step_facts *facts)
{
    return facts_are_partial(facts) ? facts->rows.set : SET_ALL;
}

/* ---- Attention ---- */

static bool is_same_input(const struct step *a, const struct step *b, size_t input)
{
    const struct operand *first = &a->operands[input];
    const struct operand *second = &b->operands[input];

    if (first->storage == second->storage)
        return first->offset_bytes == second->offset_bytes;
    /* Each layer has its own scale. */
    return first->storage && second->storage && first->storage->kind == STORAGE_KNOWN &&
           second->storage->kind == STORAGE_KNOWN && tensor_count(&a->call.inputs[input]) == 1 &&
           tensor_count(&b->call.inputs[input]) == 1 &&
           a->call.inputs[input].dtype == b->call.inputs[input].dtype &&
           memcmp(first->storage->known + first->offset_bytes, second->storage->known + second->offset_bytes,
                  tensor_element_bytes(&a->call.inputs[input])) == 0;
}

static bool share_mask(const struct step *a, const struct step *b)
{
    for (size_t input = ATTEND_EDITS; input < ATTEND_EDIT_SHAPES; input++) {
        if (!is_same_input(a, b, input))
            return false;
    }
    return attend_masks_alike(&a->call, &b->call);
}

/* The index of the latest link of this kind for the same mask, or the count. */
static size_t find_twin(const struct analysis *analysis, enum link_kind kind, const struct step *step)
{
    size_t count = analysis->demand.link_count;

    for (size_t index = count; index-- > count - MIN(count, TWIN_REACH);) {
        const struct link *link = &analysis->links[index];

        if (link->kind == kind && link->is_masked &&
            share_mask(CONTAINER_OF(link->call, const struct step, call), step))
            return index;
    }
    return count;
}

static bool runs_along_tokens(const struct analysis *analysis, const struct step *step, size_t input,
                              int from_end)
{
    struct token_grid grid = analysis->demand.grid;
    const struct shape *shape = &step->call.inputs[input].shape;
    struct token_map wanted = { 0 };
    struct token_map map;

    if (shape->rank != step->call.outputs[0].shape.rank || shape->dims[shape->rank - from_end] != grid.length)
        return false;
    wanted.steps[0] = grid.texts > 1 ? grid.length : 0;
    wanted.steps[shape->rank - from_end] = 1;
    return analysis_input_map(analysis, step, input, &map) && token_maps_agree(&map, shape, &wanted, shape);
}

/* CAUSE_NONE if the survey can tell which keys the attention hides. */
static enum cause_kind check_mask(const struct analysis *analysis, const struct step_facts *facts)
{
    const struct step *step = facts->step;

    if (!facts->rows.layout.inner_bytes || !runs_along_tokens(analysis, step, ATTEND_KEYS, 1) ||
        !runs_along_tokens(analysis, step, ATTEND_VALUES, 2))
        return CAUSE_READER;
    if (!attend_mask_of(&step->call).varies_by_key)
        return CAUSE_NO_MASK;
    for (size_t input = ATTEND_QUERY_SCALE; input < ATTEND_EDIT_SHAPES; input++) {
        const struct step_facts *producer = producer_of(analysis, step, input);
        size_t bytes = producer && !producer->is_hoisted ? step->operands[input].storage->bytes : 0;

        if (is_late(analysis, step, input))
            return CAUSE_LATE_MASK;
        if (bytes > 0 && analysis->mask_bytes + bytes > MAX(MASK_LIMIT_BYTES, MASKS_ALWAYS_KEPT * bytes))
            return CAUSE_LARGE_MASK;
    }
    return CAUSE_NONE;
}

/* Gives the link the attention's inputs, of which the survey reads only the scales and the edits. */
static status *survey_mask(struct analysis *analysis, const struct step *step, struct link *link)
{
    size_t twin = find_twin(analysis, link->kind, step);

    link->is_masked = true;
    if (twin < analysis->demand.link_count) {
        link->input = analysis->links[twin].input;
        link->twin_distance = analysis->demand.link_count - twin;
        return NULL;
    }
    link->input = analysis->input_count;
    for (size_t input = 0; input < ATTEND_QUERY_SCALE; input++)
        TRY(analysis_add_input(analysis, &step->call.inputs[input], (struct operand){ 0 }));
    for (size_t input = ATTEND_QUERY_SCALE; input < ATTEND_EDIT_SHAPES; input++) {
        const struct step_facts *producer = producer_of(analysis, step, input);

        if (producer && !producer->is_hoisted)
            analysis->mask_bytes += step->operands[input].storage->bytes;
        TRY(survey_input(analysis, step, input));
    }
    return NULL;
}

/* A token is padding if every attention hides it from every query. Sets the cause where that is unknown. */
static status *link_unpadded(struct analysis *analysis, struct cause *out_cause)
{
    for (size_t index = 0; index < analysis->plan->step_count; index++) {
        const struct step *step = analysis->facts[index].step;
        struct link link = { LINK_SEEN, .to = SET_UNPADDED, .call = &step->call };

        if (!step_attends(step))
            continue;
        *out_cause = (struct cause){ check_mask(analysis, &analysis->facts[index]), step->call.node->name };
        if (out_cause->kind)
            return NULL;
        TRY(survey_mask(analysis, step, &link));
        if (!link.twin_distance)
            TRY(add_link(analysis, link));
    }
    analysis->knows_unpadded = true;
    return NULL;
}

static status *link_spanned(struct analysis *analysis, struct step_facts *producer, size_t from)
{
    if (producer)
        producer->rows.clears_read = true;
    return link_to(analysis, producer, (struct link){ LINK_SPANNED, from });
}

static status *link_keys(struct analysis *analysis, struct step_facts *facts)
{
    const struct step *step = facts->step;
    struct cause cause = { check_mask(analysis, facts), step->call.node->name };
    struct link link = { LINK_KEYS, own_set(facts), .call = &step->call };
    bool saves_keys = false;

    for (size_t input = ATTEND_KEYS; input <= ATTEND_VALUES; input++) {
        struct step_facts *producer = producer_of(analysis, step, input);

        if (cause.kind)
            make_whole(producer, cause);
        saves_keys |= producer && facts_are_partial(producer);
    }
    if (!saves_keys && !facts_are_partial(facts))
        return NULL;
    if (!cause.kind) {
        link.to = analysis->demand.set_count++;
        TRY(survey_mask(analysis, step, &link));
    }
    facts->has_spans = true;
    facts->rows.spans = link.spans = analysis->demand.span_count++;
    TRY(add_link(analysis, link));
    for (size_t input = ATTEND_KEYS; !cause.kind && input <= ATTEND_VALUES; input++)
        TRY(link_spanned(analysis, producer_of(analysis, step, input), link.to));
    return NULL;
}

/* ---- Other readers ---- */

/* Only a gate with one value for each token is worth reading. */
static bool find_token_gate(const struct analysis *analysis, const struct step_facts *facts, size_t input,
                            struct gate *out_gate, struct tensor *out_values)
{
    const struct op_call *call = &facts->step->call;
    const struct shape *shape = &call->outputs[0].shape;

    if (!gate_find(facts->step, input, out_gate) || is_late(analysis, facts->step, out_gate->input) ||
        tensor_count(&call->inputs[out_gate->input]) == 1)
        return false;
    *out_values = call->inputs[out_gate->input];
    tensor_broadcast_strides(&call->inputs[out_gate->input], shape, out_values->strides);
    out_values->shape = token_map_axes(&facts->map, shape);
    for (int axis = 0; axis < shape->rank; axis++) {
        if (out_values->shape.dims[axis] != shape->dims[axis] && out_values->strides[axis] != 0)
            return false;
    }
    return true;
}

static status *link_same_rows(struct analysis *analysis, const struct step_facts *facts, size_t input)
{
    const struct step *step = facts->step;
    struct step_facts *producer = producer_of(analysis, step, input);
    struct tensor values;
    struct gate gate;

    /* A client can watch an output being written, so no stale row may pass into it even for a moment. */
    if (step->operands[step->call.input_count].storage->kind == STORAGE_RESULT &&
        (facts->rows.skipping == SKIP_NOTHING || facts->rows.skipping == SKIP_TILES))
        producer->rows.clears_unneeded = true;
    if (facts->rule.takes_scale) {
        if (!analysis->knows_unpadded)
            make_whole(producer, (struct cause){ CAUSE_SCALE, step->call.node->name });
        producer->rows.clears_unneeded = true;
        TRY(link_to(analysis, producer, (struct link){ LINK_SAME, SET_UNPADDED }));
    }
    if (find_token_gate(analysis, facts, input, &gate, &values)) {
        size_t open = analysis->demand.set_count++;

        TRY(add_link(analysis, (struct link){ gate.open_at_zero ? LINK_ZERO : LINK_NONZERO, .to = open,
                                              .input = analysis->input_count, .map = facts->map }));
        TRY(survey_input(analysis, step, gate.input));
        analysis->inputs[analysis->input_count - 1].tensor = values;
        producer->rows.clears_read = true;
        return link_to(analysis, producer, (struct link){ LINK_GATED, own_set(facts), .other = open });
    }
    if (!facts_are_partial(facts))
        make_whole(producer, facts->whole);
    if (facts->rows.skipping == SKIP_ATTENTION)
        return link_spanned(analysis, producer, facts->rows.set);
    return link_to(analysis, producer, (struct link){ LINK_SAME, facts->rows.set });
}

static bool picks_few(const struct analysis *analysis, const struct step *step, size_t input)
{
    const struct op_call *call = &step->call;

    return input == 0 && step_picks(step) && !is_late(analysis, step, 1) &&
           tensor_count(&call->outputs[0]) < tensor_count(&call->inputs[0]) &&
           tensor_count(&call->inputs[1]) <= MAX_PICKS;
}

static status *link_input(struct analysis *analysis, const struct step_facts *facts, size_t input)
{
    const struct step *step = facts->step;
    struct step_facts *producer = producer_of(analysis, step, input);
    struct link link = { LINK_VIEW, .call = &step->call, .shape = &step->call.inputs[input].shape };
    struct cause cause = { CAUSE_READER, step->call.node ? step->call.node->name : "output" };

    if (!analysis_has_tokens(analysis, step->operands[input].storage) || !facts_are_partial(producer))
        return NULL;
    if (analysis_follows_input(analysis, facts, input))
        return link_same_rows(analysis, facts, input);
    if (!analysis_input_map(analysis, step, input, &link.map)) {
        make_whole(producer, cause);
        return NULL;
    }
    if (picks_few(analysis, step, input)) {
        link.kind = LINK_PICKED;
        link.input = analysis->input_count;
        /* The client could change them after the survey. */
        producer->rows.clears_unneeded |= step->operands[1].storage->kind == STORAGE_LIVE;
        TRY(survey_input(analysis, step, 1));
        return link_to(analysis, producer, link);
    }

    struct shape axes = token_map_axes(&link.map, link.shape);
    if (shape_count(&axes) >= token_count(analysis->demand.grid))
        make_whole(producer, cause);
    return link_to(analysis, producer, link);
}

static status *link_step(struct analysis *analysis, struct step_facts *facts)
{
    const struct step *step = facts->step;
    bool attends = step_attends(step);

    for (size_t input = 0; facts->is_hoisted && input < step->call.input_count; input++) {
        if (producer_of(analysis, step, input))
            producer_of(analysis, step, input)->is_hoisted = true;
    }
    if (facts->is_hoisted)
        return NULL;
    /* Nothing reads it, unless for its shape. */
    if (facts_are_partial(facts) && facts->rows.set == SET_ALL)
        facts->rows.set = analysis->demand.set_count++;
    for (size_t input = 0; input < step->call.input_count; input++) {
        if (!attends || (input != ATTEND_KEYS && input != ATTEND_VALUES))
            TRY(link_input(analysis, facts, input));
    }
    return attends ? link_keys(analysis, facts) : NULL;
}

/* ---- Results ---- */

/* One that a request might want alone. Without one, as in a decoder, a survey would find every row needed. */
static bool has_pooled_output(const struct plan *plan)
{
    for (size_t index = 0; plan->buffer_count > 1 && index < plan->buffer_count; index++) {
        if (plan->buffers[index].shape.rank <= 2)
            return true;
    }
    return false;
}

static status *link_output(struct analysis *analysis, const struct storage *storage, struct cause unskippable)
{
    const struct plan *plan = analysis->plan;
    struct step_facts *producer = analysis_producer(analysis, storage);
    struct demand *demand = &analysis->demand;
    struct cause shown = { CAUSE_OUTPUT, plan->key.program->graph->declared_outputs[storage->place]->name };
    struct link link = { LINK_OUTPUT, SET_ALL, .input = storage->place };

    /* A label is only a guess, and zeroing needs more: that the rows are those of an attention's queries. */
    if (analysis->planner->env->padding == PADDING_SKIP && producer->follows_attention) {
        if (unskippable.kind) {
            make_whole(producer, unskippable);
            return NULL;
        }
        link.from = SET_UNPADDED;
        demand->outputs[demand->output_count++] = (struct padded_output){ storage, producer->rows.layout };
    } else if (!has_pooled_output(plan)) {
        make_whole(producer, shown);
    } else if (producer->follows_attention) {
        analysis->if_wanted = shown;
    }
    return link_to(analysis, producer, link);
}

static status *link_results(struct analysis *analysis, struct cause unskippable)
{
    struct plan *plan = analysis->plan;

    TRY_ALLOC(analysis->demand.outputs = ARENA_NEW(&plan->arena, struct padded_output, plan->buffer_count));
    for (const struct storage *storage = analysis->planner->storages; storage; storage = storage->next) {
        if (storage->kind != STORAGE_RESULT || !analysis_has_tokens(analysis, storage))
            continue;
        if (plan->delivers)
            TRY(link_output(analysis, storage, unskippable));
        else
            make_whole(analysis_producer(analysis, storage), (struct cause){ CAUSE_LATER_SEGMENT });
    }
    return NULL;
}

status *analysis_link(struct analysis *analysis)
{
    struct cause unskippable = { 0 };

    if (analysis->planner->env->padding == PADDING_SKIP && analysis->plan->delivers)
        TRY(link_unpadded(analysis, &unskippable));
    TRY(link_results(analysis, unskippable));
    for (size_t index = analysis->plan->step_count; index-- > 0;)
        TRY(link_step(analysis, &analysis->facts[index]));
    return NULL;
}
