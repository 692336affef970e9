/* DFT and STFT. The last axis of their tensors holds a real part and, if its size is 2, an imaginary one. */
#include "engine/ops/real.h"
#include "engine/ops/signal/spectrum.h"

#include <inttypes.h>
#include <math.h>

enum {
    PHASE_ROOTS,
    PHASE_FILTER,
    PHASE_TRANSFORM,
};

enum {
    MAX_LENGTH = 1 << 24,
    BLOCK_SIGNALS = 8,
    BLOCK_SAMPLES = 1 << 15,
    /* A longer transform takes milliseconds, so each of its passes is cut into pieces. */
    LONG_SAMPLES = 1 << 18,
    PIECE_SAMPLES = 1 << 14,
};

enum {
    STFT_STEP = 1,
    STFT_WINDOW,
    STFT_LENGTH,
};

/* Where the signals lie in a tensor, in elements. They are numbered by an outer and an inner position. */
struct placement {
    int64_t outer_stride;
    int64_t inner_stride;
    int64_t sample_stride;
    int64_t samples;
    int64_t parts;
};

struct geometry {
    struct spectrum spectrum;
    bool inverse;
    bool mirrored; /* The input is the lower half of a real signal's spectrum. */
    bool windowed;
    int64_t signals;
    int64_t inner;
    int64_t block_signals;
    int64_t pieces; /* Of each pass of a long transform, or else 0. */
    struct placement from;
    struct placement to;
};

static status *new_geometry(struct op_call *call, int64_t length, int64_t parts,
                            struct geometry **out_geometry)
{
    const struct tensor *x = &call->inputs[0];

    TRY(expect_real(x, "the input"));
    REQUIRE(parts == 1 || parts == 2,
            "the input has shape %s; its last axis must be 1 for real numbers or 2 for complex ones",
            shape_text(&x->shape).text);
    REQUIRE(length > 0, "the transform's length is %" PRId64 "; it must be positive", length);
    if (length > MAX_LENGTH)
        return TOO_LARGE("a transform of %" PRId64 " samples is above the limit of %d", length, MAX_LENGTH);
    TRY_ALLOC(*out_geometry = op_new_state(call, sizeof **out_geometry));
    (*out_geometry)->spectrum = spectrum_for_length(length);
    return NULL;
}

static struct placement place_along_axis(const struct shape *shape, int axis)
{
    struct axis_split split = split_at_axis(shape, axis);
    int64_t parts = shape->dims[shape->rank - 1];

    return (struct placement){ split.size * split.inner, parts, split.inner, split.size, parts };
}

static status *infer_dft(struct op_call *call)
{
    const struct node *node = call->node;
    struct shape shape = call->inputs[0].shape;
    bool inverse = node_int(node, "inverse", 0) != 0;
    bool one_sided = node_int(node, "onesided", 0) != 0;
    struct geometry *geometry = NULL;
    int64_t named_axis = 0;
    int64_t length = 0;
    int axis = 0;

    TRY(expect_integer(op_input(call, 2), "axis", node->opset < 20 ? node_int(node, "axis", 1) : -2,
                       &named_axis));
    TRY(shape_axis(shape.rank, named_axis, &axis));
    REQUIRE(axis < shape.rank - 1, "the last axis holds the parts of a number, and cannot be transformed");
    TRY(expect_integer(op_input(call, 1), "dft_length",
                       inverse && one_sided ? 2 * (shape.dims[axis] - 1) : shape.dims[axis], &length));
    TRY(new_geometry(call, length, shape.dims[shape.rank - 1], &geometry));
    geometry->inverse = inverse;
    geometry->mirrored = inverse && one_sided;
    geometry->inner = shape_product(&shape, axis + 1, shape.rank - 1);
    geometry->signals = shape_product(&shape, 0, axis) * geometry->inner;
    geometry->from = place_along_axis(&shape, axis);
    shape.dims[axis] = one_sided && !inverse ? length / 2 + 1 : length;
    shape.dims[shape.rank - 1] = geometry->mirrored ? 1 : 2;
    TRY(shape_check(&shape));
    geometry->to = place_along_axis(&shape, axis);
    op_set_output(call, 0, call->inputs[0].dtype, &shape);
    return NULL;
}

static status *infer_stft(struct op_call *call)
{
    const struct tensor *x = &call->inputs[0];
    const struct tensor *window = op_input(call, STFT_WINDOW);
    struct geometry *geometry = NULL;
    int64_t step = 0;
    int64_t length = 0;

    /* PyTorch's exporter leaves out the last axis of a real signal. */
    TRY(expect_rank(x, "the signal", 2, 3));
    TRY(expect_integer(op_input(call, STFT_STEP), "frame_step", 0, &step));
    TRY(expect_integer(op_input(call, STFT_LENGTH), "frame_length",
                       window ? tensor_count(window) : x->shape.dims[1], &length));
    TRY(expect_real(window, "the window"));
    TRY(expect_count(window, "the window", length));
    REQUIRE(step > 0, "frame_step must be positive");
    REQUIRE(length <= x->shape.dims[1],
            "a frame of %" PRId64 " samples is longer than the signal, of %" PRId64, length,
            x->shape.dims[1]);

    int64_t parts = shape_product(&x->shape, 2, x->shape.rank);
    TRY(new_geometry(call, length, parts, &geometry));

    int64_t frames = (x->shape.dims[1] - length) / step + 1;
    int64_t bins = node_int(call->node, "onesided", 1) ? length / 2 + 1 : length;
    geometry->windowed = window != NULL;
    geometry->inner = frames;
    geometry->signals = x->shape.dims[0] * frames;
    geometry->from = (struct placement){ x->shape.dims[1] * parts, step * parts, parts, length, parts };
    geometry->to = (struct placement){ frames * bins * 2, bins * 2, 2, bins, 2 };
    op_set_output(call, 0, x->dtype, &SHAPE(x->shape.dims[0], frames, bins, 2));
    return NULL;
}

/* With the loading and the storing. */
static int64_t signal_passes(const struct geometry *geometry)
{
    return spectrum_transform_passes(&geometry->spectrum) + 2;
}

/* The threads share one signal at a time, which lies in the temporary after the tables. */
static void lower_long(struct op_call *call, struct geometry *geometry)
{
    const struct spectrum *spectrum = &geometry->spectrum;
    double piece_ns = PIECE_SAMPLES * 4 * COST_SCALAR_NS;

    geometry->block_signals = 1;
    geometry->pieces = divide_up(spectrum->padded_length, PIECE_SAMPLES);
    call->temporary_bytes += spectrum_scratch_bytes(spectrum);
    op_add_phase(call, OP_OWN_THREADS, spectrum_filter_passes(spectrum) * geometry->pieces, piece_ns);
    op_add_phase(call, OP_OWN_THREADS, geometry->signals * signal_passes(geometry) * geometry->pieces,
                 piece_ns);
}

static status *lower(struct op_call *call)
{
    struct geometry *geometry = (struct geometry *)call->state;
    const struct spectrum *spectrum = &geometry->spectrum;
    int64_t block = CLAMP(BLOCK_SAMPLES / spectrum->padded_length, 1, BLOCK_SIGNALS);

    call->temporary_bytes = spectrum_table_bytes(spectrum);
    op_add_phase(call, OP_PARALLEL, spectrum->padded_length, 20 * COST_SCALAR_NS);
    if (spectrum->padded_length > LONG_SAMPLES) {
        lower_long(call, geometry);
        return NULL;
    }
    geometry->block_signals = block;
    call->scratch_bytes = spectrum_scratch_bytes(spectrum) * (size_t)block;
    op_add_phase(call, OP_SERIAL, 1, spectrum_cost_ns(spectrum));
    op_add_phase(call, OP_PARALLEL, divide_up(geometry->signals, block),
                 spectrum_cost_ns(spectrum) * (double)block);
    return NULL;
}

static int64_t signal_offset(const struct geometry *geometry, const struct placement *placement,
                             int64_t signal)
{
    return signal / geometry->inner * placement->outer_stride +
           signal % geometry->inner * placement->inner_stride;
}

/* An inverse transform is a forward one between two conjugations. */
static void load_signal(const struct op_call *call, struct fourier *fourier, int64_t signal, int64_t lane)
{
    const struct geometry *geometry = call->state;
    const struct tensor *x = &call->inputs[0];
    int64_t length = geometry->spectrum.length;
    int64_t first = signal_offset(geometry, &geometry->from, signal);
    struct fourier_range range = fourier_next_pass(fourier, length);

    for (int64_t time = range.begin; time < range.end; time++) {
        bool reflected = geometry->mirrored && time > length / 2;
        int64_t sample = reflected ? length - time : time;
        int64_t offset = first + sample * geometry->from.sample_stride;
        double weight = geometry->windowed ? real_load(&call->inputs[STFT_WINDOW], time) : 1;
        bool given = sample < geometry->from.samples;
        double imaginary = given && geometry->from.parts == 2 ? weight * real_load(x, offset + 1) : 0;

        fourier->data.real[time * fourier->signals + lane] = given ? weight * real_load(x, offset) : 0;
        fourier->data.imaginary[time * fourier->signals + lane] =
            geometry->inverse != reflected ? -imaginary : imaginary;
    }
}

/* A negative real bin has the phase +pi in PyTorch, where models are trained. But its exporter spells atan2
 * with "imaginary > 0", which turns an exact zero into -pi. ONNX Runtime's zeroes are exact only for powers
 * of two, and exports of other lengths, such as Kokoro, rely on that. So there we lean to +pi, by far less
 * than a float's rounding. */
static double lean_of_negative_bins(const struct op_call *call)
{
    const struct geometry *geometry = call->state;
    int64_t length = geometry->spectrum.length;
    bool is_real_f32 = geometry->from.parts == 1 && call->inputs[0].dtype == DTYPE_F32;

    return is_real_f32 && !geometry->inverse && (length & (length - 1)) != 0 ? 0x1p-40 : 0;
}

static void store_signal(const struct op_call *call, struct fourier *fourier, int64_t signal, int64_t lane)
{
    const struct geometry *geometry = call->state;
    double scale = geometry->inverse ? 1 / (double)geometry->spectrum.length : 1;
    double imaginary_scale = geometry->inverse ? -scale : scale;
    double lean = lean_of_negative_bins(call);
    struct fourier_range range = fourier_next_pass(fourier, geometry->to.samples);
    int64_t offset =
        signal_offset(geometry, &geometry->to, signal) + range.begin * geometry->to.sample_stride;

    for (int64_t bin = range.begin; bin < range.end; bin++, offset += geometry->to.sample_stride) {
        int64_t at = bin * fourier->signals + lane;
        double real = fourier->data.real[at] * scale;
        double imaginary = fourier->data.imaginary[at] * imaginary_scale;

        if (lean > 0 && imaginary == 0 && real < 0 && isfinite(real))
            imaginary = lean * -real;
        real_store(&call->outputs[0], offset, real);
        if (geometry->to.parts == 2)
            real_store(&call->outputs[0], offset + 1, imaginary);
    }
}

static void run_unit(const struct op_call *call, const struct op_work *work, int64_t unit)
{
    const struct geometry *geometry = call->state;
    const struct spectrum *spectrum = &geometry->spectrum;
    int64_t pieces = geometry->pieces;
    int64_t passes = pieces ? signal_passes(geometry) : 0;
    int64_t first = pieces ? unit / pieces / passes : unit * geometry->block_signals;
    int64_t count = work->phase == PHASE_FILTER ? 1 : MIN(geometry->signals - first, geometry->block_signals);
    void *room = pieces ? (char *)work->temporary + spectrum_table_bytes(spectrum) : work->scratch;
    struct fourier fourier = spectrum_begin(spectrum, work->temporary, room, count);

    if (pieces) {
        fourier.pass = unit / pieces - first * passes;
        fourier.piece = unit % pieces;
        fourier.pieces = pieces;
    }
    if (work->phase == PHASE_FILTER) {
        spectrum_fill_filter(spectrum, work->temporary, &fourier);
        return;
    }
    for (int64_t lane = 0; lane < count; lane++)
        load_signal(call, &fourier, first + lane, lane);
    spectrum_transform(spectrum, work->temporary, &fourier);
    for (int64_t lane = 0; lane < count; lane++)
        store_signal(call, &fourier, first + lane, lane);
}

static status *run_units(const struct op_call *call, const struct op_work *work)
{
    for (int64_t unit = work->begin; unit < work->end; unit++)
        run_unit(call, work, unit);
    return NULL;
}

static status *spread_each_pass(const struct op_call *call, const struct op_work *work)
{
    const struct geometry *geometry = call->state;
    struct op_spread spread = { run_units, call, *work, call->phases[work->phase].unit_ns };

    for (; spread.work.begin < work->end; spread.work.begin = spread.work.end) {
        spread.work.end = MIN(round_up(spread.work.begin + 1, geometry->pieces), work->end);
        TRY(op_spread(&spread));
    }
    return NULL;
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    const struct geometry *geometry = call->state;

    if (work->phase != PHASE_ROOTS)
        return geometry->pieces ? spread_each_pass(call, work) : run_units(call, work);
    spectrum_fill_roots(&geometry->spectrum, work->temporary, work->begin, work->end);
    return NULL;
}

#define TRANSFORM(fewest_inputs, most_inputs, values, infer_function) \
    (&(const struct op){ .min_inputs = (fewest_inputs),               \
                         .max_inputs = (most_inputs),                 \
                         .value_inputs = (values),                    \
                         .infer = (infer_function),                   \
                         .lower = lower,                              \
                         .run = run })

OP_ROWS({ "", "DFT", 17, 19, TRANSFORM(1, 2, OP_INPUTS_FROM(1), infer_dft), "axis inverse onesided" },
        { "", "DFT", 20, 29, TRANSFORM(1, 3, OP_INPUTS_FROM(1), infer_dft), "inverse onesided" },
        { "", "STFT", 17, 29, TRANSFORM(2, 4, OP_INPUT(STFT_STEP) | OP_INPUT(STFT_LENGTH), infer_stft),
          "onesided" });
