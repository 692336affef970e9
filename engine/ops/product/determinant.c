/* Det, by Gaussian elimination with partial pivoting in f64. */
#include "engine/ops/real.h"

#include <math.h>

/* A larger matrix takes over a millisecond, so each of its columns is a unit. */
enum {
    WHOLE_MATRIX_MAX_SIZE = 128
};

/* The determinant so far is mantissa * 2^exponent, which cannot overflow on the way to a result that fits. */
struct elimination {
    double mantissa;
    int exponent;
    double rows[];
};

static status *infer(struct op_call *call)
{
    const struct tensor *x = &call->inputs[0];
    struct shape shape = x->shape;

    TRY(expect_real(x, "the input"));
    TRY(expect_rank(x, "the input", 2, SHAPE_MAX_RANK));
    REQUIRE(tensor_dim_from_end(x, 1) == tensor_dim_from_end(x, 2), "the matrices of shape %s are not square",
            shape_text(&x->shape).text);
    shape.rank -= 2;
    op_set_output(call, 0, x->dtype, &shape);
    return NULL;
}

static status *lower(struct op_call *call)
{
    int64_t size = tensor_dim_from_end(&call->inputs[0], 1);
    int64_t matrices = tensor_count(&call->outputs[0]);
    size_t bytes = sizeof(struct elimination) + (size_t)(size * size) * sizeof(double);
    double column_ns = (10 + (double)(size * size) / 6) * COST_SCALAR_NS;

    if (size <= WHOLE_MATRIX_MAX_SIZE) {
        call->scratch_bytes = bytes;
        op_add_phase(call, OP_PARALLEL, matrices, (double)(size + 1) * column_ns);
    } else {
        call->temporary_bytes = bytes;
        op_add_phase(call, OP_SERIAL, matrices * size, column_ns);
    }
    return NULL;
}

static void swap_tails(double *a, double *b, int64_t first, int64_t size)
{
    for (int64_t index = first; index < size; index++) {
        double held = a[index];

        a[index] = b[index];
        b[index] = held;
    }
}

static void eliminate_column(struct elimination *state, int64_t size, int64_t column)
{
    double *top = state->rows + column * size;
    double *end = state->rows + size * size;
    double *pivot = top;
    int exponent = 0;

    for (double *row = top + size; row < end; row += size) {
        if (fabs(row[column]) > fabs(pivot[column]) || isnan(row[column]))
            pivot = row;
    }
    state->mantissa = frexp(state->mantissa * (pivot == top ? pivot[column] : -pivot[column]), &exponent);
    state->exponent += exponent;
    if (pivot[column] == 0)
        return;
    swap_tails(top, pivot, column, size);
    for (double *row = top + size; row < end; row += size) {
        double factor = row[column] / top[column];

#pragma omp simd
        for (int64_t index = column + 1; index < size; index++)
            row[index] -= factor * top[index];
    }
}

static void advance(const struct op_call *call, struct elimination *state, int64_t matrix, int64_t first,
                    int64_t end)
{
    int64_t size = tensor_dim_from_end(&call->inputs[0], 1);

    if (first == 0) {
        *state = (struct elimination){ .mantissa = 1 };
        for (int64_t index = 0; index < size * size; index++)
            state->rows[index] = real_load(&call->inputs[0], matrix * size * size + index);
    }
    for (int64_t column = first; column < end; column++)
        eliminate_column(state, size, column);
    if (end == size)
        real_store(&call->outputs[0], matrix, ldexp(state->mantissa, state->exponent));
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    int64_t size = tensor_dim_from_end(&call->inputs[0], 1);

    for (int64_t unit = work->begin; unit < work->end; unit++) {
        if (size <= WHOLE_MATRIX_MAX_SIZE)
            advance(call, work->scratch, unit, 0, size);
        else
            advance(call, work->temporary, unit / size, unit % size, unit % size + 1);
    }
    return NULL;
}

static const struct op op_determinant = {
    .min_inputs = 1, .max_inputs = 1, .infer = infer, .lower = lower, .run = run
};

OP_ROWS({ "", "Det", 11, 29, &op_determinant });
