#include "engine/ir/builder.h"

#include "base/half.h"
#include "engine/ir/assemble.h"
#include "engine/ir/op.h"

static status *add_node(struct builder *builder, const char *kind, struct node_outline outline)
{
    struct node *anchor = builder->anchor;

    outline.row = op_table_find(DOMAIN_INTERNAL, kind, OPSET_MAX);
    if (!outline.row)
        outline.row = op_table_find("", kind, OPSET_MAX);
    if (!outline.row)
        return UNSUPPORTED("it needs the operator %s", kind);
    outline.opset = OPSET_MAX;
    outline.name = anchor->name;
    TRY(graph_add_node(anchor->graph, anchor, &outline, &builder->last));
    for (size_t index = 0; index < outline.output_count; index++)
        TRY(node_add_output(builder->last, index, anchor->name));
    return NULL;
}

struct value *build_node(struct builder *builder, const char *kind, struct value *const *inputs,
                         size_t input_count, size_t output_count)
{
    struct node_outline outline = { .inputs = inputs,
                                    .input_count = input_count,
                                    .output_count = output_count };

    if (!builder->failure)
        builder->failure = add_node(builder, kind, outline);
    return builder->failure ? NULL : node_output(builder->last, 0);
}

void build_set_int(struct builder *builder, const char *name, int64_t value)
{
    if (!builder->failure)
        builder->failure = node_set_int(builder->last, name, value);
}

void build_set_float(struct builder *builder, const char *name, float value)
{
    if (!builder->failure)
        builder->failure = node_set_float(builder->last, name, value);
}

void build_set_string(struct builder *builder, const char *name, const char *value)
{
    if (!builder->failure)
        builder->failure = node_set_string(builder->last, name, value);
}

void build_set_ints(struct builder *builder, const char *name, struct ints value)
{
    if (!builder->failure)
        builder->failure = node_set_ints(builder->last, name, value);
}

struct value *build_constant(struct builder *builder, struct constant *constant)
{
    struct value *value = NULL;

    if (!builder->failure)
        builder->failure =
            graph_add_constant(builder->anchor->graph, builder->anchor->name, constant, &value);
    return builder->failure ? NULL : value;
}

static struct value *build_bytes(struct builder *builder, enum dtype dtype, const struct shape *shape,
                                 const void *data)
{
    SCOPED(constant_unref) struct constant *constant = NULL;

    if (!builder->failure)
        builder->failure = constant_new(dtype, shape, &constant);
    if (builder->failure)
        return NULL;
    if (shape_count(shape) > 0)
        memcpy(constant_data(constant), data, shape_bytes(shape, dtype));
    return build_constant(builder, constant);
}

/* Saturates to 64 bits, and takes NaN for 0. A narrower integer is the low bytes of the result. */
static uint64_t integer_bits(enum dtype dtype, double number)
{
    if (number >= 0x1p64 || (number >= 0x1p63 && dtype != DTYPE_U64))
        return dtype == DTYPE_U64 ? UINT64_MAX : INT64_MAX;
    if (number >= 0)
        return (uint64_t)number;
    return number < 0 ? (uint64_t)(int64_t)MAX(number, -0x1p63) : 0;
}

static uint64_t scalar_bits(enum dtype dtype, double number)
{
    uint64_t bits;

    switch (dtype) {
    case DTYPE_F64:
        memcpy(&bits, &number, sizeof bits);
        return bits;
    case DTYPE_F32:
        return f32_bits((float)number);
    case DTYPE_F16:
        return f32_to_f16((float)number);
    case DTYPE_BF16:
        return f32_to_bf16((float)number);
    case DTYPE_BOOL:
        return number != 0;
    default:
        return integer_bits(dtype, number);
    }
}

struct value *build_scalar(struct builder *builder, enum dtype dtype, double number)
{
    uint64_t bits = scalar_bits(dtype, number);

    return build_bytes(builder, dtype, &(struct shape){ 0 }, &bits);
}

struct value *build_ints(struct builder *builder, struct ints ints)
{
    return build_bytes(builder, DTYPE_I64, &SHAPE((int64_t)ints.count), ints.items);
}

status *builder_finish(struct builder *builder)
{
    return TAKE(builder->failure);
}

status *builder_replace(struct builder *builder, struct value *const *results, size_t result_count)
{
    struct node *anchor = builder->anchor;

    TRY(builder_finish(builder));
    for (size_t index = 0; index < anchor->output_count; index++) {
        struct value *output = anchor->outputs[index];
        struct value *result = index < result_count ? results[index] : NULL;

        if (!value_is_read(output))
            continue;
        if (!result)
            return UNSUPPORTED("output %zu is not supported", index);
        if (result->name == anchor->name)
            result->name = output->name;
        graph_replace_uses(anchor->graph, output, result);
    }
    graph_remove_node(anchor);
    return NULL;
}
