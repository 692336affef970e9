/* The kernels on channels-last pixels against their portable forms, at every tail of channels. Each operand
 * ends at a guard page. */
#include "engine/kernels/conv/depthwise.h"
#include "engine/kernels/conv/pool.h"
#include "engine/kernels/conv/requantize.h"
#include "engine/kernels/conv/winograd.h"
#include "tests/support/unit.h"

enum {
    MAX_CHANNELS = 82,
    MAX_ELEMENTS = 1 << 14,
};

static bool can_store(enum element element)
{
    return element != ELEMENT_BF16 || isa_in_use != ISA_AVX512 || isa_has_bf16();
}

/* Small integers, so that no form rounds. */
static struct pixels random_pixels(enum element element, int64_t count, int64_t channels)
{
    struct pixels pixels = { guarded_bytes((size_t)(count * channels * element_bytes(element))), element,
                             channels };

    for (int64_t index = 0; index < count * channels; index++)
        pixels_fill_portable(pixels_at(pixels, 0, index), 1,
                             (float)random_between(element == ELEMENT_U8 ? 0 : -7, 7));
    return pixels;
}

static float *random_floats(int64_t count)
{
    return random_pixels(ELEMENT_F32, 1, count).data;
}

/* Makes a call with the portable form, and again with the form in use, and compares what they leave in `out`.
 */
#define ASSERT_FORMS_AGREE(out, count, kernel, ...)                                     \
    do {                                                                                \
        static char expected[MAX_ELEMENTS * sizeof(float)];                             \
        size_t bytes = (size_t)((count) * (out).stride * element_bytes((out).element)); \
                                                                                        \
        memset((out).data, 1, bytes);                                                   \
        kernel##_portable(__VA_ARGS__);                                                 \
        memcpy(expected, (out).data, bytes);                                            \
        memset((out).data, 2, bytes);                                                   \
        SIMD_PICK(kernel)(__VA_ARGS__);                                                 \
        assert_memory_equal((out).data, expected, bytes);                               \
    } while (0)

static void for_each_tail(void (*check)(enum element element, int64_t channels))
{
    for (enum element element = ELEMENT_F32; element <= ELEMENT_I8; element++) {
        for (int64_t channels = 1; can_store(element) && channels <= MAX_CHANNELS; channels++) {
            check(element, channels);
            guarded_release_all();
        }
    }
}

/* Rows that overlap in the source, as the taps of neighbouring outputs do, to rows with gaps. */
static void check_copy_of_rows(enum element element, int64_t channels)
{
    size_t bytes = (size_t)(channels * element_bytes(element));
    struct pixels from = { random_pixels(element, 1, channels + 2).data, element, 1 };
    struct pixels to = { random_pixels(element, 1, 3 * channels + 2).data, element, channels + 1 };
    uint8_t *gap = pixels_at(to, 0, channels).data;

    *gap = 77;
    SIMD_PICK(pixels_copy)(to, from, 3, channels, 0);
    for (int64_t row = 0; row < 3; row++)
        assert_memory_equal(pixels_at(to, row, 0).data, pixels_at(from, row, 0).data, bytes);
    assert_int_equal(*gap, 77);
}

static void check_copy(enum element element, int64_t channels)
{
    bool integer = element_is_integer(element);
    int64_t planes = channels % PIXELS_MAX_PLANES + 1;
    struct pixels from = random_pixels(element, 3, channels);
    struct pixels to = random_pixels(integer ? ELEMENT_I16 : ELEMENT_F32, 3, channels);
    struct pixels planar = random_pixels(element, planes * channels * 4, 1);
    struct pixels mixed = random_pixels(to.element, channels * 4, planes);

    ASSERT_FORMS_AGREE(to, 3, pixels_copy, to, from, 3, channels, integer ? -5 : 0);
    ASSERT_FORMS_AGREE(from, 3, pixels_fill, from, 3 * channels, 3);
    ASSERT_FORMS_AGREE(mixed, channels * 4, pixels_interleave, mixed, planar, channels * 4, channels * 4,
                       planes, 0);
    check_copy_of_rows(element, channels);
}

static void check_depthwise(enum element element, int64_t channels)
{
    bool integer = element_is_integer(element);
    struct depthwise job = {
        .element = element,
        .zero = 2,
        .width = 7,
        .channels = channels,
        .pixel_stride = channels,
        .row_count = 3,
        .tap_stride = channels,
        .taps = random_between(0, 1) ? 3 : random_between(1, 13),
        .stride = random_between(1, 2),
        .dilation = 1,
        .left = random_between(-2, 0),
        .count = 5,
        .finish = { random_floats(channels),
                    .out = random_pixels(integer ? ELEMENT_I32 : element, 5, channels), -90, 90 },
    };

    job.weights_row_stride = job.taps * channels;
    job.weights = random_floats(3 * job.taps * channels);
    for (int row = 0; row < 3; row++)
        job.rows[row] = random_between(0, 4) ? random_pixels(element, job.width, channels).data : NULL;
    ASSERT_FORMS_AGREE(job.finish.out, job.count, depthwise_row, &job);
}

static void check_pool(enum element element, int64_t channels)
{
    struct pool_run run = {
        .input = random_pixels(element, 12, channels),
        .taps = { 1, 2, 2 },
        .tap_strides = { 0, 6 * channels, channels },
        .step = 2 * channels,
        .out = random_pixels(element, 3, channels),
        .count = 3,
        .channels = channels,
        .maximum = element_is_integer(element) || random_between(0, 1),
        .divisor = 4,
    };

    ASSERT_FORMS_AGREE(run.out, run.count, pool_pixels, &run);
}

static void check_requantize(enum element element, int64_t channels)
{
    struct requantize how = {
        .input_zero = 3,
        .column_sums = random_pixels(ELEMENT_I32, 1, channels).data,
        .weight_zeros = random_between(0, 1) ? random_pixels(ELEMENT_I32, 1, channels).data : NULL,
        .integer_bias = random_pixels(ELEMENT_I32, 1, channels).data,
        .input_scale = 0.5F,
        .weight_scales = random_floats(channels),
        .per_channel = true,
        .real_bias = random_floats(channels),
        .output_scale = 2,
        .low = -20,
        .high = 100,
        .output_zero = 20,
        .add = { .result_scale = 0.5F, .residual_scale = 2, .shift = 1, .low = -9, .high = 50, .zero = 9 },
        .out = random_pixels(element == ELEMENT_BF16 ? ELEMENT_I32 : element, 3, channels),
    };
    struct requantize_block block = {
        random_pixels(ELEMENT_I32, 3, channels), random_pixels(ELEMENT_I32, 1, 3).data, 0, 3, 0, channels,
    };

    if (element_is_integer(element) && random_between(0, 1))
        how.add.residual = random_pixels(element, 3, channels);
    ASSERT_FORMS_AGREE(how.out, block.count, requantize, &how, &block);
}

/* A tile that hangs over the end of its image. F(4x4) of floats rounds, and is left to the operator's tests.
 */
static void check_winograd_input(enum element element, int64_t channels)
{
    if (channels % WINOGRAD_CHANNEL_MULTIPLE != 0)
        return;
    bool integer = element_is_integer(element);
    struct winograd_tile tile = { integer ? 2 * (int)random_between(1, 2) : 2, 0, 1, 3, 4 };
    int64_t count = winograd_points(tile.side);
    struct pixels image = random_pixels(element, 12, channels);
    struct pixels points = random_pixels(integer ? ELEMENT_I16 : element, count, channels);
    void *padding = random_pixels(element, 1, channels).data;

    if (integer)
        ASSERT_FORMS_AGREE(points, count, winograd_integer_input, &tile, image, padding, 3, channels, points);
    else
        ASSERT_FORMS_AGREE(points, count, winograd_input, &tile, image, padding, channels, points);
}

static void (*current_check)(enum element element, int64_t channels);

static void check_every_tail(void)
{
    for_each_tail(current_check);
}

#define DEFINE_TEST(kernel)                                 \
    static void kernel##_agrees_with_portable(void **state) \
    {                                                       \
        current_check = check_##kernel;                     \
        for_each_isa(check_every_tail);                     \
    }

DEFINE_TEST(copy)
DEFINE_TEST(depthwise)
DEFINE_TEST(pool)
DEFINE_TEST(requantize)
DEFINE_TEST(winograd_input)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copy_agrees_with_portable),
        cmocka_unit_test(depthwise_agrees_with_portable),
        cmocka_unit_test(pool_agrees_with_portable),
        cmocka_unit_test(requantize_agrees_with_portable),
        cmocka_unit_test(winograd_input_agrees_with_portable),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
