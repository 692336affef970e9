#include "engine/ops/norm/long_rows.h"

#include "engine/kernels/norm/standardize.h"

#include <math.h>

enum {
    /* What row_moments() sums in f32. */
    RUN_ELEMENTS = 2048
};

struct measure {
    double count;
    double mean;
    double squares; /* Of the distances from the mean. */
};

void long_rows_lower(struct op_call *call, int64_t rows, int64_t pieces, size_t measure_bytes,
                     double piece_ns)
{
    call->temporary_bytes = (size_t)(rows * pieces) * measure_bytes;
    op_add_phase(call, OP_PARALLEL, rows * pieces, piece_ns / 2);
    op_add_phase(call, OP_PARALLEL, rows, (double)((size_t)pieces * measure_bytes) * COST_SCALAR_NS);
    op_add_phase(call, OP_PARALLEL, rows * pieces, piece_ns / 2);
}

void standardize_long_lower(struct op_call *call, int64_t size, double element_ns)
{
    long_rows_lower(call, tensor_count(&call->inputs[0]) / size, divide_up(size, PIECE_ELEMENTS),
                    sizeof(struct measure), PIECE_ELEMENTS * element_ns);
}

static struct measure join(struct measure a, struct measure b)
{
    double count = a.count + b.count;
    double distance = b.mean - a.mean;

    return (struct measure){ count, a.mean + distance * b.count / count,
                             a.squares + b.squares + distance * distance * a.count * b.count / count };
}

static struct measure measure_run(const struct tensor *x, int64_t first, int64_t count, bool subtracts_mean)
{
    struct measure measure = { (double)count };

    if (subtracts_mean && x->dtype == DTYPE_F32) {
        struct moments moments = SIMD_PICK(row_moments)(tensor_at(x, first), count);

        return (struct measure){ (double)count, moments.mean, moments.squares };
    }
    for (int64_t index = first; subtracts_mean && index < first + count; index++)
        measure.mean += real_load(x, index) / (double)count;
    for (int64_t index = first; index < first + count; index++) {
        double distance = real_load(x, index) - measure.mean;

        measure.squares += distance * distance;
    }
    return measure;
}

static struct measure measure_piece(const struct tensor *x, int64_t first, int64_t count, bool subtracts_mean)
{
    struct measure total = { 0 };

    for (int64_t done = 0; done < count; done += RUN_ELEMENTS)
        total = join(total, measure_run(x, first + done, MIN(count - done, RUN_ELEMENTS), subtracts_mean));
    return total;
}

void standardize_long_run(const struct op_call *call, const struct op_work *work,
                          const struct standardizer *standardizer)
{
    int64_t size = standardizer->size;
    int64_t pieces = divide_up(size, PIECE_ELEMENTS);
    struct measure *measures = work->temporary;

    for (int64_t unit = work->begin; unit < work->end; unit++) {
        int64_t row = work->phase == PHASE_JOIN ? unit : unit / pieces;
        int64_t done = unit % pieces * PIECE_ELEMENTS;
        int64_t count = MIN(size - done, PIECE_ELEMENTS);
        struct measure *whole = &measures[row * pieces];

        if (work->phase == PHASE_MEASURE) {
            measures[unit] =
                measure_piece(&call->inputs[0], row * size + done, count, standardizer->subtracts_mean);
        } else if (work->phase == PHASE_JOIN) {
            for (int64_t piece = 1; piece < pieces; piece++)
                *whole = join(*whole, whole[piece]);
        } else {
            standardizer->write(call, row, row * size + done, count, whole->mean,
                                1 / sqrt(whole->squares / whole->count + standardizer->epsilon));
        }
    }
}

void standardize_floats(float *to, const float *from, int64_t count, double mean, double factor,
                        const float *scale, const float *bias)
{
    const float centre = (float)mean;
    const float gain = (float)factor;
    const float shift = -0.0F;

    SIMD_PICK(affine_row)(from, to, count, (struct affine){ &centre, &gain, &shift });
    if (scale) {
#pragma omp simd
        for (int64_t index = 0; index < count; index++)
            to[index] *= scale[index];
    }
    if (bias) {
#pragma omp simd
        for (int64_t index = 0; index < count; index++)
            to[index] += bias[index];
    }
}
