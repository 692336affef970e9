#include "engine/plan/prefetch.h"

#include "base/array.h"
#include "engine/ir/op.h"

enum {
    LINE_BYTES = 64,
    LINES_AHEAD = 96,
    /* The hardware follows a longer array by itself. */
    MAX_OBJECT_BYTES = 512,
};

void prefetch_list_fini(struct prefetch_list *list)
{
    free(list->lines);
}

static status *add_object(struct prefetch_list *list, const void *object, size_t bytes)
{
    const char *start = object;

    if (!object)
        return NULL;
    TRY(ARRAY_RESERVE(list->lines, list->capacity, list->count + MAX_OBJECT_BYTES / LINE_BYTES + 1));
    for (size_t offset = 0; offset < MIN(bytes, MAX_OBJECT_BYTES);
         offset += LINE_BYTES - (uintptr_t)(start + offset) % LINE_BYTES)
        list->lines[list->count++] = start + offset;
    return NULL;
}

static status *add_input(struct prefetch_list *list, const struct value *value)
{
    const struct constant *constant = value->constant;

    TRY(add_object(list, value, offsetof(struct value, uses)));
    if (!constant)
        return NULL;
    TRY(add_object(list, &constant->view, sizeof constant->view));
    TRY(add_object(list, constant->view.buffer, sizeof constant->view.buffer->data));
    /* Axes, shapes and scalars are read while planning. */
    return add_object(list, constant->view.buffer->data, MIN(constant->view.buffer->bytes, LINE_BYTES));
}

static status *add_node(struct prefetch_list *list, const struct node *node)
{
    TRY(add_object(list, node, sizeof *node));
    return add_object(list, node->params, node->op->params_bytes);
}

status *prefetch_list_add(struct prefetch_list *list, const struct node *node)
{
    TRY(add_node(list, node));
    TRY(add_object(list, node->inputs, node->input_count * sizeof(struct value *)));
    TRY(add_object(list, node->outputs, node->output_count * sizeof(struct value *)));
    for (size_t index = 0; index < node->input_count; index++) {
        if (node->inputs[index])
            TRY(add_input(list, node->inputs[index]));
    }
    for (size_t index = 0; index < node->output_count; index++)
        TRY(add_object(list, node->outputs[index], offsetof(struct value, uses)));
    /* A fused product has its weights in its first part. */
    TRY(add_object(list, node->parts, node->part_count * sizeof(struct node *)));
    return node->part_count ? add_node(list, node->parts[0]) : NULL;
}

void prefetch_ahead(const struct prefetch_list *list, size_t at, size_t *cursor)
{
    for (*cursor = MAX(*cursor, at); *cursor < MIN(at + LINES_AHEAD, list->count); ++*cursor)
        __builtin_prefetch(list->lines[*cursor]);
}
