#include "engine/kernels/attention/attention.h"
#include "engine/kernels/norm/rows.h"

#include <math.h>
#include <string.h>

static void apply_edit(const struct score_edit *edit, int64_t query, float *scores, int64_t count)
{
    if (edit->kind == SCORES_ADD && edit->key_stride == 1) {
        const float *terms = (const float *)edit->operand + query * edit->query_stride;

#pragma omp simd
        for (int64_t key = 0; key < count; key++)
            scores[key] += terms[key];
        return;
    }
    for (int64_t key = 0; key < count; key++) {
        float operand = score_edit_value(edit, query, key);

        if (edit->kind == SCORES_ADD)
            scores[key] += operand;
        else if (edit->kind == SCORES_MULTIPLY)
            scores[key] *= operand;
        else if (edit->kind == SCORES_DIVIDE)
            scores[key] /= operand;
        else if ((operand != 0) == (edit->kind == SCORES_FILL_WHERE_TRUE))
            scores[key] = edit->fill;
    }
}

void attention_edit_scores(const struct attention_head *head, int64_t query, float *scores)
{
    for (int index = 0; index < head->edit_count; index++)
        apply_edit(&head->edits[index], query, scores, head->key_count);
}

float attention_query(const struct attention_head *head, int64_t query, void *scratch)
{
    float *scores = (float *)((char *)scratch + GEMM_SCRATCH_BYTES);
    float *out = head->out + query * head->out_stride;
    struct gemm scoring = { 1,
                            head->key_count,
                            head->depth,
                            matrix_at(head->queries, query, 0),
                            matrix_transposed(head->keys),
                            scores,
                            .alpha = head->scale };
    struct gemm weighing = { 1,   head->value_depth, head->key_count, { scores, 0, 1 }, head->values,
                             out, .alpha = 1 };

    SIMD_PICK(gemm_f32)(&scoring, scratch);
    attention_edit_scores(head, query, scores);

    float peak = SIMD_PICK(row_peak)(scores, head->key_count);
    SIMD_PICK(softmax_row)(scores, scores, head->key_count, false);
    /* One NaN among the scores makes all the weights NaN. */
    if (isnan(scores[0]) && attention_zeroes_weights(head, query))
        memset(scores, 0, (size_t)head->key_count * sizeof *scores);
    SIMD_PICK(gemm_f32)(&weighing, scratch);
    return fabsf(peak);
}
