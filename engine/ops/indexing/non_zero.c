/* NonZero, and Compress, which gathers by it. */
#include "engine/ir/builder.h"
#include "engine/ir/eval.h"
#include "engine/kernels/map/convert.h"
#include "engine/ops/arguments.h"

enum {
    BLOCK_ELEMENTS = 2048,
    TURN_ELEMENTS = 1024 * BLOCK_ELEMENTS,
};

/* The input is read twice, to count and then to write, which is why it must be private. */
struct search {
    int64_t position;
    int64_t found;
};

static int64_t count_set(const uint8_t *flags, int64_t length)
{
    uint32_t count = 0;

#pragma omp simd reduction(+ : count)
    for (int64_t at = 0; at < length; at++)
        count += flags[at] != 0;
    return count;
}

static int64_t write_coordinates(const struct view *output, const struct shape *shape, const uint8_t *flags,
                                 int64_t length, const struct search *search)
{
    int64_t *to = (int64_t *)view_data(output) + search->found;
    int64_t coordinates[SHAPE_MAX_RANK] = { 0 };
    int64_t reached = 0; /* The position that `coordinates` stand for. */
    uint16_t places[BLOCK_ELEMENTS + 1];
    int64_t count = 0;

    for (int64_t at = 0; at < length; at++) {
        places[count] = (uint16_t)at;
        count += flags[at] != 0;
    }
    for (int64_t index = 0; index < count; index++) {
        int64_t carry = search->position + places[index] - reached;

        reached += carry;
        for (int axis = shape->rank - 1; axis >= 0; axis--) {
            coordinates[axis] += carry;
            carry = coordinates[axis] < shape->dims[axis] ? 0 : coordinates[axis] / shape->dims[axis];
            coordinates[axis] -= carry * shape->dims[axis];
            to[axis * output->shape.dims[1] + index] = coordinates[axis];
        }
    }
    return count;
}

static void read_flags(const struct view *input, int64_t first, int64_t length, uint8_t *out_flags)
{
    const void *elements = (char *)view_data(input) + (size_t)first * dtype_size(input->dtype);

    if (input->dtype != DTYPE_STRING)
        convert_elements(out_flags, DTYPE_BOOL, elements, input->dtype, length);
    for (int64_t at = 0; input->dtype == DTYPE_STRING && at < length; at++)
        out_flags[at] = string_length(((const string_ref *)elements)[at]) > 0;
}

static status *eval_non_zero(struct op_eval *eval)
{
    const struct view *input = &eval->inputs[0].view;
    struct view *output = &eval->outputs[0].view;
    struct search *search = eval->state;

    REQUIRE(input->buffer, "the input is not a tensor");

    int64_t total = shape_count(&input->shape);
    for (int64_t end = MIN(total, search->position + TURN_ELEMENTS); search->position < end;) {
        int64_t length = MIN(end - search->position, BLOCK_ELEMENTS);
        uint8_t flags[BLOCK_ELEMENTS];

        read_flags(input, search->position, length, flags);
        search->found += output->buffer ? write_coordinates(output, &input->shape, flags, length, search)
                                        : count_set(flags, length);
        search->position += length;
    }
    eval->again = search->position < total || !output->buffer;
    if (search->position < total || output->buffer)
        return NULL;

    TRY(view_init_pooled(output, DTYPE_I64, &SHAPE(input->shape.rank, search->found)));
    *search = (struct search){ 0 };
    return NULL;
}

static status *expand_compress(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *flat = build_ints(&builder, INTS(-1));
    struct value *found = BUILD(&builder, "NonZero", BUILD(&builder, "Reshape", node->inputs[1], flat));
    struct value *indices = BUILD(&builder, "Squeeze", found, build_ints(&builder, INTS(0)));
    struct value *data = node->inputs[0];

    if (!node_attribute(node, "axis"))
        data = BUILD(&builder, "Reshape", data, flat);

    struct value *result = BUILD(&builder, "Gather", data, indices);
    build_set_int(&builder, "axis", node_int(node, "axis", 0));
    return BUILD_REPLACE(&builder, result);
}

static const struct op op_non_zero = {
    .min_inputs = 1,
    .max_inputs = 1,
    .string_inputs = OP_INPUT(0),
    .private_inputs = OP_INPUT(0),
    .eval = eval_non_zero,
    .eval_state_bytes = sizeof(struct search),
};

static const struct op op_compress = { .min_inputs = 2, .max_inputs = 2, .expand = expand_compress };

OP_ROWS({ "", "NonZero", 9, 29, &op_non_zero }, { "", "Compress", 9, 29, &op_compress, "axis" });
