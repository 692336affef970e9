/* Each form of a decoder's kernels against plain loops over doubles. Operands end at a guard page. */
#include "engine/kernels/attention/cached.h"
#include "engine/kernels/gemm/blocks.h"
#include "tests/support/unit.h"

static void assert_close(double actual, double exact, double error)
{
    if (!(fabs(actual - exact) <= error))
        fail_msg("%s gave %.9g, not %.9g", isa_name(), actual, exact);
}

static uint8_t *random_codes(int64_t count, bool are_largest)
{
    uint8_t *codes = (uint8_t *)guarded_random_floats(divide_up(count, 4), 1);

    for (int64_t index = 0; index < count; index++)
        codes[index] = are_largest ? 255 : (uint8_t)random_between(0, 255);
    return codes;
}

/* Whole numbers with 127 in every group lose nothing as bytes. */
static float *random_rows(int64_t rows, int64_t depth, bool are_largest)
{
    float *values = guarded_random_floats(rows * depth, 1);

    for (int64_t index = 0; index < rows * depth; index++)
        values[index] = are_largest || index % depth % 8 == 0 ? -127 : (float)random_between(-127, 127);
    return values;
}

static void check_sums(const struct block_product *product, const struct block_source *source,
                       const float *rows)
{
    const struct block_panels *panel = &product->panel;
    int64_t blocks = block_count(panel);

    for (int64_t at = 0; at < product->row_count * panel->width; at++) {
        int64_t column = at % panel->width;
        double sum = 0;
        double magnitude = 0;

        for (int64_t k = 0; k < panel->depth; k++) {
            int64_t block = k / panel->format.block_size;
            double code =
                block_code(source->codes, column * blocks * panel->format.block_size + k, panel->format.bits);
            double zero = block_source_zero(source, panel->format, blocks, column, block);
            double scaled =
                (double)rows[at / panel->width * panel->depth + k] * source->scales[column * blocks + block];

            sum += (code - zero) * scaled;
            magnitude += (code + fabs(zero)) * fabs(scaled);
        }
        /* The bound for a sum in f32. Equal terms come near it, since they all round one way. */
        assert_close(product->sums[at], sum, (double)(panel->depth + 8) * 0x1p-24 * magnitude);
    }
}

static void check_block_products(void)
{
    for (int round = 0; round < 54; round++) {
        struct block_format format = { 2 << round % 3, 8 << random_between(0, 5),
                                       (enum block_zeros)(round / 3 % 3) };
        struct block_panels panel = { NULL, format, random_between(1, 300), block_panel_columns() };
        int64_t scales = block_count(&panel) * panel.width;
        int64_t groups = divide_up(panel.depth, block_group_size(format));
        int64_t count = random_between(1, 15);
        struct block_source source = {
            .codes = random_codes(scales * format.block_size * format.bits / 8, round < 9),
            .scales = guarded_random_floats(scales, 1),
            .zeros = guarded_random_floats(scales, 4),
        };
        float *rows = random_rows(count, panel.depth, round < 9);
        struct block_group *bytes =
            (void *)guarded_random_floats(count * groups * (int64_t)sizeof *bytes / 4, 1);
        float *packed = guarded_random_floats(block_panel_bytes(&panel) / 4, 1);

        blocks_pack(&panel, &source, panel.width, packed);
        panel.data = (const char *)packed;

        struct block_product product = {
            panel, rows, count, panel.depth * 4, guarded_random_floats(count * panel.width, 1), panel.width
        };
        SIMD_PICK(blocks_multiply_floats)(&product, guarded_random_floats(BLOCK_FLOAT_RUN * panel.width, 1));
        check_sums(&product, &source, rows);

        for (int64_t row = 0; row < count; row++) {
            const float *from = rows + row * panel.depth;

            SIMD_PICK(blocks_quantize_row)(bytes + row * groups, from, panel.depth, format);
        }
        product.rows = bytes;
        product.row_stride_bytes = groups * (int64_t)sizeof *bytes;
        product.sums = guarded_random_floats(count * panel.width, 1);
        SIMD_PICK(blocks_multiply_bytes)(&product);
        check_sums(&product, &source, rows);
    }
}

static void block_products_are_right_in_every_format(void **state)
{
    for_each_isa(check_block_products);
}

enum {
    MAX_HEAD_SIZE = 200
};

static void check_query(const struct cached_head *head, const struct cached_query *query)
{
    double sums[MAX_HEAD_SIZE] = { 0 };
    double total = 0;

    for (int64_t key = query->first_key; key < query->end_key; key++) {
        double score = 0;

        for (int64_t at = 0; at < head->size; at++)
            score += (double)query->query[at] * head->keys[key * head->size + at];

        double weight = exp(score * head->scale);
        total += weight;
        for (int64_t at = 0; at < head->size; at++)
            sums[at] += weight * head->values[key * head->size + at];
    }
    for (int64_t at = 0; at < head->size; at++)
        assert_close(query->out[at], total > 0 ? sums[at] / total : 0, 2e-5);
}

static void check_token(const struct cached_head *head, int64_t keys, const float *queries, int64_t count)
{
    int64_t size = head->size;
    void *partials = guarded_random_floats(2 * count * partial_attention_bytes(size) / 4, 1);
    int64_t first = random_between(0, keys);
    int64_t middle = random_between(first, keys);

    SIMD_PICK(cached_attend_token)
    (head, &(struct token_queries){ queries, count, size, first, middle }, partials);
    SIMD_PICK(cached_attend_token)
    (head, &(struct token_queries){ queries, count, size, middle, keys },
     partial_attention_at(partials, size, count));
    for (int64_t index = 0; index < count; index++) {
        struct cached_query query = { queries + index * size, guarded_random_floats(size, 1), first, keys };

        SIMD_PICK(cached_combine)(partial_attention_at(partials, size, index), 2, count, size, query.out);
        check_query(head, &query);
    }
}

static void check_cached_attention(void)
{
    for (int round = 0; round < 24; round++) {
        int64_t size = round % 2 ? 64 << round / 2 % 2 : random_between(1, MAX_HEAD_SIZE);
        int64_t keys = random_between(1, round % 3 ? 40 : 300);
        int64_t count = random_between(1, attention_block_queries());
        struct cached_head head = { guarded_random_floats(keys * size, 1),
                                    guarded_random_floats(keys * size, 1), size, 0.5F };
        const float *from = guarded_random_floats(count * size, 1);
        float *out = guarded_random_floats(count * size, 1);
        struct cached_query queries[ATTENTION_MAX_BLOCK];

        for (int64_t index = 0; index < count; index++) {
            int64_t first = round % 4 ? 0 : random_between(0, keys);

            queries[index] = (struct cached_query){ from + index * size, out + index * size, first,
                                                    random_between(first, keys) };
        }
        SIMD_PICK(cached_attend_block)
        (&head, queries, count, guarded_random_floats((int64_t)cached_scratch_bytes(size) / 4, 1));
        for (int64_t index = 0; index < count; index++)
            check_query(&head, &queries[index]);
        check_token(&head, keys, from, MIN(count, 5));
    }
}

static void attention_over_a_cache_sees_each_querys_span(void **state)
{
    for_each_isa(check_cached_attention);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(block_products_are_right_in_every_format),
        cmocka_unit_test(attention_over_a_cache_sees_each_querys_span),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
