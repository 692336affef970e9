/* Each form of each kernel against plain loops over doubles, with every operand ending at a guard page. */
#include "engine/kernels/attention/attention.h"
#include "engine/kernels/norm/rows.h"
#include "tests/support/unit.h"

#include <float.h>
#include <math.h>

#define assert_near(actual, exact, error)                                            \
    do {                                                                             \
        if (!(fabs((actual) - (exact)) <= (error)))                                  \
            fail_msg("%s gave %.9g, not %.9g", isa_name(), (double)(actual), exact); \
    } while (0)

/* By rows, by columns, or with gaps both ways. */
static struct matrix random_matrix(int64_t rows, int64_t columns)
{
    int64_t layout = random_between(0, 3);
    int64_t row_stride = layout == 0   ? columns
                         : layout == 1 ? columns + 3
                         : layout == 2 ? 1
                                       : 2 * columns + 1;
    int64_t column_stride = layout < 2 ? 1 : layout == 2 ? rows : 2;
    int64_t count = rows && columns ? (rows - 1) * row_stride + (columns - 1) * column_stride + 1 : 0;

    return (struct matrix){ guarded_random_floats(count, 1), row_stride, column_stride };
}

static double element(struct matrix matrix, int64_t row, int64_t column)
{
    return *matrix_at(matrix, row, column).data;
}

static void check_products(void)
{
    for (int round = 0; round < 400; round++) {
        struct gemm gemm = { random_between(1, round % 50 ? 20 : 110), random_between(1, 70),
                             random_between(0, round % 40 ? 40 : 600) };
        int64_t count = gemm.m * gemm.n;
        const float *before = guarded_random_floats(count, 1);

        gemm.a = random_matrix(gemm.m, gemm.k);
        gemm.b = random_matrix(gemm.k, gemm.n);
        gemm.c = memcpy(guarded_bytes((size_t)count * sizeof(float)), before, (size_t)count * sizeof(float));
        gemm.c_row_stride = gemm.n;
        gemm.alpha = random_float(2);
        gemm.accumulate = random_bits() % 2;
        SIMD_PICK(gemm_f32)(&gemm, guarded_bytes(GEMM_SCRATCH_BYTES));
        for (int64_t index = 0; index < count; index++) {
            double sum = gemm.accumulate ? before[index] : 0;

            for (int64_t step = 0; step < gemm.k; step++)
                sum += gemm.alpha * element(gemm.a, index / gemm.n, step) *
                       element(gemm.b, step, index % gemm.n);
            assert_near(gemm.c[index], sum, 1e-4);
        }
    }
}

static void products_are_right_in_every_layout(void **state)
{
    for_each_isa(check_products);
}

static void check_softmax(int64_t count, int64_t columns, bool logarithm)
{
    const float *from = guarded_random_floats(count * columns, 30);
    float *to = guarded_random_floats(count * columns, 1);

    if (columns == 1)
        SIMD_PICK(softmax_row)(to, from, count, logarithm);
    else
        SIMD_PICK(softmax_columns)(to, from, count, columns, columns, logarithm);
    for (int64_t index = 0; index < count * columns; index++) {
        double sum = 0;

        for (int64_t other = index % columns; other < count * columns; other += columns)
            sum += exp((double)from[other] - from[index]);
        assert_near(to[index], logarithm ? -log(sum) : 1 / sum, logarithm ? 2e-5 : 1e-6);
    }
}

static void check_normalization(int64_t count)
{
    float *from = guarded_random_floats(count, 1);
    const float *scale = count % 3 ? guarded_random_floats(count, 1) : NULL;
    const float *bias = count % 5 ? guarded_random_floats(count, 1) : NULL;
    float *to = guarded_random_floats(count, 1);
    double mean = 0;
    double variance = 0;

    /* A mean far from zero would cancel in the one-pass formula. */
    for (int64_t index = 0; index < count; index++)
        mean += (from[index] += 100) / (double)count;
    for (int64_t index = 0; index < count; index++)
        variance += pow(from[index] - mean, 2) / (double)count;
    SIMD_PICK(normalize_row)(to, from, count, scale, bias, 0.25F);
    for (int64_t index = 0; index < count; index++)
        assert_near(to[index],
                    (from[index] - mean) / sqrt(variance + 0.25) * (scale ? scale[index] : 1) +
                        (bias ? bias[index] : 0),
                    1e-4);
}

static void check_rows(void)
{
    for (int64_t count = 1; count <= 140; count++) {
        check_softmax(count, 1, count % 2);
        check_softmax(5, count % 35 + 2, count > 70);
        check_normalization(count);
    }
    check_normalization(300001);
}

static void rows_are_right_at_every_length(void **state)
{
    for_each_isa(check_rows);
}

/* Hides the keys past a length or past the diagonal, and now and then all of them. */
static struct score_edit random_mask(int64_t queries, int64_t keys)
{
    bool causal = random_bits() % 2;
    int64_t rows = causal ? queries : 1;
    int64_t length = random_between(causal ? -1 : 0, keys);
    struct score_edit edit = { (enum score_edit_kind)random_between(SCORES_FILL_WHERE_TRUE - 1,
                                                                    SCORES_FILL_WHERE_FALSE),
                               NULL, causal ? keys : 0, 1, -FLT_MAX };
    float *addends = guarded_random_floats(rows * keys, 1);
    uint8_t *truths = guarded_bytes((size_t)(rows * keys));

    if (edit.kind < SCORES_FILL_WHERE_TRUE)
        edit.kind = SCORES_ADD;
    for (int64_t index = 0; index < rows * keys; index++) {
        bool hidden = index % keys >= length + index / keys;

        addends[index] = hidden ? -FLT_MAX : addends[index];
        truths[index] = hidden == (edit.kind == SCORES_FILL_WHERE_TRUE) ? 0x80 : 0;
    }
    edit.operand = edit.kind == SCORES_ADD ? (void *)addends : truths;
    return edit;
}

static double exact_score(const struct attention_head *head, int64_t query, int64_t key)
{
    const struct score_edit *edit = head->edits;
    int64_t index = query * edit->query_stride + key;
    double score = 0;

    for (int64_t step = 0; step < head->depth; step++)
        score += head->scale * element(head->queries, query, step) * element(head->keys, key, step);
    if (head->edit_count == 0)
        return score;
    if (edit->kind == SCORES_ADD)
        return score + ((const float *)edit->operand)[index];
    return (((const uint8_t *)edit->operand)[index] != 0) == (edit->kind == SCORES_FILL_WHERE_TRUE)
               ? edit->fill
               : score;
}

enum {
    MOST_KEYS = 300
};

static void check_query(const struct attention_head *head, int64_t query)
{
    double weights[MOST_KEYS];
    double peak = -INFINITY;
    double total = 0;

    for (int64_t key = 0; key < head->key_count; key++)
        peak = fmax(peak, weights[key] = exact_score(head, query, key));
    for (int64_t key = 0; key < head->key_count; key++)
        total += weights[key] = exp(weights[key] - peak);
    for (int64_t column = 0; column < head->value_depth; column++) {
        double sum = 0;

        for (int64_t key = 0; key < head->key_count; key++)
            sum += weights[key] / total * element(head->values, key, column);
        assert_near(head->out[query * head->out_stride + column], sum, head->in_bf16 ? 3e-2 : 1e-5);
    }
}

static void check_attention(void)
{
    for (int round = 0; round < 200; round++) {
        int64_t queries = random_between(1, 70);
        int64_t first = random_between(0, queries - 1);
        struct attention_head head = { .key_count = random_between(1, round % 10 ? 70 : MOST_KEYS),
                                       random_between(1, 35),
                                       random_between(1, 35),
                                       0.7F };

        head.queries = random_matrix(queries, head.depth);
        head.keys = random_matrix(head.key_count, head.depth);
        head.values = random_matrix(head.key_count, head.value_depth);
        head.edits[0] = random_mask(queries, head.key_count);
        head.edit_count = round % 4 != 0;
        head.in_bf16 =
            isa_has_bf16() && head.keys.column_stride == 1 && head.values.column_stride == 1 && round % 2;
        head.out = guarded_random_floats(queries * head.value_depth, 1);
        head.out_stride = head.value_depth;

        void *scratch = guarded_bytes(
            align_up(attention_scratch_bytes(head.key_count, head.depth, head.value_depth), 64));
        SIMD_PICK(attention_rows)(&head, first, queries - first, scratch);
        if (first > 0)
            attention_query(&head, --first, scratch);
        for (int64_t query = first; query < queries; query++)
            check_query(&head, query);
    }
}

static void attention_is_right_under_every_mask(void **state)
{
    for_each_isa(check_attention);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_are_right_in_every_layout),
        cmocka_unit_test(rows_are_right_at_every_length),
        cmocka_unit_test(attention_is_right_under_every_mask),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
