#include "client/inferctl/inputs.h"

#include "base/arithmetic.h"
#include "base/suggest.h"
#include "client/inferctl/command.h"
#include "client/inferctl/files.h"
#include "client/inferctl/guess.h"
#include "client/inferctl/output.h"

#include <ctype.h>
#include <string.h>

struct input {
    const char *name;
    const cJSON *declared; /* The shape. */
    enum dtype dtype;
    bool may_be_omitted;
    bool is_given; /* By a file, or by the ranges. */
    struct shape lowest;
    struct shape highest;
    struct npy_array file;
};

struct input_maker {
    size_t count;
    struct input inputs[];
};

struct made_input {
    struct shape shape;
    bool has_shape;
    void *data;
};

status *input_maker_new(const cJSON *ports, struct input_maker **out_maker)
{
    struct input_maker *maker = calloc(1, sizeof *maker + cJSON_GetArraySize(ports) * sizeof(struct input));

    TRY_ALLOC(maker);
    JSON_FOR_EACH(port, ports) {
        maker->inputs[maker->count++] = (struct input){
            .name = json_string(port, "name"),
            .declared = json_member(port, "shape"),
            .dtype = dtype_from_name(json_string(port, "dtype")),
            .may_be_omitted = cJSON_IsTrue(json_member(port, "may_be_omitted")),
        };
    }
    *out_maker = maker;
    return NULL;
}

void input_maker_free(struct input_maker *maker)
{
    for (size_t i = 0; maker && i < maker->count; i++)
        npy_array_fini(&maker->inputs[i].file);
    free(maker);
}

static status *unknown_input(const struct input_maker *maker, const char *argument)
{
    SCOPED_FINI(text_fini) struct text names = { 0 };
    SCOPED(free) char *name = strndup(argument, strcspn(argument, "="));
    struct suggestion suggestion = { .given = name };

    TRY_ALLOC(name);
    for (size_t i = 0; i < maker->count; i++) {
        text_printf(&names, "%s\"%s\"", i ? ", " : "", maker->inputs[i].name);
        suggestion_offer(&suggestion, maker->inputs[i].name);
    }
    if (maker->count == 0)
        return status_new(STATUS_NOT_FOUND, "it has no inputs");
    if (!strchr(argument, '='))
        return USAGE("put the input's name first, as in NAME=%s; the inputs are %s", name,
                     text_string(&names));
    return status_new(STATUS_NOT_FOUND, "no input \"%s\"; the inputs are %s%s", name, text_string(&names),
                      suggestion_text(&suggestion).text);
}

/* Names and paths may both hold "=", so the longest name that fits decides where the value starts. */
static status *find_input(struct input_maker *maker, const char *argument, struct input **out_input,
                          const char **out_value)
{
    *out_input = NULL;
    *out_value = argument;
    for (struct input *input = maker->inputs; input < maker->inputs + maker->count; input++) {
        size_t length = strlen(input->name);

        if (strncmp(argument, input->name, length) == 0 && argument[length] == '=' &&
            argument + length >= *out_value) {
            *out_input = input;
            *out_value = argument + length + 1;
        }
    }
    if (!*out_input && maker->count == 1 && (!strchr(argument, '=') || access(argument, F_OK) == 0))
        *out_input = maker->inputs;
    if (!*out_input)
        return unknown_input(maker, argument);
    if ((*out_input)->is_given)
        return USAGE("input \"%s\" is given twice", (*out_input)->name);
    return NULL;
}

static bool read_dimension(const char **cursor, int64_t *out_dim)
{
    if (!isdigit((unsigned char)**cursor))
        return false;
    *out_dim = strtoll(*cursor, (char **)cursor, 10);
    return true;
}

/* An empty text is the shape of a scalar. */
static bool read_ranges(const char *cursor, struct shape *lowest, struct shape *highest)
{
    for (int axis = 0; *cursor; axis++) {
        if (axis == SHAPE_MAX_RANK || (axis > 0 && !strchr("xX,", *cursor++)))
            return false;
        if (!read_dimension(&cursor, &lowest->dims[axis]))
            return false;
        highest->dims[axis] = lowest->dims[axis];
        if (strncmp(cursor, "..", 2) == 0) {
            cursor += 2;
            if (!read_dimension(&cursor, &highest->dims[axis]) || highest->dims[axis] < lowest->dims[axis])
                return false;
        }
        lowest->rank = highest->rank = axis + 1;
    }
    return true;
}

status *input_maker_set_shape(struct input_maker *maker, const char *argument)
{
    struct input *input;
    const char *value;

    TRY(find_input(maker, argument, &input, &value));
    if (!read_ranges(value, &input->lowest, &input->highest))
        return USAGE("input \"%s\": expected a shape such as 1x128 or 1x4..32, got \"%s\"", input->name,
                     value);
    TRY_CONTEXT(shape_check(&input->highest), "input \"%s\"", input->name);
    input->is_given = true;
    return NULL;
}

status *input_maker_set_file(struct input_maker *maker, const char *argument)
{
    struct input *input;
    const char *path;

    TRY(find_input(maker, argument, &input, &path));
    TRY_CONTEXT(file_read_npy(path, &input->file), "input \"%s\"", input->name);
    input->dtype = input->file.dtype;
    input->lowest = input->highest = input->file.shape;
    input->is_given = true;
    return NULL;
}

status *input_maker_require_files(struct input_maker *maker)
{
    size_t kept = 0;

    for (const struct input *input = maker->inputs; input < maker->inputs + maker->count; input++)
        REQUIRE(input->file.data || input->may_be_omitted, "input \"%s\" is missing; give it as %s=FILE.npy",
                input->name, input->name);
    for (size_t i = 0; i < maker->count; i++)
        if (maker->inputs[i].file.data)
            maker->inputs[kept++] = maker->inputs[i];
    maker->count = kept;
    return NULL;
}

bool input_maker_varies(const struct input_maker *maker)
{
    for (size_t i = 0; i < maker->count; i++)
        if (!shape_equal(&maker->inputs[i].lowest, &maker->inputs[i].highest))
            return true;
    return false;
}

static bool is_fixed(const cJSON *dim)
{
    return cJSON_IsNumber(dim) && dim->valuedouble >= 0;
}

/* Looks for the dimension among the inputs whose shapes are settled. Those without a name are taken to be one
 * if they stand at the same place. */
static bool find_size(const struct input_maker *maker, const struct made_input *made, struct dimension wanted,
                      int64_t *out_size)
{
    for (size_t i = 0; i < maker->count; i++) {
        for (int axis = 0; made[i].has_shape && axis < made[i].shape.rank; axis++) {
            const cJSON *dim = cJSON_GetArrayItem(maker->inputs[i].declared, axis);
            const char *name = cJSON_GetStringValue(dim);

            if (wanted.name
                    ? name && strcmp(name, wanted.name) == 0
                    : !name && !is_fixed(dim) && axis == wanted.axis && made[i].shape.rank == wanted.rank) {
                *out_size = made[i].shape.dims[axis];
                return true;
            }
        }
    }
    return false;
}

/* Exporters write names such as "past_length + length", whose terms are other dimensions or numbers. */
static int64_t dynamic_size(const struct input_maker *maker, const struct made_input *made,
                            struct dimension dim)
{
    const char *plus = dim.name ? strstr(dim.name, " + ") : NULL;
    SCOPED(free) char *first = plus ? strndup(dim.name, (size_t)(plus - dim.name)) : NULL;
    const char *cursor = dim.name;
    int64_t size;

    if (find_size(maker, made, dim, &size))
        return size;
    if (first && strlen(dim.name) < 256)
        return dynamic_size(maker, made, (struct dimension){ dim.input_name, first, dim.axis, dim.rank }) +
               dynamic_size(maker, made, (struct dimension){ dim.input_name, plus + 3, dim.axis, dim.rank });
    if (cursor && read_dimension(&cursor, &size) && !*cursor)
        return size;
    return guess_size(dim);
}

static void draw_shape(const struct input_maker *maker, size_t index, uint64_t *random_state,
                       struct made_input *made)
{
    const struct input *input = &maker->inputs[index];
    struct shape *shape = &made[index].shape;

    *shape = input->lowest;
    for (int axis = 0; axis < shape->rank; axis++) {
        const char *name = cJSON_GetStringValue(cJSON_GetArrayItem(input->declared, axis));
        struct dimension dim = { input->name, name, axis, shape->rank };
        uint64_t choices = (uint64_t)(input->highest.dims[axis] - input->lowest.dims[axis]) + 1;

        if (choices > 1 && !find_size(maker, made, dim, &shape->dims[axis]))
            shape->dims[axis] += (int64_t)(random_next(random_state) % choices);
    }
    made[index].has_shape = true;
}

static status *derive_shape(const struct input_maker *maker, size_t index, struct made_input *made)
{
    const struct input *input = &maker->inputs[index];
    struct shape *shape = &made[index].shape;

    REQUIRE(cJSON_IsArray(input->declared), "the model leaves its rank open; give --shape %s=1x...",
            input->name);
    shape->rank = MIN(cJSON_GetArraySize(input->declared), SHAPE_MAX_RANK);
    for (int axis = 0; axis < shape->rank; axis++) {
        const cJSON *dim = cJSON_GetArrayItem(input->declared, axis);
        struct dimension dynamic = { input->name, cJSON_GetStringValue(dim), axis, shape->rank };

        shape->dims[axis] =
            is_fixed(dim) ? (int64_t)MIN(dim->valuedouble, 0x1p62) : dynamic_size(maker, made, dynamic);
    }
    made[index].has_shape = true;
    return NULL;
}

static status *make_value(const struct input *input, struct made_input *made, uint64_t *random_state,
                          struct inferd_value *out_value)
{
    if (!dtype_is_plain(input->dtype))
        return UNSUPPORTED("inferctl sends only tensors of numbers; use the Python or C client, or HTTP");
    TRY(shape_check(&made->shape));
    if (!input->file.data) {
        TRY_ALLOC(made->data = malloc(shape_bytes(&made->shape, input->dtype) + 1));
        guess_values(input->name, input->dtype, shape_count(&made->shape), random_state, made->data);
    }
    *out_value = (struct inferd_value){
        .name = input->name,
        .dtype = (enum inferd_dtype)input->dtype,
        .shape = made->shape.dims,
        .rank = (size_t)made->shape.rank,
        .data = input->file.data ?: made->data,
    };
    return NULL;
}

status *input_maker_make(const struct input_maker *maker, uint64_t *random_state, struct inputs *out_inputs)
{
    SCOPED_FINI(inputs_fini) struct inputs inputs = { 0 };

    TRY_ALLOC(inputs.values = calloc(maker->count + 1, sizeof *inputs.values));
    TRY_ALLOC(inputs.storage = calloc(maker->count + 1, sizeof *inputs.storage));
    inputs.count = maker->count;
    for (size_t i = 0; i < maker->count; i++)
        if (maker->inputs[i].is_given)
            draw_shape(maker, i, random_state, inputs.storage);
    for (size_t i = 0; i < maker->count; i++) {
        const struct input *input = &maker->inputs[i];

        if (!input->is_given)
            TRY_CONTEXT(derive_shape(maker, i, inputs.storage), "input \"%s\"", input->name);
        TRY_CONTEXT(make_value(input, &inputs.storage[i], random_state, &inputs.values[i]), "input \"%s\"",
                    input->name);
    }
    *out_inputs = inputs;
    inputs = (struct inputs){ 0 };
    return NULL;
}

void inputs_fini(struct inputs *inputs)
{
    for (size_t i = 0; i < inputs->count; i++)
        free(inputs->storage[i].data);
    free(inputs->storage);
    free(inputs->values);
    *inputs = (struct inputs){ 0 };
}

/* SplitMix64. */
uint64_t random_next(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);

    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}
