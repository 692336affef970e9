#include "daemon/repository/inputs_change.h"

#include <string.h>

static const struct port *find_input(const struct model_info *info, const char *name)
{
    for (size_t i = 0; i < info->input_count; i++)
        if (strcmp(info->inputs[i].name, name) == 0)
            return &info->inputs[i];
    return NULL;
}

static bool is_same(const struct port *a, const struct port *b)
{
    return a->dtype == b->dtype && a->kind == b->kind && a->key_dtype == b->key_dtype &&
           a->has_shape == b->has_shape && (!a->has_shape || shape_equal(&a->shape, &b->shape));
}

static void append_type(struct text *text, const char *lead, const struct port *port)
{
    text_printf(text, "%s%s %s", lead,
                port->kind == PORT_TENSOR ? dtype_name(port->dtype) : port_type_text(port).text,
                port->has_shape ? shape_text(&port->shape).text : "of any shape");
}

void inputs_change_append(struct text *text, const struct model_info *before, const struct model_info *after)
{
    for (const struct port *old = before->inputs; old < before->inputs + before->input_count; old++)
        if (!find_input(after, old->name))
            text_printf(text, "%s\"%s\" is gone", text->length ? "; " : "", old->name);
    for (const struct port *input = after->inputs; input < after->inputs + after->input_count; input++) {
        const struct port *old = find_input(before, input->name);

        if (old && is_same(old, input))
            continue;
        text_printf(text, "%s\"%s\"", text->length ? "; " : "", input->name);
        if (old)
            append_type(text, " was ", old);
        append_type(text, old ? ", and is " : " is new, ", input);
    }
}
