/* Finds what each node calls, and lists all that the engine lacks. Functions that nothing calls are ignored.
 */
#include "base/hash.h"
#include "engine/onnx/file.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    SHOWN_NAME_BYTES = 128,
    DETAIL_BYTES = SHOWN_NAME_BYTES + 64,
};

struct survey {
    struct onnx_file *file;
    struct table functions;
    struct table lacks;
    ONNX_LIST(struct onnx_function *) called;
    const struct onnx_function *function; /* The one being surveyed. */
};

struct lack {
    size_t index; /* In file->unsupported. */
    char name[];
};

static void survey_fini(struct survey *survey)
{
    table_fini(&survey->functions);
    table_fini(&survey->lacks);
}

static bool lack_matches(const void *entry, const void *key)
{
    return strcmp(((const struct lack *)entry)->name, key) == 0;
}

static status *note_lack(struct survey *survey, const char *name)
{
    struct onnx_file *file = survey->file;
    uint64_t hash = hash_string(name);
    struct lack *lack = table_find(&survey->lacks, hash, lack_matches, name);

    if (!lack) {
        TRY(onnx_allocate(file, 1, sizeof *lack + strlen(name) + 1, &lack));
        memcpy(lack->name, name, strlen(name) + 1);
        lack->index = file->unsupported.count;
        TRY_APPEND(file, file->unsupported, (struct unsupported_operator){ lack->name, 0 });
        TRY(table_insert(&survey->lacks, hash, lack));
    }
    file->unsupported.items[lack->index].count++;
    return NULL;
}

static status *survey_dtype(struct survey *survey, enum dtype dtype)
{
    char name[64];

    if (dtype == DTYPE_NONE || dtype_size(dtype) > 0)
        return NULL;
    snprintf(name, sizeof name, "tensors of type %s", dtype_name(dtype));
    return note_lack(survey, name);
}

static status *survey_tensor(struct survey *survey, const struct onnx_tensor *tensor)
{
    TRY(survey_dtype(survey, tensor->dtype));
    return tensor->indices ? survey_dtype(survey, tensor->indices->dtype) : NULL;
}

/* Lists the node's operator, followed by `detail`. */
static status *note_unsupported_node(struct survey *survey, const struct onnx_node *node, const char *detail)
{
    const char *domain = onnx_text(node->callee.domain);
    char name[2 * SHOWN_NAME_BYTES + DETAIL_BYTES + 2];

    snprintf(name, sizeof name, "%.*s%s%.*s%s", SHOWN_NAME_BYTES, domain, domain[0] ? "." : "",
             SHOWN_NAME_BYTES, node->callee.kind->text, detail);
    /* A node without a name goes by its first output. */
    if (!survey->file->first_unsupported_node)
        survey->file->first_unsupported_node = node->name
                                                   ?: node->outputs.count ? node->outputs.items[0]
                                                                          : NULL;
    return note_lack(survey, name);
}

/* `newest` is the operator's last row, if it has any. */
static status *note_unknown_operator(struct survey *survey, const struct onnx_node *node,
                                     const struct op_row *newest)
{
    char detail[DETAIL_BYTES] = "";

    if (newest && node->opset > newest->last_opset)
        snprintf(detail, sizeof detail, " in opset %" PRId64 " (known up to %d)", node->opset,
                 newest->last_opset);
    else if (newest)
        snprintf(detail, sizeof detail, " in opset %" PRId64, node->opset);
    return note_unsupported_node(survey, node, detail);
}

static status *note_unknown_attributes(struct survey *survey, const struct onnx_node *node)
{
    for (size_t index = 0; index < node->attributes.count; index++) {
        const struct onnx_attribute *attribute = &node->attributes.items[index];
        const char *name = attribute->name->text;
        const struct attribute *value = attribute->reference ? NULL : &attribute->value;
        char number[24] = "";
        char detail[DETAIL_BYTES];

        if (op_row_knows_attribute(node->row, node->opset, name, value))
            continue;
        if (value && value->kind == ATTRIBUTE_INT &&
            op_row_knows_attribute(node->row, node->opset, name, NULL))
            snprintf(number, sizeof number, "=%" PRId64, value->integer);
        snprintf(detail, sizeof detail, " with attribute %.*s%s", SHOWN_NAME_BYTES, name, number);
        TRY(note_unsupported_node(survey, node, detail));
    }
    return NULL;
}

/* Lists the first of the node's inputs or outputs after the `known` ones. Exporters pad with empty names. */
static status *note_unknown_port(struct survey *survey, const struct onnx_node *node, const char *role,
                                 const struct onnx_names *ports, size_t known)
{
    for (size_t index = known; index < ports->count; index++) {
        char detail[DETAIL_BYTES];

        if (!ports->items[index])
            continue;
        snprintf(detail, sizeof detail, " with more than %zu %s%s", known, role, known == 1 ? "" : "s");
        return note_unsupported_node(survey, node, detail);
    }
    return NULL;
}

static status *note_unknown_parts(struct survey *survey, const struct onnx_node *node)
{
    const struct op *op = node->row->op;

    TRY(note_unknown_attributes(survey, node));
    TRY(note_unknown_port(survey, node, "input", &node->inputs, op->max_inputs));
    return note_unknown_port(survey, node, "output", &node->outputs, MAX(op->max_outputs, 1));
}

/* 0 if the domain is not imported. */
static int64_t opset_version(const struct onnx_opsets *opsets, const struct onnx_name *domain)
{
    for (size_t index = opsets->count; index-- > 0;) {
        if (opsets->items[index].domain == domain)
            return MAX(opsets->items[index].version, 0);
    }
    return 0;
}

static bool function_matches(const void *entry, const void *key)
{
    return memcmp(&((const struct onnx_function *)entry)->callee, key, sizeof(struct onnx_callee)) == 0;
}

/* No file can name the engine's own operators. */
static const struct op_row *find_row(const struct onnx_callee *callee, int64_t opset)
{
    const char *domain = onnx_text(callee->domain);

    return strcmp(domain, DOMAIN_INTERNAL) == 0 ? NULL : op_table_find(domain, callee->kind->text, opset);
}

static status *resolve_node(struct survey *survey, struct onnx_node *node)
{
    const struct onnx_callee *callee = &node->callee;

    node->opset = survey->function ? opset_version(&survey->function->opsets, callee->domain) : 0;
    if (node->opset == 0)
        node->opset = opset_version(&survey->file->opsets, callee->domain);
    if (node->opset == 0 && callee->domain)
        node->opset = 1;

    const struct op_row *row = find_row(callee, node->opset);
    if (row && node->opset <= row->last_opset) {
        node->row = row;
        node->is_constant = !callee->domain && strcmp(row->kind, "Constant") == 0;
        return note_unknown_parts(survey, node);
    }

    node->function =
        table_find(&survey->functions, hash_bytes(callee, sizeof *callee), function_matches, callee);
    if (!node->function)
        return note_unknown_operator(survey, node, find_row(callee, OPSET_MAX));
    if (!node->function->is_called)
        TRY_APPEND(survey->file, survey->called, node->function);
    node->function->is_called = true;
    return NULL;
}

static status *survey_graph(struct survey *survey, const struct onnx_graph *graph);

static status *survey_attributes(struct survey *survey, const struct onnx_attributes *attributes)
{
    for (size_t index = 0; index < attributes->count; index++) {
        const struct onnx_attribute *attribute = &attributes->items[index];

        if (attribute->graph)
            TRY(survey_graph(survey, attribute->graph));
        if (attribute->tensor)
            TRY(survey_tensor(survey, attribute->tensor));
    }
    return NULL;
}

static status *survey_nodes(struct survey *survey, const struct onnx_nodes *nodes)
{
    for (size_t index = 0; index < nodes->count; index++) {
        TRY(resolve_node(survey, nodes->items[index]));
        TRY(survey_attributes(survey, &nodes->items[index]->attributes));
    }
    return NULL;
}

static status *survey_graph(struct survey *survey, const struct onnx_graph *graph)
{
    TRY(survey_nodes(survey, &graph->nodes));
    for (size_t index = 0; index < graph->initializers.count; index++)
        TRY(survey_tensor(survey, graph->initializers.items[index]));
    return NULL;
}

static status *survey_port(struct survey *survey, struct onnx_port *port, const char *role)
{
    char name[64];

    /* Nothing reads it and no request could bring it, so it may be left out. */
    if (port->is_unused && (port->unsupported || !dtype_size(port->port.dtype))) {
        port->port.has_default = true;
        return NULL;
    }
    TRY(survey_dtype(survey, port->port.dtype));
    TRY(survey_dtype(survey, port->port.key_dtype));
    if (!port->unsupported)
        return NULL;
    snprintf(name, sizeof name, "%s as an %s of the model", port->unsupported, role);
    return note_lack(survey, name);
}

static status *survey_ports(struct survey *survey, struct onnx_port *ports, size_t count, const char *role,
                            struct port **out_copies)
{
    TRY(onnx_allocate(survey->file, count, sizeof **out_copies, out_copies));
    for (size_t index = 0; index < count; index++) {
        TRY(survey_port(survey, &ports[index], role));
        (*out_copies)[index] = ports[index].port;
    }
    return NULL;
}

void onnx_open_defaults(struct onnx_file *file)
{
    file->info.input_count += file->info.default_count;
    file->graph->inputs.count = file->info.input_count;
    file->graph->default_count = file->info.default_count = 0;
}

static status *complete_info(struct survey *survey)
{
    struct onnx_file *file = survey->file;
    const struct onnx_graph *graph = file->graph;
    struct model_info *info = &file->info;
    struct port *inputs;

    TRY(survey_ports(survey, graph->inputs.items, graph->inputs.count + graph->default_count, "input",
                     &inputs));
    TRY(survey_ports(survey, graph->outputs.items, graph->outputs.count, "output", &file->outputs));
    info->inputs = inputs;
    info->outputs = file->outputs;
    info->default_count = graph->default_count;
    info->input_count = file->graph->inputs.count;
    info->output_count = file->graph->outputs.count;
    info->properties = file->properties.items;
    info->property_count = file->properties.count;
    info->graph_name = file->graph->name;
    info->opset = opset_version(&file->opsets, NULL);
    return NULL;
}

status *onnx_survey(struct onnx_file *file)
{
    SCOPED_FINI(survey_fini) struct survey survey = { .file = file };

    for (size_t index = 0; index < file->functions.count; index++) {
        struct onnx_function *function = file->functions.items[index];
        uint64_t hash = hash_bytes(&function->callee, sizeof function->callee);

        REQUIRE(!table_find(&survey.functions, hash, function_matches, &function->callee),
                "function \"%s\" is defined twice", function->callee.kind->text);
        TRY(table_insert(&survey.functions, hash, function));
    }
    TRY(survey_graph(&survey, file->graph));
    for (size_t index = 0; index < survey.called.count; index++) {
        survey.function = survey.called.items[index];
        TRY(survey_nodes(&survey, &survey.function->nodes));
        TRY(survey_attributes(&survey, &survey.function->defaults));
    }
    return complete_info(&survey);
}

status *onnx_require_supported(const struct onnx_file *file)
{
    enum {
        LISTED_BYTES = 3000
    };
    SCOPED_FINI(text_fini) struct text list = { 0 };
    size_t index = 0;

    if (file->unsupported.count == 0)
        return NULL;
    for (; index < file->unsupported.count && list.length < LISTED_BYTES; index++)
        text_printf(&list, "%s%s (%zu)", index ? ", " : "", file->unsupported.items[index].name,
                    file->unsupported.items[index].count);
    if (index < file->unsupported.count)
        text_printf(&list, " and %zu more, which `inferctl check` lists", file->unsupported.count - index);
    if (file->first_unsupported_node)
        text_printf(&list, "; the first such node is \"%.200s\"", file->first_unsupported_node->text);
    TRY(text_status(&list));
    return UNSUPPORTED("unsupported operators or types: %s", text_string(&list));
}
