/* Rewrites a plan in which some product can skip rows: first the steps that make the masks, then the survey,
 * then the rest, each with its set of tokens. */
#include "base/array.h"
#include "engine/ops/attention/attend.h"
#include "engine/plan/analysis.h"

static void analysis_fini(struct analysis *analysis)
{
    free(analysis->links);
    free(analysis->inputs);
}

static const struct step *first_attention(const struct plan *plan)
{
    for (size_t index = 0; index < plan->step_count; index++) {
        if (step_attends(plan->steps[index]))
            return plan->steps[index];
    }
    return NULL;
}

/* A Softmax over a square of scores. */
static bool has_unfused_attention(const struct plan *plan)
{
    for (size_t index = 0; index < plan->step_count; index++) {
        const struct op_call *call = &plan->steps[index]->call;

        if (node_is(call->node, "Softmax") && call->outputs[0].shape.rank >= 3 &&
            tensor_dim_from_end(call->outputs, 1) == tensor_dim_from_end(call->outputs, 2))
            return true;
    }
    return false;
}

static void append_cause(struct text *text, struct cause cause)
{
    switch (cause.kind) {
    case CAUSE_OUTPUT:
        text_printf(text, "output \"%s\" shows the padded positions; padding=skip would zero them",
                    cause.name);
        break;
    case CAUSE_LATER_SEGMENT:
        text_append_string(text, "the rows pass through control flow, or a shape that depends on data");
        break;
    case CAUSE_SCALE:
        text_printf(text,
                    "node \"%s\" takes its scale over the padded rows too; padding=skip would leave them out",
                    cause.name);
        break;
    case CAUSE_NO_MASK:
        text_printf(text, "attention \"%s\" has no mask", cause.name);
        break;
    case CAUSE_LATE_MASK:
        text_printf(text, "the mask of attention \"%s\" depends on the layers before it", cause.name);
        break;
    case CAUSE_LARGE_MASK:
        text_printf(text, "the masks of the layers up to \"%s\" are too large to make at once", cause.name);
        break;
    case CAUSE_READER:
    case CAUSE_NONE:
        text_printf(text, "node \"%s\" reads every row", cause.name);
        break;
    }
}

struct tally {
    size_t products;
    size_t partial_products;
    struct cause cause; /* Of the last product that is whole. */
};

static struct tally count_products(const struct analysis *analysis)
{
    struct tally tally = { 0 };

    for (size_t index = 0; index < analysis->plan->step_count; index++) {
        const struct step_facts *facts = &analysis->facts[index];

        if (facts->rows.skipping != SKIP_PRODUCT)
            continue;
        tally.products++;
        tally.partial_products += facts_are_partial(facts);
        if (facts->whole.kind)
            tally.cause = facts->whole;
    }
    return tally;
}

static status *describe(const struct analysis *analysis, const struct tally *tally)
{
    struct plan *plan = analysis->plan;
    SCOPED_FINI(text_fini) struct text text = { 0 };

    if (tally->products == 0)
        text_append_string(&text, "computed, because no product has a row for each token");
    else if (tally->partial_products == tally->products && analysis->if_wanted.kind)
        text_printf(&text, "skipped only in a request that leaves out output \"%s\", or with padding=skip",
                    analysis->if_wanted.name);
    else if (tally->partial_products == tally->products)
        text_append_string(&text, "skipped, with all other rows that no output needs");
    else if (tally->partial_products == 0)
        text_append_string(&text, "computed, because ");
    else
        text_printf(&text, "computed in %zu of %zu products, because ",
                    tally->products - tally->partial_products, tally->products);
    if (tally->cause.kind)
        append_cause(&text, tally->cause);
    TRY(text_status(&text));
    TRY_ALLOC(plan->padding = arena_string(&plan->arena, text.data, text.length));
    return NULL;
}

static bool is_surveyed(const struct analysis *analysis, const struct storage *storage)
{
    for (size_t index = analysis->demand.first_checked; index < analysis->input_count; index++) {
        if (analysis->inputs[index].at.storage == storage)
            return true;
    }
    return false;
}

/* Floats from outside, such as embeddings, can hold anything at a padded position. */
static status *check_float_inputs(struct analysis *analysis)
{
    analysis->demand.first_checked = analysis->input_count;
    for (size_t index = 0; index < analysis->plan->step_count; index++) {
        const struct step *step = analysis->facts[index].step;
        size_t inputs = step_attends(step) ? ATTEND_KEYS : step->call.input_count;

        for (size_t input = 0; !analysis->facts[index].is_hoisted && input < inputs; input++) {
            const struct tensor *tensor = &step->call.inputs[input];
            const struct storage *storage = step->operands[input].storage;
            struct key_entry entry;

            if (!storage || storage->kind != STORAGE_LIVE || !dtype_is_float(tensor->dtype) ||
                is_surveyed(analysis, storage))
                continue;
            for (size_t cursor = 0; plan_key_next(&analysis->plan->key, &cursor, &entry);) {
                if (entry.live_index == storage->place)
                    TRY(analysis_add_input(analysis, &entry.tensor,
                                           (struct operand){ step->operands[input].storage }));
            }
        }
    }
    return NULL;
}

static void add_survey_phases(const struct analysis *analysis, struct op_call *call)
{
    const struct demand *demand = &analysis->demand;
    double length = (double)demand->grid.length;
    double text_ns = 0;

    for (const struct link *link = analysis->links; link < analysis->links + demand->link_count; link++) {
        struct attend_mask mask = { .heads = 0 };

        if (link->is_masked && !link->twin_distance)
            mask = attend_mask_of(link->call);
        text_ns += 10 + length * (4 * COST_BYTE_NS + (double)(mask.heads * mask.queries) * COST_SCALAR_NS);
    }
    for (size_t index = demand->first_checked; index < analysis->input_count; index++)
        text_ns += (double)tensor_count(&analysis->inputs[index].tensor) / (double)demand->grid.texts;
    op_add_phase(call, OP_SERIAL, 1, (double)demand->table->bytes * COST_BYTE_NS);
    op_add_phase(call, OP_PARALLEL, demand->grid.texts, text_ns);
    call->scratch_bytes = (size_t)demand->grid.length * sizeof(float);
}

static status *new_survey(struct analysis *analysis, const struct node *node, struct step **out_step)
{
    struct plan *plan = analysis->plan;
    size_t count = analysis->input_count;
    struct step *step = ARENA_NEW(&plan->arena, struct step, 1);
    struct operand *operands = ARENA_NEW(&plan->arena, struct operand, count + 1);
    struct tensor *tensors = ARENA_NEW(&plan->arena, struct tensor, count + 1);

    TRY_ALLOC(step && operands && tensors);
    for (size_t index = 0; index < count; index++) {
        tensors[index] = analysis->inputs[index].tensor;
        operands[index] = analysis->inputs[index].at;
    }
    tensors[count] =
        tensor_dense(DTYPE_U8, &SHAPE(plan->demand->grid.texts, plan->demand->grid.length), NULL);
    operands[count].storage = plan->demand->table;
    *step = (struct step){
        .op = &op_survey,
        .position = plan->steps[0]->position,
        .call = { .node = node,
                  .inputs = tensors,
                  .input_count = count,
                  .outputs = tensors + count,
                  .output_count = 1,
                  .state = plan->demand,
                  .implementation = "needed rows" },
        .operands = operands,
    };
    add_survey_phases(analysis, &step->call);
    plan->max_operands = MAX(plan->max_operands, count + 1);
    *out_step = step;
    return NULL;
}

/* `places` has each step's new index, by its old one. The storages stay in order of their first step: those
 * of the hoisted steps and the table, which came last, move to the front. */
static void renew_lifetimes(struct planner *planner, const size_t *places, size_t survey_place)
{
    struct storage *early = NULL;
    struct storage **last_early = &early;
    struct storage **link = &planner->storages;

    for (struct storage *storage; (storage = *link);) {
        storage->first_step = storage->last_step = places[storage->first_step];
        if (storage->first_step > survey_place) {
            link = &storage->next;
            continue;
        }
        *link = storage->next;
        *last_early = storage;
        last_early = &storage->next;
    }
    *last_early = planner->storages;
    planner->storages = early;
    planner->last_storage = NULL;
    for (size_t index = 0; index < planner->plan->step_count; index++) {
        const struct step *step = planner->plan->steps[index];

        for (size_t input = 0; input < step->call.input_count; input++) {
            if (step->operands[input].storage)
                step->operands[input].storage->last_step = index;
        }
    }
}

static status *reorder_steps(struct analysis *analysis, struct step *survey)
{
    struct plan *plan = analysis->plan;
    size_t count = plan->step_count;
    size_t *places = ARENA_NEW(&analysis->planner->scratch, size_t, count + 1);
    size_t next = 0;

    TRY_ALLOC(places);
    TRY(ARRAY_RESERVE(plan->steps, plan->step_capacity, count + 1));
    for (size_t index = 0; index < count; index++) {
        if (!analysis->facts[index].is_hoisted)
            continue;
        /* Merged runs keep in step by their positions, which must not fall. */
        analysis->facts[index].step->position = survey->position;
        plan->steps[places[index] = next++] = analysis->facts[index].step;
    }
    plan->steps[places[count] = next++] = survey;
    for (size_t index = 0; index < count; index++) {
        if (!analysis->facts[index].is_hoisted)
            plan->steps[places[index] = next++] = analysis->facts[index].step;
    }
    plan->step_count = count + 1;

    renew_lifetimes(analysis->planner, places, places[count]);
    plan->demand->table->last_step = count;
    return NULL;
}

static status *rewrite_plan(struct analysis *analysis, const struct node *attention)
{
    struct plan *plan = analysis->plan;
    struct demand *demand = &analysis->demand;
    struct step *survey;

    for (size_t index = 0; index < plan->step_count; index++) {
        struct step_facts *facts = &analysis->facts[index];

        if (!facts_are_partial(facts))
            facts->rows = (struct step_rows){ SKIP_ATTENTION, SET_ALL, .spans = facts->rows.spans };
        if (facts->rows.set != SET_ALL || facts->has_spans)
            TRY_ALLOC(facts->step->rows = arena_copy(&plan->arena, &facts->rows, sizeof facts->rows));
    }
    TRY(check_float_inputs(analysis));
    TRY(storage_new(analysis->planner, demand_table_bytes(demand), &demand->table));
    TRY_ALLOC(demand->links =
                  arena_copy(&plan->arena, analysis->links, demand->link_count * sizeof *demand->links));
    TRY_ALLOC(plan->demand = arena_copy(&plan->arena, demand, sizeof *demand));
    TRY(new_survey(analysis, attention, &survey));
    return reorder_steps(analysis, survey);
}

status *planner_find_demand(struct planner *planner)
{
    struct plan *plan = planner->plan;
    const struct step *attention = first_attention(plan);
    const struct shape *shape = attention ? &attention->call.outputs[0].shape : NULL;

    if (!attention && has_unfused_attention(plan))
        plan->padding = "computed, because the attention is not of a form that fuses into one step";
    if (!shape || shape->rank < 3 || shape->dims[shape->rank - 2] < 2)
        return NULL;

    SCOPED_FINI(analysis_fini)
    struct analysis analysis = {
        .planner = planner,
        .plan = plan,
        .demand = { .grid = { shape->dims[0], shape->dims[shape->rank - 2] }, .set_count = SET_FIRST_FREE },
    };
    TRY_ALLOC(analysis.facts = ARENA_NEW(&planner->scratch, struct step_facts, plan->step_count));
    analysis_label(&analysis);
    TRY(analysis_link(&analysis));

    struct tally tally = count_products(&analysis);
    TRY(describe(&analysis, &tally));
    if (tally.partial_products == 0 && analysis.demand.output_count == 0)
        return NULL;
    return rewrite_plan(&analysis, attention->call.node);
}
