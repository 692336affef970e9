/* Finds what each node calls, and lists all that the engine lacks. Functions that nothing calls are ignored.
 */
#include "base/hash.h"
#include "engine/onnx/file.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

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

static bool has_other_version(const char *domain, const char *kind)
{
    /* Every operator has a row for one of these. */
    static const int opsets[] = { OPSET_MAX, 9, 17 };

    for (size_t index = 0; index < ARRAY_COUNT(opsets); index++) {
        if (op_table_find(domain, kind, opsets[index]))
            return true;
    }
    return false;
}

static status *note_unsupported_node(struct survey *survey, const struct onnx_node *node, bool is_reserved)
{
    const char *domain = onnx_text(node->callee.domain);
    const char *kind = node->callee.kind->text;
    char version[40] = "";
    char name[320];

    if (!is_reserved && has_other_version(domain, kind))
        snprintf(version, sizeof version, " in opset %" PRId64, node->opset);
    snprintf(name, sizeof name, "%.128s%s%.128s%s", domain, domain[0] ? "." : "", kind, version);
    /* A node without a name goes by its first output. */
    if (!survey->file->first_unsupported_node)
        survey->file->first_unsupported_node = node->name
                                                   ?: node->outputs.count ? node->outputs.items[0]
                                                                          : NULL;
    return note_lack(survey, name);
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

static status *resolve_node(struct survey *survey, struct onnx_node *node)
{
    const struct onnx_callee *callee = &node->callee;
    bool is_reserved = strcmp(onnx_text(callee->domain), DOMAIN_INTERNAL) == 0;

    node->opset = survey->function ? opset_version(&survey->function->opsets, callee->domain) : 0;
    if (node->opset == 0)
        node->opset = opset_version(&survey->file->opsets, callee->domain);
    if (node->opset == 0 && callee->domain)
        node->opset = 1;
    node->is_constant = !callee->domain && strcmp(callee->kind->text, "Constant") == 0;
    if (!is_reserved && !node->is_constant)
        node->row = op_table_find(onnx_text(callee->domain), callee->kind->text, node->opset);
    if (node->row || node->is_constant)
        return NULL;

    node->function =
        table_find(&survey->functions, hash_bytes(callee, sizeof *callee), function_matches, callee);
    if (!node->function)
        return note_unsupported_node(survey, node, is_reserved);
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

static status *survey_ports(struct survey *survey, const struct onnx_ports *ports, const char *role,
                            const struct port **out_ports)
{
    struct port *copies;

    TRY(onnx_allocate(survey->file, ports->count, sizeof *copies, &copies));
    for (size_t index = 0; index < ports->count; index++) {
        const struct onnx_port *port = &ports->items[index];
        char name[64];

        copies[index] = port->port;
        TRY(survey_dtype(survey, port->port.dtype));
        if (port->container) {
            snprintf(name, sizeof name, "%s as an %s of the model", port->container, role);
            TRY(note_lack(survey, name));
        }
    }
    *out_ports = copies;
    return NULL;
}

static status *complete_info(struct survey *survey)
{
    struct onnx_file *file = survey->file;
    struct model_info *info = &file->info;

    TRY(survey_ports(survey, &file->graph->inputs, "input", &info->inputs));
    TRY(survey_ports(survey, &file->graph->outputs, "output", &info->outputs));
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
