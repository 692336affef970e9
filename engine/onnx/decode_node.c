/* NodeProto and AttributeProto. */
#include "base/half.h"
#include "engine/onnx/decoder.h"

enum {
    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_KIND = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7,
    NODE_OVERLOAD = 8,

    FIELD_NAME = 1,
    FIELD_FLOAT = 2,
    FIELD_INT = 3,
    FIELD_STRING = 4,
    FIELD_TENSOR = 5,
    FIELD_GRAPH = 6,
    FIELD_FLOATS = 7,
    FIELD_INTS = 8,
    FIELD_STRINGS = 9,
    FIELD_TYPE = 20,
    FIELD_REFERENCE = 21,
    FIELD_SPARSE_TENSOR = 22,

    TYPE_SPARSE_TENSOR = 11,
};

/* A forest's lists have millions of items. So they grow outside the file's arena, where each outgrown copy
 * would count against the limit, and move there at their final size. */
struct growing_list {
    struct buffer *buffer;
    size_t bytes;
};

struct draft {
    struct decoder *decoder;
    struct onnx_attribute attribute;
    int64_t type;
    uint32_t value_field; /* The last field seen that holds a value. */
    int64_t integer;
    float real;
    const char *string;
    struct growing_list lists[FIELD_STRINGS - FIELD_FLOATS + 1]; /* By field. */
};

static void draft_fini(struct draft *draft)
{
    for (size_t index = 0; index < ARRAY_COUNT(draft->lists); index++)
        buffer_unref(draft->lists[index].buffer);
}

static status *append(struct draft *draft, int field, const void *item, size_t item_bytes)
{
    struct growing_list *list = &draft->lists[field - FIELD_FLOATS];

    if (!list->buffer || list->bytes == list->buffer->bytes) {
        struct buffer *larger;

        if (list->bytes >= ONNX_MAX_STRUCTURE_BYTES)
            return TOO_LARGE("an attribute takes more than the limit of %s",
                             bytes_text(ONNX_MAX_STRUCTURE_BYTES).text);
        TRY(buffer_new(MEMORY_MODEL, MAX(2 * list->bytes, 256), &larger));
        if (list->buffer)
            memcpy(larger->data, list->buffer->data, list->bytes);
        buffer_unref(list->buffer);
        list->buffer = larger;
    }
    memcpy((char *)list->buffer->data + list->bytes, item, item_bytes);
    list->bytes += item_bytes;
    return NULL;
}

static status *append_int(void *context, uint64_t bits)
{
    return append(context, FIELD_INTS, &bits, sizeof bits);
}

static status *append_float(void *context, uint64_t bits)
{
    return append(context, FIELD_FLOATS, &(float){ f32_from_bits((uint32_t)bits) }, sizeof(float));
}

static status *append_string(struct draft *draft, const struct wire_field *field)
{
    const char *string;

    TRY(decode_string(draft->decoder, field, &string));
    return append(draft, FIELD_STRINGS, &string, sizeof string);
}

static status *attribute_field(void *context, const struct wire_field *field)
{
    struct draft *draft = context;
    struct decoder *decoder = draft->decoder;

    if ((field->number >= FIELD_FLOAT && field->number <= FIELD_STRINGS) ||
        field->number == FIELD_SPARSE_TENSOR)
        draft->value_field = field->number;
    switch (field->number) {
    case FIELD_NAME:
        return decode_name(decoder, field, &draft->attribute.name);
    case FIELD_REFERENCE:
        return decode_name(decoder, field, &draft->attribute.reference);
    case FIELD_TYPE:
        return wire_integer(&decoder->source.wire, field, &draft->type);
    case FIELD_FLOAT:
        draft->real = f32_from_bits((uint32_t)field->value);
        return wire_expect(&decoder->source.wire, field, WIRE_FIXED32);
    case FIELD_INT:
        return wire_integer(&decoder->source.wire, field, &draft->integer);
    case FIELD_STRING:
        return decode_string(decoder, field, &draft->string);
    case FIELD_TENSOR:
        return decode_tensor(decoder, field, &draft->attribute.tensor);
    case FIELD_SPARSE_TENSOR:
        return decode_sparse_tensor(decoder, field, &draft->attribute.tensor);
    case FIELD_GRAPH:
        return decode_graph(decoder, field, &draft->attribute.graph);
    case FIELD_FLOATS:
        return wire_visit_numbers(&decoder->source.wire, field, WIRE_FIXED32, append_float, draft);
    case FIELD_INTS:
        return wire_visit_numbers(&decoder->source.wire, field, WIRE_VARINT, append_int, draft);
    case FIELD_STRINGS:
        return append_string(draft, field);
    default:
        return NULL;
    }
}

/* The field that the declared type selects. The oldest files declare none. */
static int64_t selected_field(const struct draft *draft)
{
    if (draft->type == 0)
        return draft->value_field;
    if (draft->type == TYPE_SPARSE_TENSOR)
        return FIELD_SPARSE_TENSOR;
    return draft->type > 0 && draft->type < FIELD_STRINGS ? draft->type + 1 : 0;
}

/* The selected list, if that is one. */
static status *keep_list(const struct draft *draft, void **out_items, size_t *out_bytes)
{
    const int64_t field = selected_field(draft);

    if (field < FIELD_FLOATS || field > FIELD_STRINGS || !draft->lists[field - FIELD_FLOATS].buffer)
        return NULL;
    const struct growing_list *list = &draft->lists[field - FIELD_FLOATS];

    TRY(onnx_allocate(draft->decoder->file, list->bytes, 1, out_items));
    memcpy(*out_items, list->buffer->data, list->bytes);
    *out_bytes = list->bytes;
    return NULL;
}

static struct attribute attribute_value(const struct draft *draft, const void *items, size_t bytes)
{
    switch (selected_field(draft)) {
    case FIELD_FLOAT:
        return (struct attribute){ .kind = ATTRIBUTE_FLOAT, .real = draft->real };
    case FIELD_INT:
        return (struct attribute){ .kind = ATTRIBUTE_INT, .integer = draft->integer };
    case FIELD_STRING:
        return (struct attribute){ .kind = ATTRIBUTE_STRING, .string = draft->string };
    case FIELD_TENSOR:
    case FIELD_SPARSE_TENSOR:
        return (struct attribute){ .kind = draft->attribute.tensor ? ATTRIBUTE_TENSOR : ATTRIBUTE_OTHER };
    case FIELD_GRAPH:
        return (struct attribute){ .kind = draft->attribute.graph ? ATTRIBUTE_GRAPH : ATTRIBUTE_OTHER };
    case FIELD_FLOATS:
        return (struct attribute){ .kind = ATTRIBUTE_FLOATS, .floats = { items, bytes / sizeof(float) } };
    case FIELD_INTS:
        return (struct attribute){ .kind = ATTRIBUTE_INTS, .ints = { items, bytes / sizeof(int64_t) } };
    case FIELD_STRINGS:
        return (struct attribute){ .kind = ATTRIBUTE_STRINGS,
                                   .strings = { items, bytes / sizeof(const char *) } };
    default:
        return (struct attribute){ .kind = ATTRIBUTE_OTHER };
    }
}

status *decode_attribute_into(struct decoder *decoder, const struct wire_field *field,
                              struct onnx_attributes *attributes)
{
    static const struct string empty = { 0, "" };
    SCOPED_FINI(draft_fini) struct draft draft = { .decoder = decoder, .string = empty.bytes };
    void *items = NULL;
    size_t bytes = 0;

    if (attributes->count == ONNX_MAX_ATTRIBUTES)
        return TOO_LARGE("a node has more than the limit of %d attributes", ONNX_MAX_ATTRIBUTES);
    TRY(wire_visit(&decoder->source.wire, field, attribute_field, &draft));
    REQUIRE(draft.attribute.name, "an attribute has no name");
    for (size_t index = 0; index < attributes->count; index++)
        REQUIRE(attributes->items[index].name != draft.attribute.name,
                "a node has the attribute \"%s\" twice", draft.attribute.name->text);
    TRY(keep_list(&draft, &items, &bytes));
    draft.attribute.value = attribute_value(&draft, items, bytes);
    TRY_APPEND(decoder->file, *attributes, draft.attribute);
    return NULL;
}

static status *node_field(void *context, const struct wire_field *field)
{
    const struct decoding *decoding = context;
    struct decoder *decoder = decoding->decoder;
    struct onnx_node *node = decoding->target;

    switch (field->number) {
    case NODE_INPUT:
        return decode_name_into(decoder, field, &node->inputs);
    case NODE_OUTPUT:
        return decode_name_into(decoder, field, &node->outputs);
    case NODE_NAME:
        return decode_name(decoder, field, &node->name);
    case NODE_KIND:
        return decode_name(decoder, field, &node->callee.kind);
    case NODE_DOMAIN:
        return decode_domain(decoder, field, &node->callee.domain);
    case NODE_OVERLOAD:
        return decode_name(decoder, field, &node->callee.overload);
    case NODE_ATTRIBUTE:
        return decode_attribute_into(decoder, field, &node->attributes);
    default:
        return NULL;
    }
}

status *decode_node_into(struct decoder *decoder, const struct wire_field *field, struct onnx_nodes *nodes)
{
    struct onnx_node *node;

    if (++decoder->node_count > ONNX_MAX_NODES)
        return TOO_LARGE("the model has more than the limit of %d nodes", ONNX_MAX_NODES);
    TRY(ONNX_NEW(decoder->file, &node));
    TRY(decode_message(decoder, field, node_field, node));
    REQUIRE(node->callee.kind, "node \"%s\" names no operator", onnx_text(node->name));
    TRY_APPEND(decoder->file, *nodes, node);
    return NULL;
}
