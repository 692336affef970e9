/* The method for any convolution, on oneDNN. It gathers the taps of a fixed number of outputs,
 * so one primitive and one packing serve every rank, size, stride, dilation and padding. */
#include "engine/dnnl/convolution.h"
#include "engine/ops/conv/conv.h"

#include <string.h>

enum {
    MAX_BLOCK_PIXELS = 96,
    /* Layers with more weights than this work on small images, which must still give each thread a block. */
    MANY_WEIGHTS = 256 << 10,
    SHORT_BLOCK_PIXELS = 32,
    BLOCK_ELEMENTS = 128 << 10, /* Of the gathered input: it stays in L2. */
    BLOCK_PRODUCTS = 128 << 20, /* A few milliseconds. */
};

/* Outputs are rounded up to a whole block, so it is no larger than needed to reuse the weights well. */
static struct gathered_conv describe(const struct conv_filter *filter)
{
    int64_t gathered = MAX(filter->groups * conv_depth(filter), 1);
    int64_t pixels = MIN(BLOCK_ELEMENTS / gathered, BLOCK_PRODUCTS / gathered / MAX(filter->columns, 1));
    int64_t most = gathered * filter->columns > MANY_WEIGHTS ? SHORT_BLOCK_PIXELS : MAX_BLOCK_PIXELS;

    return (struct gathered_conv){
        .pixels = CLAMP(pixels, 1, most),
        .groups = filter->groups,
        .channels = filter->channels,
        .columns = filter->columns,
        .taps = filter->taps,
        .transposed = filter->transposed,
        .element = filter->element,
    };
}

static bool runs_on_library(const struct conv_filter *filter)
{
    return filter->dtype != DTYPE_F64 && filter->channels > 0;
}

static size_t gathered_element_bytes(const struct conv_filter *filter)
{
    return filter->element == ELEMENT_BF16 ? 2 : dtype_size(filter->dtype);
}

/* Integer weights start with the sum of each output channel. */
static size_t column_sums_bytes(const struct conv_filter *filter)
{
    size_t bytes = (size_t)conv_output_channels(filter) * sizeof(int32_t);

    return filter->element == ELEMENT_I8 ? align_up(bytes, BUFFER_ALIGNMENT) : 0;
}

static status *packed_bytes(const struct conv_filter *filter, const struct op_env *env, size_t *out_bytes)
{
    struct gathered_conv conv = describe(filter);
    struct gathered_conv_facts facts;

    *out_bytes = (size_t)(conv_output_channels(filter) * conv_depth(filter)) * sizeof(double);
    if (runs_on_library(filter)) {
        TRY(gathered_conv_facts(env->code_cache, &conv, &facts));
        *out_bytes = column_sums_bytes(filter) + facts.weights_bytes;
    }
    return NULL;
}

/* As [output channel][tap][channel]. */
static void pack_doubles(const struct conv_filter *filter, const double *weights, double *packed)
{
    for (int64_t out = 0; out < conv_output_channels(filter); out++) {
        int64_t first_channel = out / filter->columns * filter->channels;

        for (int64_t tap = 0; tap < filter->taps; tap++) {
            for (int64_t channel = 0; channel < filter->channels; channel++) {
                int64_t pair = filter->transposed
                                   ? (first_channel + channel) * filter->columns + out % filter->columns
                                   : out * filter->channels + channel;

                *packed++ = weights[pair * filter->taps + tap];
            }
        }
    }
}

static void sum_columns(const struct conv_filter *filter, const int8_t *weights, int32_t *sums)
{
    int64_t depth = conv_depth(filter);

    for (int64_t out = 0; out < conv_output_channels(filter); out++, weights += depth) {
        int32_t sum = 0;

#pragma omp simd reduction(+ : sum)
        for (int64_t index = 0; index < depth; index++)
            sum += weights[index];
        sums[out] = sum;
    }
}

static status *pack(const struct conv_filter *filter, const struct op_env *env,
                    const struct conv_weights *weights, void *packed)
{
    struct gathered_conv conv = describe(filter);

    if (filter->element == ELEMENT_I8)
        sum_columns(filter, weights->values.data, packed);
    if (runs_on_library(filter))
        return gathered_conv_pack(env->code_cache, &conv, weights->values.data,
                                  (char *)packed + column_sums_bytes(filter));
    if (filter->dtype == DTYPE_F64)
        pack_doubles(filter, weights->values.data, packed);
    return NULL;
}

struct general {
    struct gathered_conv conv;
    size_t sums_offset;
    size_t scratchpad_offset;
    char name[OP_IMPLEMENTATION_BYTES];
};

static status *lower(struct op_call *call, struct conv_plan *plan)
{
    const struct conv_filter *filter = &plan->filter;
    struct general *general = op_allocate(call, 1, sizeof *general);
    struct gathered_conv_facts facts = { .name = "plain" };

    TRY_ALLOC(plan->detail = general);
    general->conv = describe(filter);
    if (runs_on_library(filter))
        TRY(gathered_conv_facts(call->env->code_cache, &general->conv, &facts));
    memcpy(general->name, facts.name, MIN(sizeof facts.name, sizeof general->name - 1));
    call->implementation = general->name;

    int64_t pixels = general->conv.pixels;
    int64_t gathered = pixels * filter->groups * conv_depth(filter);
    size_t sums_bytes = (size_t)(pixels * conv_output_channels(filter)) * sizeof(float);
    general->sums_offset = align_up((size_t)gathered * gathered_element_bytes(filter), BUFFER_ALIGNMENT);
    general->scratchpad_offset = general->sums_offset + align_up(sums_bytes, BUFFER_ALIGNMENT);
    call->scratch_bytes = general->scratchpad_offset + facts.scratchpad_bytes;

    double product_ns = runs_on_library(filter) ? 2 * COST_FLOP_NS : COST_SCALAR_NS;
    op_add_phase(call, OP_PARALLEL, divide_up(plan->window.batch * window_outputs(&plan->window), pixels),
                 (double)gathered * (double)filter->columns * product_ns +
                     (double)(pixels * filter->taps) * 5 * COST_SCALAR_NS);
    return NULL;
}

static char *gather_pixel(const struct conv_job *job, struct window_place place, char *to)
{
    const struct conv_filter *filter = &job->plan->filter;
    const struct window *window = &job->plan->window;
    const struct window_axis *axes = window->axes;
    int64_t channels = job->input.stride;
    size_t bytes = (size_t)channels * gathered_element_bytes(filter);
    enum element element = conv_input_element(filter);
    int32_t shift = conv_input_shift(job);

    for (int64_t row = 0; channels > 0 && row < axes[0].taps * axes[1].taps; row++) {
        int64_t z = window_source(&axes[0], filter->transposed, place.at[0], row / axes[1].taps);
        int64_t y = window_source(&axes[1], filter->transposed, place.at[1], row % axes[1].taps);

        for (int64_t tap = 0; tap < axes[2].taps; tap++, to += bytes) {
            int64_t x = window_source(&axes[2], filter->transposed, place.at[2], tap);
            int64_t from = window_input_row(window, place.image, z, y) + x;
            struct pixels gathered = { to, element, channels };

            if (z < 0 || y < 0 || x < 0)
                memset(to, job->input_zero + shift, bytes);
            else if (job->input.element == element)
                memcpy(to, (const char *)job->input.data + (size_t)from * bytes, bytes);
            else
                SIMD_PICK(pixels_copy)(gathered, pixels_at(job->input, from, 0), 1, channels, (float)shift);
        }
    }
    return to;
}

static void multiply_doubles(const struct conv_job *job, const double *gathered, int64_t pixel)
{
    const struct conv_filter *filter = &job->plan->filter;
    const double *weights = job->weights;
    const double *bias = (const void *)job->finish.bias;
    double *results = (double *)job->finish.out.data + pixel * conv_output_channels(filter);

    for (int64_t out = 0; out < conv_output_channels(filter); out++) {
        double sum = bias ? bias[out] : 0;

        for (int64_t tap = 0; tap < filter->taps; tap++, weights += filter->channels) {
            const double *inputs =
                gathered + (tap * filter->groups + out / filter->columns) * filter->channels;

#pragma omp simd reduction(+ : sum)
            for (int64_t channel = 0; channel < filter->channels; channel++)
                sum += inputs[channel] * weights[channel];
        }
        results[out] = sum;
    }
}

static void finish_block(const struct conv_job *job, struct pixels sums, int64_t first, int64_t count)
{
    if (job->plan->filter.element == ELEMENT_I8) {
        struct requantize_block block = { sums, NULL, first, count, 0, sums.stride };
        struct requantize how = job->requantize;

        how.column_sums = job->weights;
        how.input_zero = job->input_zero + conv_input_shift(job);
        SIMD_PICK(requantize)(&how, &block);
    } else {
        struct finish finish = finish_at(&job->finish, first, 0);

        SIMD_PICK(pixels_finish)(&finish, sums, count, sums.stride);
        conv_activate(job, first, count, 0, sums.stride);
    }
}

static status *run_block(const struct conv_job *job, int64_t first, int64_t count, char *scratch)
{
    const struct conv_filter *filter = &job->plan->filter;
    const struct general *general = job->plan->detail;
    int64_t channels = conv_output_channels(filter);
    struct pixels sums = { scratch + general->sums_offset, ELEMENT_F32, channels };
    const struct window *window = &job->plan->window;
    struct window_place place = window_place_of(window, first);
    char *end = scratch;

    if (filter->dtype == DTYPE_F64) {
        for (int64_t pixel = first; pixel < first + count; pixel++, window_advance(window, &place)) {
            gather_pixel(job, place, scratch);
            multiply_doubles(job, (const double *)scratch, pixel);
        }
        return NULL;
    }
    for (int64_t pixel = first; pixel < first + count; pixel++, window_advance(window, &place))
        end = gather_pixel(job, place, end);
    memset(end, 0, (size_t)((char *)sums.data - end));
    if (runs_on_library(filter))
        TRY(gathered_conv_run(job->env->code_cache, &general->conv, scratch,
                              (const char *)job->weights + column_sums_bytes(filter), sums.data,
                              scratch + general->scratchpad_offset));
    else
        SIMD_PICK(pixels_fill)(sums, count * channels, 0);
    finish_block(job, sums, first, count);
    return NULL;
}

static status *run(const struct conv_job *job, const struct op_work *work)
{
    const struct general *general = job->plan->detail;
    int64_t total = job->plan->window.batch * window_outputs(&job->plan->window);
    int64_t pixels = general->conv.pixels;

    for (int64_t block = work->begin; block < work->end; block++)
        TRY(run_block(job, block * pixels, MIN(pixels, total - block * pixels), work->scratch));
    return NULL;
}

const struct conv_method conv_general = { "general", packed_bytes, pack, lower, run };
