#include "client/inferctl/describe.h"

#include "base/arithmetic.h"

#include <string.h>

enum {
    MAX_SHOWN_BYTES = 200 /* Metadata can hold a whole vocabulary. --json gives all of it. */
};

static const struct {
    const char *key;
    const char *title;
} facts[] = {
    { "file", "file" },         { "name", "name" },
    { "version", "version" },   { "state", "state" },
    { "reason", "reason" },     { "warning", "warning" },
    { "scope", "scope" },       { "precision", "precision" },
    { "kernels", "kernels" },   { "padding", "padding" },
    { "optimize", "optimize" }, { "weight_bytes", "weights" },
    { "nodes", "nodes" },       { "opset", "opset" },
    { "producer", "producer" }, { "description", "description" },
};

static void add_fact(struct columns *columns, const char *title, const cJSON *value)
{
    const char *text = cJSON_GetStringValue(value);

    if (!cJSON_IsNumber(value) && !(text && *text))
        return;
    columns_add(columns, "%s", title);
    if (text)
        columns_add(columns, "%.*s%s", MAX_SHOWN_BYTES, text, strlen(text) > MAX_SHOWN_BYTES ? "..." : "");
    else if (strstr(value->string, "bytes"))
        columns_add(columns, "%s", bytes_text((size_t)value->valuedouble).text);
    else
        columns_add(columns, "%.0f", value->valuedouble);
}

static bool port_is_tensor(const cJSON *port)
{
    const char *type = json_string(port, "type");

    return !*type || strncmp(type, "tensor(", strlen("tensor(")) == 0;
}

static status *print_ports(const char *title, const cJSON *ports)
{
    SCOPED_FINI(columns_fini) struct columns columns = { "lll" };

    JSON_FOR_EACH(port, ports) {
        SCOPED_FINI(text_fini) struct text shape = { 0 };

        text_append_json_shape(&shape, json_member(port, "shape"));
        columns_add(&columns, "%s", json_string(port, "name"));
        columns_add(&columns, "%s", json_string(port, port_is_tensor(port) ? "dtype" : "type"));
        columns_add(&columns, "%s", text_string(&shape));
    }
    if (ports)
        printf("\n%s\n", title);
    return columns_print(&columns, "  ");
}

static status *print_text(const cJSON *text)
{
    SCOPED_FINI(columns_fini) struct columns columns = { "ll" };

    add_fact(&columns, "kind", json_member(text, "kind"));
    add_fact(&columns, "max tokens", json_member(text, "max_tokens"));
    JSON_FOR_EACH(prompt, json_member(text, "prompts")) {
        bool is_default = strcmp(prompt->string, json_string(text, "default_prompt")) == 0;

        columns_add(&columns, "prompt %s%s", prompt->string, is_default ? " (default)" : "");
        columns_add(&columns, "\"%.*s\"", MAX_SHOWN_BYTES, cJSON_GetStringValue(prompt) ?: "");
    }
    printf("\ntext\n");
    return columns_print(&columns, "  ");
}

status *describe_model(const cJSON *info)
{
    SCOPED_FINI(columns_fini) struct columns summary = { "ll" };
    SCOPED_FINI(columns_fini) struct columns metadata = { "ll" };

    for (size_t i = 0; i < ARRAY_COUNT(facts); i++)
        add_fact(&summary, facts[i].title, json_member(info, facts[i].key));
    TRY(columns_print(&summary, ""));
    TRY(print_ports("inputs", json_member(info, "inputs")));
    if (cJSON_GetArraySize(json_member(info, "defaults")) > 0)
        TRY(print_ports("inputs with a default", json_member(info, "defaults")));
    TRY(print_ports("outputs", json_member(info, "outputs")));
    if (json_member(info, "text"))
        TRY(print_text(json_member(info, "text")));
    JSON_FOR_EACH(property, json_member(info, "metadata"))
        add_fact(&metadata, property->string, property);
    if (metadata.cells.length)
        printf("\nmetadata\n");
    return columns_print(&metadata, "  ");
}
