/* Pools dense tensors an output at a time: doubles, Lp norms, and maxima with their indices. */
#include "engine/ops/image/pool.h"

#include <math.h>

static double load(const struct tensor *tensor, int64_t index)
{
    switch (tensor->dtype) {
    case DTYPE_F32:
        return ((const float *)tensor->data)[index];
    case DTYPE_F64:
        return ((const double *)tensor->data)[index];
    case DTYPE_U8:
        return ((const uint8_t *)tensor->data)[index];
    default:
        return ((const int8_t *)tensor->data)[index];
    }
}

static void store(const struct tensor *tensor, int64_t index, double value)
{
    if (tensor->dtype == DTYPE_F32)
        ((float *)tensor->data)[index] = (float)value;
    else if (tensor->dtype == DTYPE_F64)
        ((double *)tensor->data)[index] = value;
    else
        ((uint8_t *)tensor->data)[index] = (uint8_t)(int)MAX(value, tensor->dtype == DTYPE_I8 ? INT8_MIN : 0);
}

struct total {
    double value;
    int64_t index; /* Of the first maximum or NaN in its plane, or -1. */
};

static void add_row(const struct pool_plan *plan, const struct tensor *input, int64_t plane_start,
                    int64_t index, int64_t taps, struct total *total)
{
    double power = plan->params->power;

    for (int64_t tap = 0; tap < taps; tap++, index += plan->window.axes[2].dilation) {
        double value = load(input, plane_start + index);

        if (plan->kind == POOL_AVERAGE)
            total->value += value;
        else if (plan->kind == POOL_LP)
            total->value += power == 2 ? value * value : pow(fabs(value), power);
        else if (total->index < 0 || value > total->value || (isnan(value) && !isnan(total->value)))
            *total = (struct total){ value, index };
    }
}

static int64_t column_major(const struct window_axis *axes, int64_t index)
{
    int64_t x = index % axes[2].input;
    int64_t row = index / axes[2].input;

    return (x * axes[1].input + row % axes[1].input) * axes[0].input + row / axes[1].input;
}

static void pool_output(const struct op_call *call, int64_t output)
{
    const struct pool_plan *plan = call->state;
    const struct window_axis *axes = plan->window.axes;
    struct window_place place = window_place_of(&plan->window, output);
    int64_t plane_start = place.image * window_inputs(&plan->window);
    struct total total = { plan->kind == POOL_MAX ? -INFINITY : 0, -1 };
    struct pool_span spans[WINDOW_AXES];

    for (int axis = 0; axis < WINDOW_AXES; axis++)
        spans[axis] = pool_span_of(plan, axis, place.at[axis]);
    for (int64_t z = 0; z < spans[0].taps; z++) {
        for (int64_t y = 0; y < spans[1].taps; y++) {
            int64_t row = window_input_row(&plan->window, 0, spans[0].first + z * axes[0].dilation,
                                           spans[1].first + y * axes[1].dilation);

            add_row(plan, &call->inputs[0], plane_start, row + spans[2].first, spans[2].taps, &total);
        }
    }
    if (plan->kind == POOL_AVERAGE)
        total.value /= (double)spans[0].counted * (double)spans[1].counted * (double)spans[2].counted;
    if (plan->kind == POOL_LP)
        total.value = pow(total.value, 1 / plan->params->power);
    store(&call->outputs[0], output, total.value);
    if (!op_output(call, 1))
        return;
    if (total.index >= 0)
        total.index =
            plane_start + (plan->params->column_major ? column_major(axes, total.index) : total.index);
    ((int64_t *)call->outputs[1].data)[output] = total.index;
}

void pool_run_planar(const struct op_call *call, int64_t begin, int64_t end)
{
    for (int64_t output = begin; output < end; output++)
        pool_output(call, output);
}
