#include "base/shape.h"

#include "base/arithmetic.h"

#include <inttypes.h>
#include <stdio.h>

status *shape_check(const struct shape *shape)
{
    int64_t count = 1;

    if (shape->rank < 0 || shape->rank > SHAPE_MAX_RANK)
        return TOO_LARGE("rank %d is above the limit of %d", shape->rank, SHAPE_MAX_RANK);
    for (int axis = 0; axis < shape->rank; axis++) {
        REQUIRE(shape->dims[axis] >= 0, "shape %s has a negative dimension", shape_text(shape).text);
        if (!checked_mul(count, MAX(shape->dims[axis], 1), &count) || count > SHAPE_MAX_ELEMENTS)
            return TOO_LARGE("shape %s is above the limit of %" PRId64 " elements", shape_text(shape).text,
                             SHAPE_MAX_ELEMENTS);
    }
    return NULL;
}

bool shape_equal(const struct shape *a, const struct shape *b)
{
    if (a->rank != b->rank)
        return false;
    for (int axis = 0; axis < a->rank; axis++) {
        if (a->dims[axis] != b->dims[axis])
            return false;
    }
    return true;
}

status *shape_broadcast(const struct shape *a, const struct shape *b, struct shape *out)
{
    struct shape result = { .rank = MAX(a->rank, b->rank) };

    for (int from_end = 1; from_end <= result.rank; from_end++) {
        int64_t of_a = from_end <= a->rank ? a->dims[a->rank - from_end] : 1;
        int64_t of_b = from_end <= b->rank ? b->dims[b->rank - from_end] : 1;

        REQUIRE(of_a == of_b || of_a == 1 || of_b == 1, "shapes %s and %s do not broadcast",
                shape_text(a).text, shape_text(b).text);
        result.dims[result.rank - from_end] = of_a == 1 ? of_b : of_a;
    }
    *out = result;
    return shape_check(out);
}

status *shape_resolve(struct shape *shape, int64_t count)
{
    struct shape known = *shape;
    int open_axis = -1;

    for (int axis = 0; axis < MIN(shape->rank, SHAPE_MAX_RANK); axis++) {
        if (shape->dims[axis] != -1)
            continue;
        REQUIRE(open_axis < 0, "shape %s has more than one -1", shape_text(shape).text);
        open_axis = axis;
        known.dims[axis] = 1;
    }
    TRY(shape_check(&known));

    int64_t known_count = shape_count(&known);
    if (open_axis < 0) {
        REQUIRE(known_count == count, "shape %s holds %" PRId64 " elements, but the tensor has %" PRId64,
                shape_text(shape).text, known_count, count);
        return NULL;
    }
    REQUIRE(known_count > 0 && count % known_count == 0,
            "shape %s needs a multiple of %" PRId64 " elements, but the tensor has %" PRId64,
            shape_text(shape).text, known_count, count);
    shape->dims[open_axis] = count / known_count;
    return NULL;
}

status *shape_axis(int rank, int64_t axis, int *out_axis)
{
    REQUIRE(axis >= -rank && axis < rank, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    *out_axis = (int)(axis < 0 ? axis + rank : axis);
    return NULL;
}

struct shape_text shape_text(const struct shape *shape)
{
    struct shape_text result = { "[" };
    size_t length = 1;

    for (int axis = 0; axis < MIN(shape->rank, SHAPE_MAX_RANK); axis++)
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64,
                                   axis ? ", " : "", shape->dims[axis]);
    result.text[length] = ']';
    return result;
}
