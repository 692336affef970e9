/* Each form of the kernels of quantisation, normalisation, sampling, recurrence, Fourier transforms and
 * random numbers, against the formula in f64, at every tail length and beside a guard page. */
#include "engine/core/tensor.h"
#include "engine/kernels/conv/blend.h"
#include "engine/kernels/gemm/recurrent.h"
#include "engine/kernels/map/tensor_number.h"
#include "engine/kernels/norm/standardize.h"
#include "engine/kernels/quantize/quantize.h"
#include "engine/kernels/signal/fourier.h"
#include "engine/kernels/signal/random.h"
#include "tests/support/unit.h"

#include <complex.h>
#include <math.h>

/* Past four of the widest vectors. */
enum {
    MAX_COUNT = 70
};

static bool is_near(double actual, double expected)
{
    return fabs(actual - expected) <= 2e-5 * (1 + fabs(expected));
}

#define assert_near(actual, expected) assert_true(is_near(actual, expected))

static float *guarded_floats(int64_t count)
{
    return guarded_bytes((size_t)count * sizeof(float));
}

static void check_quantization_of(enum dtype dtype, int64_t count, bool per_element)
{
    double span = ldexp(1, 8 * (int)dtype_size(dtype));
    double lowest = dtype_is_signed_integer(dtype) ? -span / 2 : 0;
    int64_t sets = per_element ? count : 1;
    float *x = guarded_random_floats(count, (float)span);
    float *restored = guarded_floats(count);
    float *scales = guarded_floats(sets);
    struct tensor zero_points =
        tensor_dense(dtype, &SHAPE(sets), guarded_bytes((size_t)sets * dtype_size(dtype)));
    struct tensor levels =
        tensor_dense(dtype, &SHAPE(count), guarded_bytes((size_t)count * dtype_size(dtype)));
    struct quantization how = { dtype, scales, zero_points.data, per_element };

    for (int64_t set = 0; set < sets; set++) {
        scales[set] = 2 + random_float(1);
        memset(tensor_at(&zero_points, set), (int)random_between(0, 255), dtype_size(dtype));
    }
    SIMD_PICK(quantize_run)(x, levels.data, count, &how);
    SIMD_PICK(dequantize_run)(levels.data, restored, count, &how);
    for (int64_t at = 0; at < count; at++) {
        double zero_point = tensor_real(&zero_points, at % sets);
        double level = CLAMP(rintf(x[at] / scales[at % sets]) + zero_point, lowest, lowest + span - 1);

        assert_true(tensor_real(&levels, at) == level);
        assert_true(restored[at] == (float)(level - zero_point) * scales[at % sets]);
    }
}

static void check_quantization(int64_t count)
{
    static const enum dtype dtypes[] = { DTYPE_U8, DTYPE_I8, DTYPE_U16, DTYPE_I16 };
    float *x = guarded_random_floats(count, 5);
    struct value_range range = SIMD_PICK(range_with_zero)(x, count);
    struct value_range expected = { 0 };

    for (int64_t at = 0; at < count; at++)
        expected = (struct value_range){ MIN(expected.lowest, x[at]), MAX(expected.highest, x[at]) };
    assert_true(range.lowest == expected.lowest && range.highest == expected.highest);
    for (size_t index = 0; index < 2 * ARRAY_COUNT(dtypes); index++)
        check_quantization_of(dtypes[index / 2], count, index % 2);
}

static void assert_moments(struct moments actual, const float *x, int64_t count, int64_t stride)
{
    double mean = 0;
    double squares = 0;

    for (int64_t at = 0; at < count; at++)
        mean += x[at * stride] / (double)count;
    for (int64_t at = 0; at < count; at++)
        squares += pow(x[at * stride] - mean, 2);
    assert_near(actual.mean, mean);
    assert_near(actual.squares, squares);
}

static void check_standardization(int64_t count)
{
    const int64_t rows = 3;
    float *x = guarded_random_floats(rows * count, 2);
    float *y = guarded_floats(rows * count);
    float *row = guarded_floats(count);
    struct moments *moments = guarded_bytes((size_t)count * sizeof *moments);
    struct affine affine = { guarded_random_floats(count, 1), guarded_random_floats(count, 1),
                             guarded_random_floats(count, 1) };

    assert_moments(SIMD_PICK(row_moments)(x, rows * count), x, rows * count, 1);
    SIMD_PICK(column_moments)(x, rows, count, moments);
    SIMD_PICK(affine_columns)(x, y, rows, count, affine);
    SIMD_PICK(affine_row)(affine.shift, row, count, affine);
    for (int64_t at = 0; at < rows * count; at++) {
        int64_t column = at % count;

        assert_moments(moments[column], x + column, rows, count);
        assert_near(y[at], (x[at] - affine.centre[column]) * affine.scale[column] + affine.shift[column]);
        assert_near(row[column], (affine.shift[column] - *affine.centre) * *affine.scale + *affine.shift);
    }
}

static double sum_squares(const float *x, int64_t first, int64_t end)
{
    double sum = 0;

    for (int64_t at = first; at < end; at++)
        sum += (double)x[at] * x[at];
    return sum;
}

static void check_energy_norms(int64_t count)
{
    float *x = guarded_random_floats(count, 2);
    float *scale = guarded_random_floats(count, 2);
    float *by_row = guarded_floats(count);
    float *by_window = guarded_floats(count);

    SIMD_PICK(rms_normalize_row)(x, scale, by_row, count, 0.5F);
    SIMD_PICK(normalize_response)
    (&(struct response){ count, 1, 2, 2, 0.5F, 0.75F }, x, by_window, guarded_floats(count + 3));
    for (int64_t at = 0; at < count; at++) {
        assert_near(by_row[at], x[at] * scale[at] / sqrt(sum_squares(x, 0, count) / (double)count + 0.5));
        assert_near(by_window[at],
                    x[at] / pow(2 + 0.5 * sum_squares(x, MAX(at - 1, 0), MIN(at + 3, count)), 0.75));
    }
}

static void check_blend(int64_t count)
{
    float *from = guarded_random_floats(count + 9, 1);
    struct tap taps[2 * 5];

    for (size_t tap = 0; tap < ARRAY_COUNT(taps); tap++)
        taps[tap] = (struct tap){ 9 - (int64_t)tap, random_float(1) };
    for (int64_t tap_count = 0; tap_count <= 5; tap_count++) {
        float *to = guarded_floats(2 * count);
        struct blend blend = { DTYPE_F32, from, to, count, taps, tap_count, 2 };

        SIMD_PICK(blend_taps)(&blend);
        blend.accumulate = true;
        SIMD_PICK(blend_taps)(&blend);
        for (int64_t at = 0; at < 2 * count; at++) {
            const struct tap *own = taps + at / count * tap_count;
            double sum = 0;

            for (int64_t tap = 0; tap < tap_count; tap++)
                sum += own[tap].weight * from[own[tap].offset + at % count];
            assert_near(to[at], 2 * sum);
        }
    }
}

static void check_stretch(int64_t hidden)
{
    int64_t rows = random_between(1, 10);
    int64_t gates = random_between(1, 4);
    int64_t units = random_between(1, STRETCH_UNITS);
    const float *weights = guarded_random_floats(gates * units * hidden, 1);
    float *panels = guarded_floats(gates * STRETCH_UNITS * hidden);
    struct stretch_product product = { guarded_random_floats(rows * hidden, 1),
                                       rows,
                                       hidden,
                                       panels,
                                       gates,
                                       guarded_floats(rows * gates * STRETCH_UNITS),
                                       gates * STRETCH_UNITS };

    for (int64_t gate = 0; gate < gates; gate++, panels += STRETCH_UNITS * hidden)
        SIMD_PICK(stretch_pack)(panels, weights + gate * units * hidden, units, hidden);
    SIMD_PICK(stretch_multiply)(&product);
    for (int64_t index = 0; index < rows * gates * units; index++) {
        int64_t row = index / (gates * units);
        double sum = 0;

        for (int64_t at = 0; at < hidden; at++)
            sum += (double)product.states[row * hidden + at] * weights[index % (gates * units) * hidden + at];
        assert_near(product.products[index / units * STRETCH_UNITS + index % units], sum);
    }
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static void check_cells(int64_t count)
{
    struct cell_rule rule = { { { GATE_SIGMOID }, { GATE_TANH }, { GATE_SOFTSIGN } }, INFINITY };
    struct cell cell = { &rule,
                         count,
                         count,
                         guarded_random_floats(4 * count, 2),
                         .recurrent = guarded_random_floats(4 * count, 2),
                         .recurrent_stride = count,
                         .last = guarded_random_floats(count, 1),
                         .memory = guarded_floats(count) };
    cell_kernel *kernels[] = { SIMD_PICK(cell_rnn), SIMD_PICK(cell_gru), SIMD_PICK(cell_gru_reset),
                               SIMD_PICK(cell_lstm) };
    float *results[ARRAY_COUNT(kernels)];

    memcpy(cell.memory, cell.last, (size_t)count * sizeof(float));
    for (size_t kernel = 0; kernel < ARRAY_COUNT(kernels); kernel++) {
        cell.next = results[kernel] = guarded_floats(count);
        kernels[kernel](&cell);
    }
    for (int64_t at = 0; at < count; at++) {
        double sums[4];

        for (int64_t gate = 0; gate < 4; gate++)
            sums[gate] = cell.projected[gate * count + at] + cell.recurrent[gate * count + at];

        double memory = sigmoid(sums[2]) * cell.last[at] + sigmoid(sums[0]) * tanh(sums[3]);
        assert_near(results[0][at], sigmoid(sums[0]));
        assert_near(results[1][at], sigmoid(-sums[0]) * tanh(sums[2]) + sigmoid(sums[0]) * cell.last[at]);
        assert_near(results[2][at], sigmoid(sums[1]) * cell.last[at]);
        assert_near(results[3][at], sigmoid(sums[1]) * memory / (1 + fabs(memory)));
        assert_near(cell.memory[at], memory);
    }
}

static struct complex_array guarded_complex(int64_t count)
{
    size_t bytes = (size_t)count * sizeof(double);

    return (struct complex_array){ guarded_bytes(bytes), guarded_bytes(bytes) };
}

static void check_fourier(int64_t length)
{
    int64_t signals = random_between(1, 9);
    int64_t count = length * signals;
    struct fourier fourier = { length, signals, guarded_complex(length), guarded_complex(count),
                               guarded_complex(count) };
    const float *samples = guarded_random_floats(2 * count, 1);

    for (int64_t at = 0; at < count; at++) {
        fourier.roots.real[at / signals] = cos(2 * M_PI * (double)(at - at % signals) / (double)count);
        fourier.roots.imaginary[at / signals] = -sin(2 * M_PI * (double)(at - at % signals) / (double)count);
        fourier.data.real[at] = samples[at];
        fourier.data.imaginary[at] = samples[count + at];
    }
    SIMD_PICK(fourier_transform)(&fourier);
    for (int64_t at = 0; at < count; at++) {
        double complex sum = 0;

        for (int64_t time = 0, from = at % signals; time < length; time++, from += signals) {
            int64_t root = time * (at / signals) % length;

            sum += (samples[from] + I * samples[count + from]) *
                   (fourier.roots.real[root] + I * fourier.roots.imaginary[root]);
        }
        assert_true(cabs(fourier.data.real[at] + I * fourier.data.imaginary[at] - sum) < 1e-12);
    }
}

/* A stream is the same however it is cut and whatever the vectors' width, also where its counter carries. */
static void check_random(int64_t count)
{
    struct random_stream stream = { random_bits(), count % 2, 1, 0 };
    int64_t position = (INT64_C(1) << 32) - count / 2;
    float *drawn = guarded_floats(count);
    float alone;

    SIMD_PICK(random_draw)(&stream, position, drawn, count);
    for (int64_t at = 0; at < count; at++) {
        random_draw_portable(&stream, position + at, &alone, 1);
        assert_near(drawn[at], alone);
    }

    /* The first word of Threefry-2x32-20's known answer for a key and a counter of zero. */
    SIMD_PICK(random_draw)(&(struct random_stream){ .scale = 0x1p24F }, 0, &alone, 1);
    assert_int_equal((uint32_t)alone, 0x6b200159 >> 8);
}

static void (*check_one_count)(int64_t count);

static void check_every_count(void)
{
    for (int64_t count = 1; count <= MAX_COUNT; count++) {
        check_one_count(count);
        guarded_release_all();
    }
}

static void test_kernel(void **state)
{
    check_one_count = *state;
    for_each_isa(check_every_count);
}

#define KERNEL_TEST(check)                            \
    {                                                 \
#check, test_kernel, .initial_state = (check) \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        KERNEL_TEST(check_quantization), KERNEL_TEST(check_standardization), KERNEL_TEST(check_energy_norms),
        KERNEL_TEST(check_blend),        KERNEL_TEST(check_stretch),         KERNEL_TEST(check_cells),
        KERNEL_TEST(check_fourier),      KERNEL_TEST(check_random),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
