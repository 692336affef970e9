/* The step that follows a plan's links with the masks of one run. Its first phase clears the table and
 * follows the links that reach across texts. Its second has a unit for each text. */
#include "engine/kernels/norm/rows.h"
#include "engine/ops/attention/attend.h"
#include "engine/plan/row_rules.h"

#include <math.h>
#include <string.h>

/* A key is hidden if its offset is this far below its query's highest. The weakest mask that exporters
 * write is -10000, and a weight is exactly zero from -104 on. */
#define HIDING_GAP 5000.0F

/* The score of a key that is left out is never known. It is taken to be within its gap while the scores
 * that are known, and the floats that come in, are this many times smaller than that gap. */
#define GAP_HEADROOM 16

/* Squares of larger floats overflow. */
#define ORDINARY 1e15F

static void mark_gate(const struct link *link, const struct tensor *values, uint8_t *flags)
{
    for (int64_t index = 0, count = tensor_count(values); index < count; index++) {
        if ((tensor_real(values, index) == 0) == (link->kind == LINK_ZERO))
            flags[strided_offset(values->shape.dims, link->map.steps, values->shape.rank, index)] =
                TOKEN_NEEDED;
    }
}

static void start_table(const struct op_call *call)
{
    const struct demand *demand = call->state;
    struct demand_table *table = call->outputs[0].data;

    memset(call->outputs[0].data, 0, demand_table_bytes(demand));
    memset(demand_set(demand, table, SET_ALL), TOKEN_NEEDED, (size_t)token_count(demand->grid));
    for (const struct link *link = demand->links; link < demand->links + demand->link_count; link++) {
        uint8_t *flags = demand_set(demand, table, link->to);

        if (link->kind == LINK_VIEW)
            token_map_mark(&link->map, link->shape, TOKEN_NEEDED, flags);
        else if (link->kind == LINK_PICKED)
            picks_mark(link->call, &link->map, &call->inputs[link->input], flags);
        else if (link->kind == LINK_NONZERO || link->kind == LINK_ZERO)
            mark_gate(link, &call->inputs[link->input], flags);
    }
}

struct survey {
    const struct op_call *call;
    const struct demand *demand;
    struct demand_table *table;
    int64_t text;
    int64_t length;
    float *offsets;
    float input_limit;
};

static uint8_t *flags_of(const struct survey *survey, size_t set)
{
    return demand_set(survey->demand, survey->table, set) + survey->text * survey->length;
}

static struct attend_span *span_of(const struct survey *survey, const struct link *link)
{
    return demand_spans(survey->demand, survey->table, link->spans) + survey->text;
}

static struct token_span find_span(const uint8_t *flags, int64_t length)
{
    struct token_span span = { 0, length };

    while (span.end > 0 && !(flags[span.end - 1] & TOKEN_NEEDED))
        span.end--;
    while (span.first < span.end && !(flags[span.first] & TOKEN_NEEDED))
        span.first++;
    return span;
}

/* Marks the keys whose offsets are not below `floor`, which includes NaN. Returns the highest of the rest. */
static float mark_visible(const float *restrict offsets, int64_t count, float floor, uint8_t *restrict flags)
{
    float highest = -INFINITY;

#pragma omp simd reduction(max : highest)
    for (int64_t key = 0; key < count; key++) {
        float hidden = offsets[key] < floor ? offsets[key] : -INFINITY;

        flags[key] |= offsets[key] < floor ? 0 : TOKEN_NEEDED;
        highest = hidden > highest ? hidden : highest;
    }
    return highest;
}

/* Returns the least gap by which a key is hidden. LINK_SEEN measures it from zero, so that a text whose mask
 * hides everything is all padding; to its own queries, such a mask hides nothing. */
static float mark_keys(const struct survey *survey, const struct link *link)
{
    struct op_call attention = *link->call;
    struct attend_mask mask = attend_mask_of(link->call);
    const uint8_t *queries = flags_of(survey, link->from);
    float gap = INFINITY;

    attention.inputs = survey->call->inputs + link->input;
    attention.input_count = ATTEND_EDIT_SHAPES;
    for (int64_t row = 0; row < mask.heads * mask.queries; row++) {
        if (mask.queries > 1 && !(queries[row % mask.queries] & TOKEN_NEEDED))
            continue;
        attend_offsets(&attention, survey->text, row / mask.queries, row % mask.queries, survey->offsets);

        float top = link->kind == LINK_SEEN ? 0 : SIMD_PICK(row_peak)(survey->offsets, survey->length);
        float hidden =
            mark_visible(survey->offsets, survey->length, top - HIDING_GAP, flags_of(survey, link->to));
        gap = fminf(gap, top - hidden);
    }
    return gap;
}

static bool need_the_same(const uint8_t *a, const uint8_t *b, int64_t count)
{
    uint8_t difference = 0;

#pragma omp simd reduction(| : difference)
    for (int64_t token = 0; token < count; token++)
        difference |= a[token] ^ b[token];
    return !(difference & TOKEN_NEEDED);
}

static void follow_keys(struct survey *survey, const struct link *link)
{
    const struct link *twin = link - link->twin_distance;
    const uint8_t *queries = flags_of(survey, link->from);
    uint8_t *keys = flags_of(survey, link->to);
    struct attend_span *span = span_of(survey, link);

    if (twin != link && need_the_same(queries, flags_of(survey, twin->from), survey->length)) {
        memcpy(keys, flags_of(survey, twin->to), (size_t)survey->length);
        *span = *span_of(survey, twin);
        return;
    }
    *span = (struct attend_span){ .queries = find_span(queries, survey->length),
                                  .keys = { 0, tensor_dim_from_end(&link->call->inputs[ATTEND_KEYS], 1) },
                                  .peak_limit = INFINITY };
    if (!link->is_masked || span->queries.first == span->queries.end)
        return;

    float gap = mark_keys(survey, link);
    span->keys = find_span(keys, survey->length);
    if (memchr(keys, 0, (size_t)survey->length))
        span->peak_limit = gap / GAP_HEADROOM;
    survey->input_limit = fminf(survey->input_limit, span->peak_limit);
}

static void follow_link(struct survey *survey, const struct link *link)
{
    const bool *wanted = survey->call->params;
    const uint8_t *from = flags_of(survey, link->from);
    const uint8_t *open = flags_of(survey, link->other);
    uint8_t *to = flags_of(survey, link->to);
    int64_t length = survey->length;

    if (link->kind == LINK_SEEN) {
        mark_keys(survey, link);
    } else if (link->kind == LINK_KEYS) {
        follow_keys(survey, link);
    } else if (link->kind == LINK_SPANNED) {
        struct token_span span = find_span(from, length);

#pragma omp simd
        for (int64_t token = span.first; token < span.end; token++)
            to[token] |= (from[token] & TOKEN_NEEDED) | TOKEN_READ;
    } else if (link->kind == LINK_SAME || link->kind == LINK_GATED ||
               (link->kind == LINK_OUTPUT && wanted[link->input])) {
#pragma omp simd
        for (int64_t token = 0; token < length; token++)
            to[token] |= from[token] & TOKEN_NEEDED ? open[token] | TOKEN_READ : 0;
    }
}

/* Each text checks its share of the elements. */
static bool is_ordinary(const struct survey *survey, const struct tensor *input)
{
    int64_t texts = survey->demand->grid.texts;
    int64_t first = share_start(tensor_count(input), texts, survey->text);
    int64_t end = share_start(tensor_count(input), texts, survey->text + 1);
    const float *floats = input->data;
    float limit = survey->input_limit;
    int unusual = 0;

    if (input->dtype != DTYPE_F32) {
        for (int64_t index = first; index < end; index++)
            unusual |= !(fabs(tensor_real(input, index)) <= limit);
        return !unusual;
    }
#pragma omp simd reduction(| : unusual)
    for (int64_t index = first; index < end; index++)
        unusual |= !(fabsf(floats[index]) <= limit);
    return !unusual;
}

static status *run_survey(const struct op_call *call, const struct op_work *work)
{
    const struct demand *demand = call->state;

    if (work->phase == 0) {
        start_table(call);
        return NULL;
    }
    for (int64_t text = work->begin; text < work->end; text++) {
        struct survey survey = { call,          demand,  call->outputs[0].data, text, demand->grid.length,
                                 work->scratch, ORDINARY };

        for (size_t index = 0; index < demand->link_count; index++)
            follow_link(&survey, &demand->links[index]);
        for (size_t index = demand->first_checked; index < call->input_count; index++) {
            if (!is_ordinary(&survey, &call->inputs[index]))
                atomic_store_explicit(&survey.table->doubted, true, memory_order_relaxed);
        }
    }
    return NULL;
}

const struct op op_survey = { .run = run_survey };
