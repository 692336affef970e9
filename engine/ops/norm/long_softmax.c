/* A piece is a block of rows of one strip of columns. A contiguous row is folded into such a strip, so that
 * the same kernels serve it, and the measures of its columns are then joined too. */
#include "engine/kernels/norm/rows.h"
#include "engine/ops/norm/long_rows.h"

#include <math.h>

enum {
    PIECE_ROWS = PIECE_ELEMENTS / SOFTMAX_STRIP
};

struct block {
    int64_t offset;
    int64_t rows;
    int64_t columns;
    int64_t stride;
};

typedef struct softmax_measure strip_measures[SOFTMAX_STRIP];

static int64_t count_pieces(const struct axis_split *split)
{
    return divide_up(split->size, split->inner == 1 ? PIECE_ELEMENTS : PIECE_ROWS);
}

void softmax_long_lower(struct op_call *call, const struct axis_split *split, double element_ns)
{
    long_rows_lower(call, split->outer * divide_up(split->inner, SOFTMAX_STRIP), count_pieces(split),
                    sizeof(strip_measures), 2 * PIECE_ELEMENTS * element_ns);
}

/* The second block is what is left of a folded row, and may have no rows. */
static void find_blocks(const struct axis_split *split, int64_t strip, int64_t piece,
                        struct block out_blocks[2])
{
    int64_t strips = divide_up(split->inner, SOFTMAX_STRIP);
    int64_t column = strip % strips * SOFTMAX_STRIP;
    int64_t length = split->inner == 1 ? PIECE_ELEMENTS : PIECE_ROWS;
    int64_t rows = MIN(length, split->size - piece * length);
    int64_t offset = (strip / strips * split->size + piece * length) * split->inner + column;
    int64_t rest = split->inner == 1 ? rows % SOFTMAX_STRIP : 0;

    out_blocks[0] =
        split->inner == 1
            ? (struct block){ offset, rows / SOFTMAX_STRIP, SOFTMAX_STRIP, SOFTMAX_STRIP }
            : (struct block){ offset, rows, MIN(SOFTMAX_STRIP, split->inner - column), split->inner };
    out_blocks[1] = (struct block){ offset + rows - rest, rest > 0, rest, SOFTMAX_STRIP };
}

static struct softmax_measure join(struct softmax_measure a, struct softmax_measure b)
{
    struct softmax_measure high = a.peak >= b.peak ? a : b;
    struct softmax_measure low = a.peak >= b.peak ? b : a;

    if (high.peak == low.peak)
        return (struct softmax_measure){ high.peak, high.peaks + low.peaks, high.rest + low.rest };
    high.rest += (low.peaks + low.rest) * exp(low.peak - high.peak);
    return high;
}

static struct softmax_measure measure_doubles(const double *from, int64_t rows, int64_t stride)
{
    struct softmax_measure measure = { -INFINITY };

    for (int64_t row = 0; row < rows; row++)
        measure.peak = fmax(measure.peak, from[row * stride]);
    for (int64_t row = 0; row < rows; row++) {
        double shifted = from[row * stride] - (measure.peak == -INFINITY ? 0 : measure.peak);

        measure.peaks += shifted == 0;
        measure.rest += shifted == 0 ? 0 : exp(shifted);
    }
    return measure;
}

static void measure_block(const struct tensor *x, const struct block *block, strip_measures totals)
{
    strip_measures found;

    if (x->dtype == DTYPE_F32)
        SIMD_PICK(softmax_measure)
    (tensor_at(x, block->offset), block->rows, block->columns, block->stride, found);
    for (int64_t column = 0; column < block->columns; column++) {
        if (x->dtype == DTYPE_F64)
            found[column] = measure_doubles(tensor_at(x, block->offset + column), block->rows, block->stride);
        totals[column] = join(totals[column], found[column]);
    }
}

static void write_block(const struct op_call *call, const struct block *block, const strip_measures totals,
                        bool logarithm)
{
    void *to = tensor_at(&call->outputs[0], block->offset);
    const void *from = tensor_at(&call->inputs[0], block->offset);

    if (call->inputs[0].dtype == DTYPE_F32) {
        SIMD_PICK(softmax_write)(to, from, block->rows, block->columns, block->stride, totals, logarithm);
        return;
    }
    for (int64_t column = 0; column < block->columns; column++) {
        const struct softmax_measure *total = &totals[column];
        double shift = log1p(total->peaks - 1 + total->rest);

        for (int64_t at = column; at < block->rows * block->stride; at += block->stride) {
            double shifted = ((const double *)from)[at] - total->peak;

            ((double *)to)[at] = logarithm ? shifted - shift : exp(shifted) / (total->peaks + total->rest);
        }
    }
}

/* Into the first piece's. */
static void join_strip(strip_measures *measures, int64_t pieces, bool is_folded)
{
    struct softmax_measure *totals = measures[0];

    for (int64_t piece = 1; piece < pieces; piece++)
        for (int column = 0; column < SOFTMAX_STRIP; column++)
            totals[column] = join(totals[column], measures[piece][column]);
    for (int column = 1; is_folded && column < SOFTMAX_STRIP; column++)
        totals[0] = join(totals[0], totals[column]);
    for (int column = 1; is_folded && column < SOFTMAX_STRIP; column++)
        totals[column] = totals[0];
}

void softmax_long_run(const struct op_call *call, const struct op_work *work, const struct axis_split *split,
                      bool logarithm)
{
    int64_t pieces = count_pieces(split);
    strip_measures *measures = work->temporary;

    for (int64_t unit = work->begin; unit < work->end; unit++) {
        struct block blocks[2];

        if (work->phase == PHASE_JOIN) {
            join_strip(&measures[unit * pieces], pieces, split->inner == 1);
            continue;
        }
        find_blocks(split, unit / pieces, unit % pieces, blocks);
        for (int column = 0; work->phase == PHASE_MEASURE && column < SOFTMAX_STRIP; column++)
            measures[unit][column] = (struct softmax_measure){ -INFINITY };
        for (const struct block *block = blocks; block < blocks + 2; block++) {
            if (work->phase == PHASE_MEASURE)
                measure_block(&call->inputs[0], block, measures[unit]);
            else
                write_block(call, block, measures[unit - unit % pieces], logarithm);
        }
    }
}
