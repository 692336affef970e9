/* LabelEncoder, CategoryMapper and OneHotEncoder. */
#include "engine/ops/ml/ml.h"
#include "engine/ops/strings/lookup.h"

#include <inttypes.h>
#include <math.h>

struct mapping {
    struct lookup keys;
    struct items values;
    const void *fallback;
};

/* The older operators map both ways, and the input's type chooses. */
struct params {
    struct mapping ways[2];
};

/* The first of these attributes that the node has. */
static status *first_items(const struct node *node, const char *const *names, struct items *out_items)
{
    *out_items = (struct items){ 0 };
    while (*names && !out_items->dtype)
        TRY(node_items(node, *names++, out_items));
    return NULL;
}

static status *parse_fallback(const struct node *node, struct mapping *mapping)
{
    static const struct string unused = { 7, "_Unused" };
    static const string_ref no_string = &unused;
    static const int64_t no_integer = -1; /* In any width. */
    static const float no_float = -0.0F;
    static const double no_double = -0.0;
    const enum dtype dtype = mapping->values.dtype;
    const char *name = dtype == DTYPE_STRING ? "default_string"
                       : dtype == DTYPE_F32  ? "default_float"
                       : dtype == DTYPE_I64  ? "default_int64"
                                             : NULL;
    struct items given;

    TRY(first_items(node, (const char *[]){ "default_tensor", name, NULL }, &given));
    REQUIRE(!given.dtype || (given.dtype == dtype && given.count == 1), "the default must be one value of %s",
            dtype_name(dtype));
    if (given.dtype)
        mapping->fallback = given.data;
    else if (dtype_is_float(dtype))
        mapping->fallback = dtype == DTYPE_F32 ? (const void *)&no_float : &no_double;
    else
        mapping->fallback = dtype == DTYPE_STRING ? (const void *)&no_string : &no_integer;
    return NULL;
}

static status *mapping_init(struct mapping *mapping, const struct node *node, struct items keys,
                            struct items values, enum lookup_order order)
{
    REQUIRE(keys.dtype && values.dtype, "it lacks its keys or its values");
    REQUIRE(keys.count == values.count, "there are %" PRId64 " keys and %" PRId64 " values", keys.count,
            values.count);
    mapping->values = values;
    TRY(parse_fallback(node, mapping));
    return lookup_init(&mapping->keys, node, keys, order);
}

static status *map_both_ways(struct params *params, const struct node *node, struct items strings,
                             struct items numbers)
{
    TRY(mapping_init(&params->ways[0], node, strings, numbers, LOOKUP_LAST));
    return mapping_init(&params->ways[1], node, numbers, strings, LOOKUP_LAST);
}

static status *parse_category_mapper(const struct node *node, void *params)
{
    struct items strings;
    struct items numbers;

    TRY(node_items(node, "cats_strings", &strings));
    TRY(node_items(node, "cats_int64s", &numbers));
    return map_both_ways(params, node, strings, numbers);
}

static status *parse_classes(const struct node *node, void *params)
{
    struct items strings;
    int64_t *positions;

    TRY(node_items(node, "classes_strings", &strings));
    TRY_ALLOC(positions = ARENA_NEW(&node->graph->arena, int64_t, (size_t)strings.count));
    for (int64_t index = 0; index < strings.count; index++)
        positions[index] = index;
    return map_both_ways(params, node, strings, (struct items){ DTYPE_I64, positions, strings.count });
}

static status *parse_label_encoder(const struct node *node, void *params)
{
    struct items keys;
    struct items values;

    TRY(first_items(
        node, (const char *[]){ "keys_strings", "keys_int64s", "keys_floats", "keys_tensor", NULL }, &keys));
    TRY(first_items(
        node, (const char *[]){ "values_strings", "values_int64s", "values_floats", "values_tensor", NULL },
        &values));
    return mapping_init(((struct params *)params)->ways, node, keys, values, LOOKUP_FIRST);
}

static const struct mapping *mapping_for(const struct op_call *call)
{
    const struct mapping *ways = ((const struct params *)call->params)->ways;

    return &ways[ways[1].keys.keys.dtype == call->inputs[0].dtype];
}

static status *infer_mapping(struct op_call *call)
{
    const struct mapping *mapping = mapping_for(call);

    TRY(expect_dtype(&call->inputs[0], "the input", mapping->keys.keys.dtype));
    op_set_output(call, 0, mapping->values.dtype, &call->inputs[0].shape);
    return NULL;
}

static status *lower_mapping(struct op_call *call)
{
    op_add_phase(call, OP_PARALLEL, tensor_count(&call->inputs[0]), lookup_cost_ns(&mapping_for(call)->keys));
    return NULL;
}

static status *run_mapping(const struct op_call *call, const struct op_work *work)
{
    const struct mapping *mapping = mapping_for(call);
    const struct tensor *x = &call->inputs[0];
    const size_t bytes = dtype_size(mapping->values.dtype);
    const bool misses_nan = call->node->opset < 4 && dtype_is_float(x->dtype); /* As in ONNX Runtime. */

    for (int64_t index = work->begin; index < work->end; index++) {
        int64_t found = lookup_find(&mapping->keys, x->dtype, x->data, index);

        if (misses_nan && isnan(real_load(x, index)))
            found = -1;
        memcpy(tensor_at(&call->outputs[0], index),
               found < 0 ? mapping->fallback : (const char *)mapping->values.data + (size_t)found * bytes,
               bytes);
    }
    return NULL;
}

/* ---- OneHotEncoder ---- */

struct one_hot {
    struct lookup categories;
    bool allows_unknown;
};

static status *parse_one_hot(const struct node *node, void *params)
{
    struct one_hot *one_hot = params;
    struct items categories;

    TRY(node_items(node, node_ints(node, "cats_int64s").count > 0 ? "cats_int64s" : "cats_strings",
                   &categories));
    REQUIRE(categories.count > 0, "it has no categories");
    TRY(require_type(categories.dtype, TYPES_STRING | TYPE_BIT(DTYPE_I64), "a category"));
    one_hot->allows_unknown = node_int(node, "zeros", 1);
    return lookup_init(&one_hot->categories, node, categories, LOOKUP_LAST);
}

static status *infer_one_hot(struct op_call *call)
{
    const struct items *categories = &((const struct one_hot *)call->params)->categories.keys;
    struct shape shape = call->inputs[0].shape;

    TRY(require_type(call->inputs[0].dtype, categories->dtype == DTYPE_STRING ? TYPES_STRING : TYPES_FEATURE,
                     "the input"));
    REQUIRE(shape.rank < SHAPE_MAX_RANK, "the result would have more than %d axes", SHAPE_MAX_RANK);
    shape.dims[shape.rank++] = categories->count;
    op_set_output(call, 0, DTYPE_F32, &shape);
    return NULL;
}

static status *lower_one_hot(struct op_call *call)
{
    const struct lookup *categories = &((const struct one_hot *)call->params)->categories;

    op_add_phase(call, OP_PARALLEL, tensor_count(&call->inputs[0]),
                 lookup_cost_ns(categories) + (double)categories->keys.count * sizeof(float) * COST_BYTE_NS);
    return NULL;
}

/* A float loses its fraction first. */
static status *run_one_hot(const struct op_call *call, const struct op_work *work)
{
    const struct one_hot *one_hot = call->params;
    const struct tensor *x = &call->inputs[0];
    const int64_t width = one_hot->categories.keys.count;

    for (int64_t index = work->begin; index < work->end; index++) {
        float *row = memset(tensor_at(&call->outputs[0], index * width), 0, (size_t)width * sizeof *row);
        int64_t found =
            dtype_is_float(x->dtype)
                ? lookup_find(&one_hot->categories, DTYPE_I64, &(int64_t){ tensor_int(x, index) }, 0)
                : lookup_find(&one_hot->categories, x->dtype, x->data, index);

        REQUIRE(found >= 0 || one_hot->allows_unknown,
                "element %" PRId64 " of the input is of an unknown category", index);
        if (found >= 0)
            row[found] = 1;
    }
    return NULL;
}

#define ENCODER(name, params_type, parse_function)            \
    (&(const struct op){ .min_inputs = 1,                     \
                         .max_inputs = 1,                     \
                         .string_inputs = OP_INPUT(0),        \
                         .string_outputs = true,              \
                         .params_bytes = sizeof(params_type), \
                         .parse = (parse_function),           \
                         .infer = infer_##name,               \
                         .lower = lower_##name,               \
                         .run = run_##name })

OP_ROWS({ DOMAIN_ML, "LabelEncoder", 1, 1, ENCODER(mapping, struct params, parse_classes),
          "classes_strings default_int64 default_string" },
        { DOMAIN_ML, "LabelEncoder", 2, ML_OPSET, ENCODER(mapping, struct params, parse_label_encoder),
          "default_float default_int64 default_string default_tensor keys_floats keys_int64s keys_strings "
          "keys_tensor values_floats values_int64s values_strings values_tensor" },
        { DOMAIN_ML, "CategoryMapper", 1, ML_OPSET, ENCODER(mapping, struct params, parse_category_mapper),
          "cats_int64s cats_strings default_int64 default_string" },
        { DOMAIN_ML, "OneHotEncoder", 1, ML_OPSET, ENCODER(one_hot, struct one_hot, parse_one_hot),
          "cats_int64s cats_strings zeros" });
