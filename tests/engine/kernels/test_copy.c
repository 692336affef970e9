#include "engine/kernels/copy/copy.h"
#include "engine/kernels/map/convert.h"
#include "engine/kernels/map/tensor_number.h"
#include "tests/support/unit.h"

static struct shape random_shape(void)
{
    static const int64_t sides[] = { 1, 2, 3, 3, 4, 5, 8, 15, 16, 17, 40, 70 };
    struct shape shape = { .rank = (int)random_between(0, 4) };

    do {
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = sides[random_between(0, ARRAY_COUNT(sides) - 1)];
    } while (shape_count(&shape) > 12000);
    return shape;
}

/* With its axes in any order, and sometimes gaps. A source may also repeat or run backwards. */
static struct tensor random_tensor(enum dtype dtype, const struct shape *shape, bool is_source)
{
    struct tensor tensor = { dtype, dtype == DTYPE_F32 && random_between(0, 2) == 0, *shape };
    int order[SHAPE_MAX_RANK] = { 0 };
    int64_t extent = 1;
    int64_t first = 0;

    for (int axis = 0; axis < shape->rank; axis++) {
        int place = (int)random_between(0, axis);

        order[axis] = order[place];
        order[place] = axis;
    }
    for (int place = 0; place < shape->rank; place++) {
        int axis = order[place];
        int64_t form = random_between(is_source ? 0 : 2, 9);
        int64_t stride = form == 0 ? 0 : extent + (form == 2);

        extent += stride * (shape->dims[axis] - 1);
        first += form == 1 ? stride * (shape->dims[axis] - 1) : 0;
        tensor.strides[axis] = form == 1 ? -stride : stride;
    }
    tensor.data = guarded_bytes((size_t)extent * tensor_element_bytes(&tensor));
    /* Small enough to be exact as bf16. */
    for (int64_t at = 0; is_source && at < extent; at++)
        convert_elements(tensor_at(&tensor, at), tensor.is_bf16 ? DTYPE_BF16 : dtype,
                         &(int64_t){ random_between(1, 255) }, DTYPE_I64, 1);
    tensor.data = tensor_at(&tensor, first);
    return tensor;
}

static void check_random_copies(void)
{
    static const enum dtype types[] = { DTYPE_U8, DTYPE_I16, DTYPE_F32, DTYPE_F32, DTYPE_I64 };

    for (int round = 0; round < 1000; round++) {
        struct shape shape = random_shape();
        enum dtype dtype = types[random_between(0, ARRAY_COUNT(types) - 1)];
        struct tensor from = random_tensor(dtype, &shape, true);
        struct tensor to = random_tensor(dtype, &shape, false);
        struct copy copy;

        copy_init(&copy, &to, &from);

        int64_t split = random_between(0, copy.units);
        copy_run(&copy, to.data, from.data, split, copy.units);
        copy_run(&copy, to.data, from.data, 0, split);
        for (int64_t at = 0; at < shape_count(&shape); at++)
            assert_int_equal(tensor_int(&to, at), tensor_int(&from, at));
        guarded_release_all();
    }
}

static void copies_between_any_strides_however_the_units_are_split(void **state)
{
    for_each_isa(check_random_copies);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_between_any_strides_however_the_units_are_split),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
