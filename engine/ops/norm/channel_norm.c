/* Batch, instance and group normalisation. They differ only in whose statistics a channel is given, so all
 * take three phases: measure each tile, settle each channel's coefficients, and apply those to each tile. */
#include "engine/kernels/norm/standardize.h"
#include "engine/ops/norm/stash.h"
#include "engine/ops/real.h"

#include <inttypes.h>
#include <math.h>

enum {
    INPUT_SCALE = 1,
    INPUT_BIAS,
    INPUT_MEAN,
    INPUT_VARIANCE,
};

enum {
    PHASE_MEASURE,
    PHASE_SETTLE,
    PHASE_APPLY,
};

enum {
    TILE_ELEMENTS = 4096,
    TILE_MIN_PIXELS = 64, /* Keeps a channels-last tile's moments small beside the tile. */
};

enum statistics {
    STATISTICS_GIVEN,
    STATISTICS_OF_BATCH,
    STATISTICS_OF_GROUP,
};

struct params {
    enum statistics statistics;
    float epsilon;
    float momentum;
    int64_t groups;       /* 0 for one a channel. */
    bool scale_per_group; /* Else per channel. */
    bool per_activation;  /* Each position of a sample is a channel of its own. */
};

/* A tile is a stretch of one sample's pixels: of all its channels if they come last, else of one. */
struct geometry {
    int64_t samples;
    int64_t channels;
    int64_t pixels;
    int64_t group_channels;
    int64_t tile_pixels;
    int64_t stretches;
    bool channels_last;
};

struct tile {
    int64_t offset;
    int64_t pixels;
    int64_t channels;
    int64_t first_channel; /* Counted through all samples. */
    struct moments *moments;
};

static status *parse_instance(const struct node *node, void *storage)
{
    *(struct params *)storage = (struct params){ STATISTICS_OF_GROUP, node_float(node, "epsilon", 1e-5F) };
    return NULL;
}

static status *parse_group(const struct node *node, void *storage)
{
    struct params *params = storage;

    TRY(parse_instance(node, params));
    params->groups = node_int(node, "num_groups", 0);
    params->scale_per_group = node->opset < 21;
    REQUIRE(params->groups > 0, "num_groups must be positive");
    return NULL;
}

static status *parse_batch(const struct node *node, void *storage)
{
    struct params *params = storage;
    bool training =
        node->opset >= 14 ? node_int(node, "training_mode", 0) != 0 : node_output(node, 1) != NULL;

    params->statistics = training ? STATISTICS_OF_BATCH : STATISTICS_GIVEN;
    params->epsilon = node_float(node, "epsilon", 1e-5F);
    params->momentum = node_float(node, "momentum", 0.9F);
    params->per_activation = node->opset < 9 && node_int(node, "spatial", 1) == 0;
    for (size_t index = 1; index < node->output_count; index++)
        REQUIRE(training || !node->outputs[index], "output %zu exists only in training mode", index);
    return NULL;
}

static int channel_axes_end(const struct op_call *call)
{
    int rank = call->inputs[0].shape.rank;

    return ((const struct params *)call->params)->per_activation ? rank : MIN(rank, 2);
}

static status *infer(struct op_call *call)
{
    static const char *const roles[] = { "the input", "the scale", "the bias", "the mean", "the variance" };
    const struct params *params = call->params;
    const struct tensor *x = &call->inputs[0];

    TRY(expect_rank(x, "the input", params->statistics == STATISTICS_OF_GROUP ? 2 : 1, SHAPE_MAX_RANK));

    int64_t channels = shape_product(&x->shape, 1, channel_axes_end(call));
    REQUIRE(params->groups == 0 || channels % params->groups == 0,
            "%" PRId64 " channels do not divide into %" PRId64 " groups", channels, params->groups);
    REQUIRE(params->statistics != STATISTICS_OF_BATCH || tensor_count(x) > 0,
            "an empty batch has no statistics");
    for (size_t index = 0; index < call->input_count; index++) {
        TRY(expect_real(&call->inputs[index], roles[index]));
        if (index > 0)
            TRY(expect_count(&call->inputs[index], roles[index],
                             params->scale_per_group ? params->groups : channels));
    }
    op_set_output(call, 0, x->dtype, &x->shape);
    for (size_t index = 1; index < call->output_count; index++)
        op_set_output(call, index, call->inputs[INPUT_MEAN].dtype, &call->inputs[INPUT_MEAN].shape);
    return NULL;
}

static status *lower(struct op_call *call)
{
    const struct params *params = call->params;
    const struct tensor *x = &call->inputs[0];
    struct geometry *geometry;

    TRY_ALLOC(geometry = op_new_state(call, sizeof *geometry));
    if (params->per_activation || !tensor_is_channels_last(x))
        TRY(op_require_dense(call, 0));
    tensor_set_order_like(&call->outputs[0], x);
    op_allow_in_place(call, 0);

    int64_t samples = x->shape.dims[0];
    int64_t channels = shape_product(&x->shape, 1, channel_axes_end(call));
    int64_t pixels = shape_product(&x->shape, channel_axes_end(call), x->shape.rank);
    bool channels_last = channels > 1 && (pixels == 1 || !tensor_is_dense(x));
    int64_t tile_pixels = channels_last ? MAX(TILE_ELEMENTS / channels, TILE_MIN_PIXELS) : TILE_ELEMENTS;
    *geometry = (struct geometry){ samples,      channels,
                                   pixels,       params->groups ? channels / params->groups : 1,
                                   tile_pixels,  divide_up(pixels, tile_pixels),
                                   channels_last };

    bool measures = params->statistics != STATISTICS_GIVEN;
    int64_t moments = measures ? samples * channels * geometry->stretches : 0;
    int64_t tiles = samples * geometry->stretches * (channels_last ? 1 : channels);
    int64_t sets = params->statistics == STATISTICS_OF_GROUP ? samples * channels : channels;
    int64_t groups = sets / geometry->group_channels;
    double tile_ns = 10 + (double)tensor_count(x) / (double)tiles * sizeof(float) * COST_BYTE_NS;
    call->temporary_bytes = (size_t)sets * 3 * sizeof(double) + (size_t)moments * sizeof(struct moments);
    op_add_phase(call, OP_PARALLEL, measures ? tiles : 0, tile_ns);
    op_add_phase(call, OP_PARALLEL, groups,
                 (double)(10 * sets + 4 * moments) / (double)groups * COST_SCALAR_NS);
    op_add_phase(call, OP_PARALLEL, tiles, 2 * tile_ns);
    return NULL;
}

static int64_t coefficient_sets(const struct op_call *call)
{
    const struct geometry *geometry = call->state;
    bool per_sample = ((const struct params *)call->params)->statistics == STATISTICS_OF_GROUP;

    return geometry->channels * (per_sample ? geometry->samples : 1);
}

/* The temporary holds all centres, all scales and all shifts, in the input's type; then the moments. */
static struct moments *find_moments(const struct op_call *call, const struct op_work *work, int64_t sample,
                                    int64_t stretch, int64_t channel)
{
    const struct geometry *geometry = call->state;
    struct moments *all = (struct moments *)((double *)work->temporary + 3 * coefficient_sets(call));

    return all + (sample * geometry->stretches + stretch) * geometry->channels + channel;
}

static int64_t stretch_pixels(const struct geometry *geometry, int64_t stretch)
{
    return MIN(geometry->tile_pixels, geometry->pixels - stretch * geometry->tile_pixels);
}

static struct tile find_tile(const struct op_call *call, const struct op_work *work, int64_t unit)
{
    const struct geometry *geometry = call->state;
    int64_t stretch = unit % geometry->stretches;
    int64_t channels = geometry->channels_last ? geometry->channels : 1;
    int64_t first = unit / geometry->stretches * channels;
    struct tile tile = { first * geometry->pixels + stretch * geometry->tile_pixels * channels,
                         stretch_pixels(geometry, stretch), channels, first };

    if (work->phase == PHASE_MEASURE)
        tile.moments =
            find_moments(call, work, first / geometry->channels, stretch, first % geometry->channels);
    return tile;
}

static void measure(const struct tensor *x, struct tile tile)
{
    if (x->dtype == DTYPE_F32) {
        if (tile.channels == 1)
            *tile.moments = SIMD_PICK(row_moments)(tensor_at(x, tile.offset), tile.pixels);
        else
            SIMD_PICK(column_moments)(tensor_at(x, tile.offset), tile.pixels, tile.channels, tile.moments);
        return;
    }
    for (int64_t channel = 0; channel < tile.channels; channel++) {
        const double *column = tensor_at(x, tile.offset + channel);
        struct moments moments = { 0 };

        for (int64_t pixel = 0; pixel < tile.pixels; pixel++)
            moments.mean += column[pixel * tile.channels];
        moments.mean /= (double)tile.pixels;
        for (int64_t pixel = 0; pixel < tile.pixels; pixel++)
            moments.squares += pow(column[pixel * tile.channels] - moments.mean, 2);
        tile.moments[channel] = moments;
    }
}

/* Merges the moments of the tiles that a group spans. Its first channel is counted through all samples. */
static void pool_moments(const struct op_call *call, const struct op_work *work, int64_t first,
                         double *out_mean, double *out_variance)
{
    const struct geometry *geometry = call->state;
    bool whole_batch = ((const struct params *)call->params)->statistics == STATISTICS_OF_BATCH;
    int64_t first_sample = first / geometry->channels;
    int64_t end_sample = whole_batch ? geometry->samples : first_sample + 1;
    double pivot = find_moments(call, work, first_sample, 0, first % geometry->channels)->mean;
    double count = (double)((end_sample - first_sample) * geometry->pixels * geometry->group_channels);
    double sum = 0;
    double squares = 0;

    for (int64_t sample = first_sample; sample < end_sample; sample++) {
        for (int64_t stretch = 0; stretch < geometry->stretches; stretch++) {
            const struct moments *moments =
                find_moments(call, work, sample, stretch, first % geometry->channels);
            double pixels = (double)stretch_pixels(geometry, stretch);

            for (int64_t channel = 0; channel < geometry->group_channels; channel++) {
                double distance = moments[channel].mean - pivot;

                sum += pixels * distance;
                squares += moments[channel].squares + pixels * distance * distance;
            }
        }
    }
    *out_mean = pivot + sum / count;
    *out_variance = fabs(squares - sum * sum / count) / count;
}

/* In training, the outputs after the first are the two running statistics and then the batch's own. */
static void report_statistic(const struct op_call *call, size_t input, int64_t channel, double measured)
{
    double momentum = ((const struct params *)call->params)->momentum;
    const struct tensor *running = op_output(call, input - INPUT_MEAN + 1);
    const struct tensor *saved = op_output(call, input - INPUT_MEAN + 3);

    if (running)
        real_store(running, channel,
                   real_load(&call->inputs[input], channel) * momentum + measured * (1 - momentum));
    if (saved)
        real_store(saved, channel, measured);
}

static void settle(const struct op_call *call, const struct op_work *work, int64_t group)
{
    const struct params *params = call->params;
    const struct geometry *geometry = call->state;
    struct tensor coefficients = { .dtype = call->inputs[0].dtype, .data = work->temporary };
    int64_t sets = coefficient_sets(call);
    int64_t first = group * geometry->group_channels;
    double mean;
    double variance;

    if (params->statistics == STATISTICS_GIVEN) {
        mean = real_load(&call->inputs[INPUT_MEAN], first);
        variance = real_load(&call->inputs[INPUT_VARIANCE], first);
    } else {
        pool_moments(call, work, first, &mean, &variance);
    }
    if (params->statistics == STATISTICS_OF_BATCH) {
        report_statistic(call, INPUT_MEAN, first, mean);
        report_statistic(call, INPUT_VARIANCE, first, variance);
    }

    double factor = 1 / sqrt(variance + params->epsilon);
    for (int64_t set = first; set < first + geometry->group_channels; set++) {
        int64_t index = params->scale_per_group ? group % params->groups : set % geometry->channels;

        real_store(&coefficients, set, mean);
        real_store(&coefficients, sets + set, factor * real_load(&call->inputs[INPUT_SCALE], index));
        real_store(&coefficients, 2 * sets + set, real_load(&call->inputs[INPUT_BIAS], index));
    }
}

static void apply(const struct op_call *call, const struct op_work *work, struct tile tile)
{
    const void *x = tensor_at(&call->inputs[0], tile.offset);
    void *y = tensor_at(&call->outputs[0], tile.offset);
    int64_t sets = coefficient_sets(call);

    if (call->inputs[0].dtype == DTYPE_F32) {
        const float *centre = (const float *)work->temporary + tile.first_channel % sets;
        struct affine affine = { centre, centre + sets, centre + 2 * sets };

        if (tile.channels == 1)
            SIMD_PICK(affine_row)(x, y, tile.pixels, affine);
        else
            SIMD_PICK(affine_columns)(x, y, tile.pixels, tile.channels, affine);
        return;
    }
    for (int64_t index = 0; index < tile.pixels * tile.channels; index++) {
        const double *centre =
            (const double *)work->temporary + tile.first_channel % sets + index % tile.channels;

        ((double *)y)[index] = (((const double *)x)[index] - *centre) * centre[sets] + centre[2 * sets];
    }
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    for (int64_t unit = work->begin; unit < work->end; unit++) {
        if (work->phase == PHASE_MEASURE)
            measure(&call->inputs[0], find_tile(call, work, unit));
        else if (work->phase == PHASE_SETTLE)
            settle(call, work, unit);
        else
            apply(call, work, find_tile(call, work, unit));
    }
    return NULL;
}

#define CHANNEL_NORM(inputs, outputs, parse_function)           \
    (&(const struct op){ .min_inputs = (inputs),                \
                         .max_inputs = (inputs),                \
                         .max_outputs = (outputs),              \
                         .strided_inputs = OP_INPUT(0),         \
                         .params_bytes = sizeof(struct params), \
                         .parse = (parse_function),             \
                         .expand = expand_stash_type,           \
                         .infer = infer,                        \
                         .lower = lower,                        \
                         .run = run })

OP_ROWS({ "", "BatchNormalization", 6, 13, CHANNEL_NORM(5, 5, parse_batch),
          "consumed_inputs epsilon is_test momentum spatial training_mode=0" },
        { "", "BatchNormalization", 14, 29, CHANNEL_NORM(5, 3, parse_batch),
          "epsilon momentum spatial=1 training_mode" },
        { "", "InstanceNormalization", 6, 29, CHANNEL_NORM(3, 1, parse_instance), "epsilon" },
        { "", "GroupNormalization", 18, 29, CHANNEL_NORM(3, 1, parse_group),
          "epsilon num_groups stash_type" });
