#include "engine/kernels/map/kernel.h"

#include "base/arithmetic.h"
#include "engine/kernels/map/small.h"

static const double SERIES_NS = 0.4;
static const double SCALAR_NS = 6;

enum dtype map_compute_type(enum dtype dtype)
{
    if (dtype == DTYPE_F16 || dtype == DTYPE_BF16)
        return DTYPE_F32;
    if (dtype_is_small(dtype))
        return small_types[dtype].compute;
    if (dtype == DTYPE_U32)
        return DTYPE_I64;
    return dtype_is_integer(dtype) && dtype_size(dtype) < 4 ? DTYPE_I32 : dtype;
}

enum map_type map_type_of(enum dtype compute_type)
{
    static const enum map_type types[DTYPE_COUNT] = {
        [DTYPE_F32] = MAP_F32, [DTYPE_F64] = MAP_F64, [DTYPE_I32] = MAP_I32,
        [DTYPE_I64] = MAP_I64, [DTYPE_U64] = MAP_U64, [DTYPE_BOOL] = MAP_BOOL,
    };

    return types[compute_type];
}

map_kernel *map_kernel_find(enum map_function function, enum dtype compute_type)
{
    const struct map_table *tables[] = {
        SIMD_PICK(&map_arithmetic_table),
        SIMD_PICK(&map_float_table),
        SIMD_PICK(&map_logic_table),
        &map_scalar_table,
    };

    for (size_t index = 0; index < ARRAY_COUNT(tables); index++) {
        map_kernel *kernel = tables[index]->kernels[function][map_type_of(compute_type)];

        if (kernel)
            return kernel;
    }
    return NULL;
}

double map_extra_ns(enum map_function function, enum dtype compute_type)
{
    if (map_scalar_table.kernels[function][map_type_of(compute_type)])
        return SCALAR_NS;
    return function >= MAP_RECIPROCAL && function <= MAP_MISH ? SERIES_NS : 0;
}

map_kernel *map_select_kernel(size_t element_bytes)
{
    return SIMD_PICK(&map_sized_table)->select[__builtin_ctzl(element_bytes)];
}

map_kernel *map_copy_kernel(size_t element_bytes)
{
    return SIMD_PICK(&map_sized_table)->copy[__builtin_ctzl(element_bytes)];
}
