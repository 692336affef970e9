/* Inverse, by Gauss-Jordan elimination with partial pivoting in f64. A matrix is widened by the identity,
 * which turns into its inverse. It goes through size + 2 passes over its rows: one to load, one for each
 * column and one to store. A singular matrix gives infinities and NaN, as in ONNX Runtime. */
#include "engine/ops/real.h"

#include <math.h>

/* A larger matrix takes over a millisecond, so each row of each pass is a unit. */
enum {
    WHOLE_MATRIX_MAX_SIZE = 96,
    LARGEST_SIZE = 1 << 16,
};

static status *infer(struct op_call *call)
{
    const struct tensor *x = &call->inputs[0];

    TRY(expect_real(x, "the input"));
    TRY(expect_rank(x, "the input", 2, SHAPE_MAX_RANK));
    REQUIRE(tensor_dim_from_end(x, 1) == tensor_dim_from_end(x, 2), "shape %s has no square matrices",
            shape_text(&x->shape).text);
    if (tensor_dim_from_end(x, 1) > LARGEST_SIZE)
        return TOO_LARGE("the matrices have more than %d rows", LARGEST_SIZE);
    op_set_output(call, 0, x->dtype, &x->shape);
    return NULL;
}

static status *lower(struct op_call *call)
{
    int64_t size = tensor_dim_from_end(&call->inputs[0], 1);
    int64_t matrices = tensor_count(&call->inputs[0]) / (size * size);
    int64_t steps = (size + 2) * size;
    size_t bytes = (size_t)(2 * size * size) * sizeof(double);
    double step_ns = (10 + (double)size / 2) * COST_SCALAR_NS;

    if (size <= WHOLE_MATRIX_MAX_SIZE) {
        call->scratch_bytes = bytes;
        op_add_phase(call, OP_PARALLEL, matrices, (double)steps * step_ns);
    } else {
        call->temporary_bytes = bytes;
        op_add_phase(call, OP_SERIAL, matrices * steps, step_ns);
    }
    return NULL;
}

/* Brings the largest of the remaining rows to the diagonal, and scales it to have a 1 there. */
static void place_pivot(double *rows, int64_t size, int64_t column)
{
    double *top = rows + 2 * size * column;
    double *pivot = top;

    for (int64_t row = column + 1; row < size; row++) {
        if (fabs(rows[2 * size * row + column]) > fabs(pivot[column]))
            pivot = rows + 2 * size * row;
    }

    double divisor = pivot[column];
    for (int64_t index = column; index < 2 * size; index++) {
        double scaled = pivot[index] / divisor;

        pivot[index] = top[index];
        top[index] = scaled;
    }
}

static void take_step(const struct op_call *call, double *rows, int64_t matrix, int64_t step)
{
    int64_t size = tensor_dim_from_end(&call->inputs[0], 1);
    int64_t column = step / size - 1;
    int64_t row = step % size;
    int64_t first = (matrix * size + row) * size;
    double *own = rows + 2 * size * row;

    for (int64_t index = 0; column < 0 && index < size; index++) {
        own[index] = real_load(&call->inputs[0], first + index);
        own[size + index] = index == row;
    }
    for (int64_t index = 0; column == size && index < size; index++)
        real_store(&call->outputs[0], first + index, own[size + index]);
    if (column < 0 || column == size)
        return;
    if (row == 0)
        place_pivot(rows, size, column);
    if (row == column)
        return;

    double factor = own[column];
#pragma omp simd
    for (int64_t index = column; index < 2 * size; index++)
        own[index] -= factor * rows[2 * size * column + index];
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    int64_t size = tensor_dim_from_end(&call->inputs[0], 1);
    int64_t steps = (size + 2) * size;
    bool whole = size <= WHOLE_MATRIX_MAX_SIZE;
    int64_t unit_steps = whole ? steps : 1;

    for (int64_t step = work->begin * unit_steps; step < work->end * unit_steps; step++)
        take_step(call, whole ? work->scratch : work->temporary, step / steps, step % steps);
    return NULL;
}

static const struct op op_inverse = {
    .min_inputs = 1, .max_inputs = 1, .infer = infer, .lower = lower, .run = run
};

OP_ROWS({ DOMAIN_MICROSOFT, "Inverse", 1, 1, &op_inverse });
