/* Packing and the product, in every form, against plain loops. Each operand ends at a guard page. */
#include "base/half.h"
#include "engine/kernels/gemm/panel.h"
#include "tests/support/unit.h"

#include <math.h>

/* Small integers, which every type holds and sums exactly. */
static void *random_elements(enum element element, int64_t count, int lowest, int highest, float **out_values)
{
    void *data = guarded_bytes((size_t)(count * element_bytes(element)));

    *out_values = guarded_bytes((size_t)count * sizeof(float));
    for (int64_t index = 0; index < count; index++) {
        float value = (*out_values)[index] = (float)random_between(lowest, highest);

        if (element == ELEMENT_F32)
            ((float *)data)[index] = value;
        else if (element == ELEMENT_BF16)
            ((uint16_t *)data)[index] = f32_to_bf16(value);
        else if (element == ELEMENT_I16)
            ((int16_t *)data)[index] = (int16_t)value;
        else
            ((uint8_t *)data)[index] = (uint8_t)(int)value;
    }
    return data;
}

/* The strict product must not read the padding of a segment. */
static void multiply_beside_nan(const struct panel_product *product, int64_t channels, int64_t pixels)
{
    for (int64_t pixel = 0; product->element == ELEMENT_BF16 && channels % 2 && pixel < pixels; pixel++)
        ((uint16_t *)panel_row(&product->rows, pixel))[channels] = f32_to_bf16(NAN);
    SIMD_PICK(panel_multiply_strictly)(product, channels, true);
}

/* Each row is `taps` segments of `channels`, and overlaps the next like a window that slides. */
static void check_product(enum element element, int64_t rows, int64_t columns, int64_t channels, int64_t taps)
{
    bool integer = element_is_integer(element);
    enum element input_element = element == ELEMENT_I8 ? ELEMENT_U8 : element;
    int64_t words = divide_up(channels * element_bytes(element), PANEL_WORD_BYTES);
    int64_t pitch = words * PANEL_WORD_BYTES / element_bytes(element);
    int64_t stride = integer ? panel_columns() : columns;
    int64_t segments[] = { 0, words * PANEL_WORD_BYTES, 2 * words * PANEL_WORD_BYTES };
    size_t panel_bytes = (size_t)(taps * words * panel_columns() * PANEL_WORD_BYTES);
    void *panel = memset(guarded_bytes(panel_bytes), 0, panel_bytes);
    int32_t column_sums[PANEL_MAX_COLUMNS];
    float *weights;
    float *inputs;
    float *bias = NULL;
    float *residual = NULL;
    struct panel_source source = {
        NULL, integer ? ELEMENT_I8 : ELEMENT_F32, columns, channels, taps, 1, words
    };
    struct panel_product product = {
        .rows = { random_elements(input_element, (rows + taps - 1) * pitch, 0, integer ? 255 : 3, &inputs),
                  rows, words * PANEL_WORD_BYTES, NULL, segments, taps, words },
        .element = element,
        .panel = panel,
        .columns = columns,
        .prefetch = true,
        .finish = { .out = { guarded_bytes((size_t)(rows * stride) * 4), ELEMENT_F32, stride }, -50, 60 },
        .partial_sums = guarded_bytes((size_t)(rows * panel_columns() * PANEL_WORD_BYTES)),
    };

    source.data = random_elements(source.element, columns * channels * taps, integer ? -128 : -3,
                                  integer ? 127 : 3, &weights);
    if (!integer) {
        product.finish.bias = random_elements(ELEMENT_F32, columns, -9, 9, &bias);
        product.finish.residual =
            (struct pixels){ random_elements(element, rows * columns, -9, 9, &residual), element, columns };
    }
    SIMD_PICK(panel_pack)(&source, element, panel, column_sums);
    if (integer || random_between(0, 2))
        SIMD_PICK(panel_multiply)(&product);
    else
        multiply_beside_nan(&product, channels, rows + taps - 1);
    for (int64_t index = 0; index < rows * columns; index++) {
        int64_t row = index / columns;
        int64_t column = index % columns;
        const void *actual = pixels_at(product.finish.out, row, column).data;
        double sum = 0;

        for (int64_t depth = 0; depth < channels * taps; depth++)
            sum += (double)weights[column * channels * taps + depth] *
                   inputs[(row + depth % taps) * pitch + depth / taps];
        if (integer)
            assert_int_equal(*(const int32_t *)actual, (int32_t)sum);
        else
            assert_true(*(const float *)actual == CLAMP(sum + bias[column] + residual[index], -50, 60));
    }
    guarded_release_all();
}

static void check_element(enum element element)
{
    for (int64_t columns = 1; columns <= panel_columns(); columns++)
        check_product(element, random_between(1, 20), columns, random_between(1, 19), random_between(1, 3));
    for (int64_t rows = 1; rows <= 13; rows++)
        check_product(element, rows, panel_columns(), random_between(1, 19), random_between(1, 3));
    /* Several segments to a slice, and several slices to a segment. */
    check_product(element, 7, panel_columns(), 100, 3);
    check_product(element, 7, panel_columns() - 1, 4200, 2);
}

static void check_products(void)
{
    check_element(ELEMENT_F32);
    check_element(ELEMENT_I16);
    if (isa_has_bf16())
        check_element(ELEMENT_BF16);
    if (isa_has_vnni())
        check_element(ELEMENT_I8);
}

static void products_are_exact_at_every_tail(void **state)
{
    for_each_isa(check_products);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(products_are_exact_at_every_tail) };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
