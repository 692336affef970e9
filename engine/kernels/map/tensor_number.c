#include "engine/kernels/map/tensor_number.h"

#include "base/half.h"
#include "engine/kernels/map/small.h"

#include <math.h>

static const void *element(const struct tensor *tensor, int64_t index)
{
    return tensor_at(tensor, strided_offset(tensor->shape.dims, tensor->strides, tensor->shape.rank, index));
}

static double read_float(const struct tensor *tensor, const void *at)
{
    if (tensor->dtype == DTYPE_F64)
        return *(const double *)at;
    if (dtype_is_small(tensor->dtype))
        return small_to_f32(tensor->dtype, at);
    if (tensor->dtype == DTYPE_F16)
        return f16_to_f32(*(const uint16_t *)at);
    if (tensor->dtype == DTYPE_BF16 || tensor->is_bf16)
        return bf16_to_f32(*(const uint16_t *)at);
    return *(const float *)at;
}

static int64_t read_integer(enum dtype dtype, const void *at)
{
    switch (dtype) {
    case DTYPE_STRING:
        return 0;
    case DTYPE_BOOL:
        return *(const uint8_t *)at != 0;
    case DTYPE_U8:
        return *(const uint8_t *)at;
    case DTYPE_I8:
        return *(const int8_t *)at;
    case DTYPE_U16:
        return *(const uint16_t *)at;
    case DTYPE_I16:
        return *(const int16_t *)at;
    case DTYPE_U32:
        return *(const uint32_t *)at;
    case DTYPE_I32:
        return *(const int32_t *)at;
    default:
        return *(const int64_t *)at;
    }
}

int64_t tensor_int(const struct tensor *tensor, int64_t index)
{
    if (!dtype_is_float(tensor->dtype) && !dtype_is_small(tensor->dtype))
        return read_integer(tensor->dtype, element(tensor, index));

    double real = read_float(tensor, element(tensor, index));
    if (fabs(real) < 0x1p63)
        return (int64_t)real;
    return real > 0 ? INT64_MAX : INT64_MIN;
}

double tensor_real(const struct tensor *tensor, int64_t index)
{
    if (dtype_is_float(tensor->dtype) || dtype_is_small(tensor->dtype))
        return read_float(tensor, element(tensor, index));

    int64_t integer = read_integer(tensor->dtype, element(tensor, index));
    return tensor->dtype == DTYPE_U64 ? (double)(uint64_t)integer : (double)integer;
}
