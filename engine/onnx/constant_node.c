#include "engine/onnx/constant_node.h"

#include <string.h>

static status *copy_constant(enum dtype dtype, const struct shape *shape, const void *data,
                             struct constant **out_constant)
{
    TRY(constant_new(dtype, shape, out_constant));
    if (shape_count(shape) > 0)
        memcpy(constant_data(*out_constant), data, shape_bytes(shape, dtype));
    return NULL;
}

static status *constant_of_strings(const struct shape *shape, const char *const *values,
                                   struct constant **out_constant)
{
    TRY(constant_new(DTYPE_STRING, shape, out_constant));
    for (int64_t index = 0; index < shape_count(shape); index++)
        ((string_ref *)constant_data(*out_constant))[index] = string_of_attribute(values[index]);
    return NULL;
}

static status *constant_of_attribute(const struct onnx_attribute *attribute, struct constant **out_constant)
{
    const struct attribute *value = &attribute->value;
    struct constant *borrowed;

    switch (value->kind) {
    case ATTRIBUTE_TENSOR:
        TRY(onnx_tensor_constant(attribute->tensor, &borrowed));
        *out_constant = constant_ref(borrowed);
        return NULL;
    case ATTRIBUTE_INT:
        return copy_constant(DTYPE_I64, &(struct shape){ 0 }, &value->integer, out_constant);
    case ATTRIBUTE_FLOAT:
        return copy_constant(DTYPE_F32, &(struct shape){ 0 }, &value->real, out_constant);
    case ATTRIBUTE_INTS:
        return copy_constant(DTYPE_I64, &SHAPE((int64_t)value->ints.count), value->ints.items, out_constant);
    case ATTRIBUTE_FLOATS:
        return copy_constant(DTYPE_F32, &SHAPE((int64_t)value->floats.count), value->floats.items,
                             out_constant);
    case ATTRIBUTE_STRING:
        return constant_of_strings(&(struct shape){ 0 }, &value->string, out_constant);
    case ATTRIBUTE_STRINGS:
        return constant_of_strings(&SHAPE((int64_t)value->strings.count), value->strings.items, out_constant);
    default:
        return INVALID("attribute \"%s\" has the wrong type", attribute->name->text);
    }
}

status *onnx_constant_of_node(const struct scope *scope, const struct onnx_node *node,
                              struct constant **out_constant)
{
    REQUIRE(node->outputs.count == 1 && node->outputs.items[0], "it has %zu outputs, expected 1",
            node->outputs.count);
    for (size_t index = 0; index < node->attributes.count; index++) {
        const char *name = node->attributes.items[index].name->text;
        const struct onnx_attribute *attribute = scope_attribute(scope, &node->attributes.items[index]);

        if (attribute && (strncmp(name, "value", strlen("value")) == 0 || strcmp(name, "sparse_value") == 0))
            return constant_of_attribute(attribute, out_constant);
    }
    return INVALID("it has no value");
}

/* The row only says what a file may hold: no graph ever has such a node. */
OP_ROWS({ "", "Constant", 1, 29, &(const struct op){ 0 },
          "sparse_value value value_float value_floats value_int value_ints value_string value_strings" });
