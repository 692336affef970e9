#include "proto/triton/config.h"

#include "base/arithmetic.h"
#include "base/parse.h"
#include "base/suggest.h"
#include "base/text_file.h"
#include "proto/triton/datatypes.h"
#include "proto/triton/pbtxt.h"

#include <string.h>

enum {
    MAX_TENSORS = 4096,
    MAX_PARAMETERS = 4096,
    MAX_IGNORED_BYTES = 1024,
};

struct reading {
    struct triton_config *config;
    struct triton_tensor *tensor;
    const struct pbtxt_field *culprit; /* The innermost field that failed. */
};

struct rule {
    const char *name;
    status *(*read)(struct reading *reading, const struct pbtxt_field *field);
};

static status *text_of(const struct pbtxt_field *field, const char **out_text)
{
    REQUIRE(field->value, "expected a value, got a message");
    *out_text = field->value;
    return NULL;
}

static status *integer_of(const struct pbtxt_field *field, int64_t minimum, int64_t maximum,
                          int64_t *out_value)
{
    return parse_integer(field->value ?: "{...}", minimum, maximum, out_value);
}

static bool is_true(const struct pbtxt_field *field)
{
    return field && field->value && *field->value && strchr("tT1", field->value[0]);
}

static size_t count_fields(const struct pbtxt_field *fields, const char *name)
{
    size_t count = 0;

    for (fields = pbtxt_find(fields, name); fields; fields = pbtxt_find(fields->next, name))
        count++;
    return count;
}

static status *file_name_of(const struct pbtxt_field *field, const char **out_name)
{
    const char *name = NULL;

    TRY(text_of(field, &name));
    REQUIRE(*name != '/', "\"%s\" is outside the model's folder", name);
    for (const char *part = name; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");

        REQUIRE(length != 2 || memcmp(part, "..", 2) != 0, "\"%s\" is outside the model's folder", name);
        part += length;
    }
    *out_name = *name ? name : NULL;
    return NULL;
}

static status *append_dimension(const struct pbtxt_field *field, struct shape *shape)
{
    REQUIRE(shape->rank < SHAPE_MAX_RANK - 1, "a shape may have at most %d dimensions", SHAPE_MAX_RANK - 1);
    return integer_of(field, -1, SHAPE_MAX_ELEMENTS, &shape->dims[shape->rank++]);
}

static void note_ignored(struct reading *reading, const char *name, const char *remark)
{
    struct text *ignored = &reading->config->ignored;

    if (ignored->length < MAX_IGNORED_BYTES && !strstr(text_string(ignored), name))
        text_printf(ignored, "%s%s%s", ignored->length ? ", " : "", name, remark);
}

static status *ignore(struct reading *reading, const struct pbtxt_field *field)
{
    note_ignored(reading, field->name, "");
    return NULL;
}

static status *ignore_batcher(struct reading *reading, const struct pbtxt_field *field)
{
    if (field->children)
        note_ignored(reading, field->name, " (requests are merged without settings)");
    return NULL;
}

static status *ignore_instances(struct reading *reading, const struct pbtxt_field *field)
{
    note_ignored(reading, field->name, " (one copy of the model runs on the CPU)");
    return NULL;
}

static status *refuse(struct reading *reading, const struct pbtxt_field *field)
{
    return UNSUPPORTED("this is not supported, and serving the model without it would change its meaning");
}

static status *refuse_if_true(struct reading *reading, const struct pbtxt_field *field)
{
    return is_true(field) ? refuse(reading, field) : NULL;
}

static status *read_transactions(struct reading *reading, const struct pbtxt_field *field)
{
    return is_true(pbtxt_find(field->children, "decoupled"))
               ? UNSUPPORTED("decoupled models are not supported")
               : NULL;
}

static status *apply_rules(struct reading *reading, const struct pbtxt_field *fields,
                           const struct rule *rules)
{
    for (const struct pbtxt_field *field = fields; field; field = field->next) {
        struct suggestion suggestion = { .given = field->name };
        const struct rule *rule = rules;

        for (; rule->name && strcmp(rule->name, field->name) != 0; rule++)
            suggestion_offer(&suggestion, rule->name);
        if (!rule->name) {
            char remark[sizeof(struct suggestion_text) + 16];

            stpcpy(stpcpy(stpcpy(remark, " (unknown"), suggestion_text(&suggestion).text), ")");
            note_ignored(reading, field->name, remark);
            continue;
        }
        status *failure = rule->read(reading, field);

        if (failure) {
            reading->culprit = reading->culprit ?: field;
            return status_context(failure, "%s", field->name);
        }
    }
    return NULL;
}

static status *read_tensor_name(struct reading *reading, const struct pbtxt_field *field)
{
    return text_of(field, &reading->tensor->name);
}

static status *read_data_type(struct reading *reading, const struct pbtxt_field *field)
{
    const char *name = NULL;

    TRY(text_of(field, &name));
    REQUIRE(strncmp(name, "TYPE_", 5) == 0, "expected a type such as TYPE_FP32, got \"%s\"", name);
    return kserve_type_from_name(name + 5, &reading->tensor->dtype);
}

static status *read_dims(struct reading *reading, const struct pbtxt_field *field)
{
    return append_dimension(field, &reading->tensor->dims);
}

static status *read_reshape(struct reading *reading, const struct pbtxt_field *field)
{
    REQUIRE(!field->value, "expected a message such as { shape: [ 1 ] }");
    reading->tensor->has_reshape = true;
    for (field = pbtxt_find(field->children, "shape"); field; field = pbtxt_find(field->next, "shape"))
        TRY(append_dimension(field, &reading->tensor->reshape));
    return NULL;
}

static status *read_format(struct reading *reading, const struct pbtxt_field *field)
{
    return text_of(field, &reading->tensor->format);
}

static status *read_optional(struct reading *reading, const struct pbtxt_field *field)
{
    reading->tensor->is_optional = is_true(field);
    return NULL;
}

static status *read_label_filename(struct reading *reading, const struct pbtxt_field *field)
{
    return file_name_of(field, &reading->tensor->label_filename);
}

/* The product of the fixed dimensions, and how many others there are. */
static status *measure(const struct shape *shape, int64_t *out_product, int *out_variable)
{
    struct shape fixed = *shape;

    *out_variable = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        *out_variable += shape->dims[axis] < 0;
        fixed.dims[axis] = llabs(shape->dims[axis]);
    }
    TRY(shape_check(&fixed));
    *out_product = shape_count(&fixed);
    return NULL;
}

static status *check_reshape(const struct triton_tensor *tensor)
{
    int64_t products[2];
    int variable[2];

    TRY(measure(&tensor->dims, &products[0], &variable[0]));
    TRY(measure(&tensor->reshape, &products[1], &variable[1]));
    REQUIRE(products[0] == products[1] && variable[0] == variable[1], "dims %s and reshape %s differ in size",
            shape_text(&tensor->dims).text, shape_text(&tensor->reshape).text);
    return NULL;
}

static status *read_tensor(struct reading *reading, const struct pbtxt_field *field)
{
    static const struct rule rules[] = {
        { "name", read_tensor_name },
        { "data_type", read_data_type },
        { "dims", read_dims },
        { "reshape", read_reshape },
        { "format", read_format },
        { "optional", read_optional },
        { "label_filename", read_label_filename },
        { "allow_ragged_batch", refuse_if_true },
        { "is_shape_tensor", refuse_if_true },
        { "is_non_linear_format_io", refuse_if_true },
        { NULL },
    };
    struct triton_config *config = reading->config;
    struct triton_tensors *tensors = strcmp(field->name, "input") == 0 ? &config->inputs : &config->outputs;

    REQUIRE(tensors->count < MAX_TENSORS, "there may be at most %d", MAX_TENSORS);
    if (!tensors->items)
        TRY_ALLOC(tensors->items = ARENA_NEW(&config->arena, struct triton_tensor,
                                             MIN(count_fields(field, field->name), MAX_TENSORS)));

    struct triton_tensor *tensor = reading->tensor = &tensors->items[tensors->count];

    TRY(apply_rules(reading, field->children, rules));
    REQUIRE(tensor->name, "it has no name");
    REQUIRE(!triton_tensor_find(tensors, tensor->name), "\"%s\" is given twice", tensor->name);
    tensors->count++;
    return tensor->has_reshape ? check_reshape(tensor) : NULL;
}

static status *read_latest(struct reading *reading, const struct pbtxt_field *field)
{
    const struct pbtxt_field *count = pbtxt_find(field->children, "num_versions");

    return count ? integer_of(count, 0, INT32_MAX, &reading->config->latest_versions) : NULL;
}

static status *read_all(struct reading *reading, const struct pbtxt_field *field)
{
    reading->config->latest_versions = TRITON_ALL_VERSIONS;
    return NULL;
}

static status *read_specific(struct reading *reading, const struct pbtxt_field *field)
{
    struct triton_config *config = reading->config;

    config->specific_count = 0;
    TRY_ALLOC(config->specific_versions =
                  ARENA_NEW(&config->arena, int64_t, count_fields(field->children, "versions")));
    for (field = pbtxt_find(field->children, "versions"); field; field = pbtxt_find(field->next, "versions"))
        TRY(integer_of(field, 0, INT64_MAX, &config->specific_versions[config->specific_count++]));
    return read_all(reading, field);
}

static status *read_version_policy(struct reading *reading, const struct pbtxt_field *field)
{
    static const struct rule rules[] = {
        { "latest", read_latest },
        { "all", read_all },
        { "specific", read_specific },
        { NULL },
    };

    REQUIRE(!field->value, "expected a message such as { latest { num_versions: 1 } }");
    return apply_rules(reading, field->children, rules);
}

static status *read_name(struct reading *reading, const struct pbtxt_field *field)
{
    return text_of(field, &reading->config->name);
}

static status *read_backend(struct reading *reading, const struct pbtxt_field *field)
{
    const char *name = NULL;

    TRY(text_of(field, &name));
    if (*name && strncmp(name, "onnx", 4) != 0)
        return UNSUPPORTED("\"%s\" is not supported; only ONNX models are", name);
    return NULL;
}

static status *read_max_batch_size(struct reading *reading, const struct pbtxt_field *field)
{
    return integer_of(field, 0, INT32_MAX, &reading->config->max_batch_size);
}

static status *read_model_filename(struct reading *reading, const struct pbtxt_field *field)
{
    return file_name_of(field, &reading->config->model_filename);
}

/* Other keys are the user's own notes for clients, such as the names of classes. */
static bool tunes_onnx_runtime(const char *key)
{
    static const char *const prefixes[] = {
        "intra_op_", "inter_op_", "execution_mode", "enable_mem_", "memory.", "session.",
    };

    for (size_t i = 0; i < ARRAY_COUNT(prefixes); i++)
        if (strncmp(key, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static status *read_parameter(struct reading *reading, const struct pbtxt_field *field)
{
    struct triton_config *config = reading->config;
    const struct pbtxt_field *key = pbtxt_find(field->children, "key");
    const struct pbtxt_field *value = pbtxt_find(field->children, "value");
    const struct pbtxt_field *string = value ? pbtxt_find(value->children, "string_value") : NULL;
    bool is_empty = !value || (!value->value && !value->children);
    size_t index = 0;

    REQUIRE(key && key->value && (is_empty || (string && string->value)),
            "expected a message such as { key: \"a\" value { string_value: \"b\" } }");
    if (!config->parameters)
        TRY_ALLOC(config->parameters = ARENA_NEW(&config->arena, struct triton_parameter,
                                                 MIN(count_fields(field, field->name), MAX_PARAMETERS)));
    /* It is a map, in which the last value of a key holds. */
    while (index < config->parameter_count && strcmp(config->parameters[index].key, key->value) != 0)
        index++;
    REQUIRE(index < MAX_PARAMETERS, "there may be at most %d", MAX_PARAMETERS);
    config->parameters[index] = (struct triton_parameter){ key->value, string ? string->value : "" };
    config->parameter_count = MAX(config->parameter_count, index + 1);
    if (tunes_onnx_runtime(key->value))
        note_ignored(reading, key->value, "");
    return NULL;
}

status *triton_config_parse(const char *text, struct triton_config *config)
{
    static const struct rule rules[] = {
        { "name", read_name },
        { "platform", read_backend },
        { "backend", read_backend },
        { "max_batch_size", read_max_batch_size },
        { "input", read_tensor },
        { "output", read_tensor },
        { "version_policy", read_version_policy },
        { "default_model_filename", read_model_filename },
        { "model_transaction_policy", read_transactions },
        { "dynamic_batching", ignore_batcher },
        { "instance_group", ignore_instances },
        { "optimization", ignore },
        { "parameters", read_parameter },
        { "model_warmup", ignore },
        { "response_cache", ignore },
        { "metric_tags", ignore },
        { "model_metrics", ignore },
        { "cc_model_filenames", ignore },
        { "runtime", ignore },
        { "model_repository_agents", ignore },
        { "sequence_batching", refuse },
        { "ensemble_scheduling", refuse },
        { "batch_input", refuse },
        { "batch_output", refuse },
        { "model_operations", refuse },
        { NULL },
    };
    struct reading reading = { .config = config };
    struct pbtxt_field *fields;

    TRY(pbtxt_parse(text, &config->arena, &fields));
    status *failure = apply_rules(&reading, fields, rules);

    if (failure)
        return text_file_locate(failure, text, reading.culprit->position);
    return text_status(&config->ignored);
}

void triton_config_fini(struct triton_config *config)
{
    text_fini(&config->ignored);
    arena_fini(&config->arena);
}

const struct triton_tensor *triton_tensor_find(const struct triton_tensors *tensors, const char *name)
{
    for (size_t i = 0; i < tensors->count; i++)
        if (strcmp(tensors->items[i].name, name) == 0)
            return &tensors->items[i];
    return NULL;
}

status *triton_reshape(const struct shape *from, const struct shape *to, int batch_rank, struct shape *shape)
{
    struct shape result = { .rank = batch_rank + to->rank, .dims = { shape->dims[0] } };
    int64_t variable[SHAPE_MAX_RANK] = { 0 };
    int variable_count = 0;
    bool matches = shape->rank == batch_rank + from->rank;

    for (int axis = 0; matches && axis < from->rank; axis++) {
        if (from->dims[axis] < 0)
            variable[variable_count++] = shape->dims[batch_rank + axis];
        else
            matches = from->dims[axis] == shape->dims[batch_rank + axis];
    }
    REQUIRE(matches, "expected %s%s, got %s", batch_rank ? "a batch of " : "", shape_text(from).text,
            shape_text(shape).text);
    for (int axis = 0, used = 0; axis < to->rank; axis++)
        result.dims[batch_rank + axis] = to->dims[axis] < 0 ? variable[used++] : to->dims[axis];
    *shape = result;
    return NULL;
}

bool triton_parameter_overrides_files(const char *key)
{
    return strcmp(key, "config") == 0 || strncmp(key, "file:", 5) == 0;
}
