#include "engine/plan/analysis.h"

struct step_facts *analysis_producer(const struct analysis *analysis, const struct storage *storage)
{
    if (!storage || storage->kind == STORAGE_KNOWN || storage->kind == STORAGE_LIVE || storage->bytes == 0)
        return NULL;
    return &analysis->facts[storage->first_step];
}

bool analysis_has_tokens(const struct analysis *analysis, const struct storage *storage)
{
    const struct step_facts *producer = analysis_producer(analysis, storage);

    return producer && producer->rows.layout.inner_bytes &&
           producer->step->operands[producer->step->call.input_count].storage == storage;
}

bool analysis_input_map(const struct analysis *analysis, const struct step *step, size_t input,
                        struct token_map *out_map)
{
    const struct step_facts *producer = analysis_producer(analysis, step->operands[input].storage);

    return analysis_has_tokens(analysis, step->operands[input].storage) &&
           token_map_find(analysis->demand.grid, producer->rows.layout, &step->call.inputs[input],
                          step->operands[input].offset_bytes, out_map);
}

bool analysis_follows_input(const struct analysis *analysis, const struct step_facts *facts, size_t input)
{
    const struct op_call *call = &facts->step->call;
    const struct shape *shape = &call->inputs[input].shape;
    struct token_map map;

    return facts->rows.layout.inner_bytes && op_inputs_have(facts->rule.inputs, input) &&
           analysis_input_map(analysis, facts->step, input, &map) &&
           token_maps_agree(&map, shape, &facts->map, &call->outputs[0].shape);
}

/* The result's stride from one position to the next, or 0. */
static int64_t position_stride(const struct analysis *analysis, const struct step_facts *facts)
{
    const struct op_call *call = &facts->step->call;
    const struct tensor *result = &call->outputs[0];
    struct token_map map;

    if (facts->rule.skipping == SKIP_PRODUCT)
        return call->merge_rows == token_count(analysis->demand.grid) ? tensor_dim_from_end(result, 1) : 0;
    if (facts->rule.skipping == SKIP_ATTENTION)
        return result->shape.rank >= 3 ? result->strides[result->shape.rank - 2] : 0;
    for (size_t input = 0; input < call->input_count; input++) {
        int rank = call->inputs[input].shape.rank;

        if (!op_inputs_have(facts->rule.inputs, input) || rank > result->shape.rank ||
            !analysis_input_map(analysis, facts->step, input, &map))
            continue;
        for (int axis = 0; axis < rank; axis++) {
            if (map.steps[axis] == 1)
                return result->strides[axis + result->shape.rank - rank];
        }
    }
    if (facts->rule.starts_rows && call->phases[0].units == token_count(analysis->demand.grid))
        return tensor_count(result) / call->phases[0].units;
    return 0;
}

/* Whether the step's way of skipping fits the tokens of its result. */
static bool suits_rule(const struct analysis *analysis, const struct step_facts *facts,
                       struct token_layout layout)
{
    const struct op_call *call = &facts->step->call;
    const struct shape *shape = &call->outputs[0].shape;
    struct token_grid grid = analysis->demand.grid;

    if (facts->rule.mixes_last_axis && facts->map.steps[shape->rank - 1] != 0)
        return false;
    if (facts->rule.skipping == SKIP_ATTENTION)
        return shape->dims[0] == grid.texts && shape->dims[shape->rank - 2] == grid.length &&
               facts->map.steps[0] == (grid.texts > 1 ? grid.length : 0);
    if (facts->rule.skipping != SKIP_ROWS)
        return true;

    int64_t unit_bytes =
        (int64_t)facts->step->operands[call->input_count].storage->bytes / call->phases[0].units;
    return layout.inner_bytes % unit_bytes == 0;
}

static bool has_one_result(const struct analysis *analysis, const struct step_facts *facts)
{
    const struct op_call *call = &facts->step->call;
    const struct operand *results = facts->step->operands + call->input_count;

    for (size_t index = 1; !facts->rule.takes_scale && index < call->output_count; index++) {
        if (results[index].storage)
            return false;
    }
    return analysis_producer(analysis, results[0].storage) == facts;
}

static void label(const struct analysis *analysis, struct step_facts *facts)
{
    const struct tensor *result = &facts->step->call.outputs[0];
    struct token_grid grid = analysis->demand.grid;
    struct token_layout layout;

    if (row_rule_find(facts->step, &facts->rule) && has_one_result(analysis, facts) &&
        token_layout_find(grid, result, position_stride(analysis, facts), &layout) &&
        token_map_find(grid, layout, result, 0, &facts->map) && suits_rule(analysis, facts, layout))
        facts->rows = (struct step_rows){ facts->rule.skipping, .layout = layout, .walk = facts->rule.walk };
}

void analysis_label(struct analysis *analysis)
{
    for (size_t index = 0; index < analysis->plan->step_count; index++) {
        struct step_facts *facts = &analysis->facts[index];
        struct step *step = analysis->plan->steps[index];

        facts->step = step;
        facts->is_late = step->call.merge_rows > 0 || step_attends(step);
        for (size_t input = 0; input < step->call.input_count; input++) {
            const struct step_facts *producer = analysis_producer(analysis, step->operands[input].storage);

            facts->is_late |= producer && producer->is_late;
        }
        label(analysis, facts);
        facts->follows_attention = step_attends(step);
        for (size_t input = 0; input < step->call.input_count; input++)
            facts->follows_attention |=
                analysis_follows_input(analysis, facts, input) &&
                analysis_producer(analysis, step->operands[input].storage)->follows_attention;
    }
}
