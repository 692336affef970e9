#include "engine/ops/strings/lookup.h"

#include "base/hash.h"
#include "engine/ops/arguments.h"

#include <math.h>

static status *list_strings(const struct node *node, struct strings strings, struct items *out_items)
{
    string_ref *refs;

    TRY_ALLOC(refs = ARENA_NEW(&node->graph->arena, string_ref, strings.count));
    for (size_t index = 0; index < strings.count; index++)
        refs[index] = string_of_attribute(strings.items[index]);
    *out_items = (struct items){ DTYPE_STRING, refs, (int64_t)strings.count };
    return NULL;
}

status *node_items(const struct node *node, const char *name, struct items *out_items)
{
    const struct attribute *given = node_attribute(node, name);

    *out_items = (struct items){ 0 };
    if (!given)
        return NULL;
    switch (given->kind) {
    case ATTRIBUTE_STRING:
        return list_strings(node, (struct strings){ &given->string, 1 }, out_items);
    case ATTRIBUTE_STRINGS:
        return list_strings(node, given->strings, out_items);
    case ATTRIBUTE_INT:
        *out_items = (struct items){ DTYPE_I64, &given->integer, 1 };
        return NULL;
    case ATTRIBUTE_INTS:
        *out_items = (struct items){ DTYPE_I64, given->ints.items, (int64_t)given->ints.count };
        return NULL;
    case ATTRIBUTE_FLOAT:
        *out_items = (struct items){ DTYPE_F32, &given->real, 1 };
        return NULL;
    case ATTRIBUTE_FLOATS:
        *out_items = (struct items){ DTYPE_F32, given->floats.items, (int64_t)given->floats.count };
        return NULL;
    case ATTRIBUTE_TENSOR:
        *out_items = (struct items){ given->tensor->view.dtype, constant_data(given->tensor),
                                     shape_count(&given->tensor->view.shape) };
        return require_type(out_items->dtype, TYPES_FLOAT | TYPES_INDEX | TYPE_BIT(DTYPE_I16) | TYPES_STRING,
                            name);
    default:
        return INVALID("attribute \"%s\" holds neither numbers nor strings", name);
    }
}

/* Equal numbers have equal bytes here. */
union number {
    int64_t integer;
    double real;
};

struct key {
    const char *bytes;
    size_t length;
};

static struct key read_key(enum dtype dtype, const void *data, int64_t index, union number *storage)
{
    if (dtype == DTYPE_STRING) {
        string_ref string = ((const string_ref *)data)[index];

        return (struct key){ string_bytes(string), string_length(string) };
    }
    if (dtype_is_float(dtype)) {
        double real = dtype == DTYPE_F32 ? ((const float *)data)[index] : ((const double *)data)[index];

        storage->real = isnan(real) ? NAN : real + 0.0;
    } else {
        storage->integer = dtype == DTYPE_I64   ? ((const int64_t *)data)[index]
                           : dtype == DTYPE_I32 ? ((const int32_t *)data)[index]
                                                : ((const int16_t *)data)[index];
    }
    return (struct key){ (const char *)storage, sizeof *storage };
}

/* The slot that holds the key, or else would. */
static uint32_t *find_slot(const struct lookup *lookup, struct key key)
{
    for (size_t position = hash_bytes(key.bytes, key.length);; position++) {
        uint32_t *slot = &lookup->slots[position & lookup->mask];
        union number storage;

        if (*slot == 0)
            return slot;
        struct key held = read_key(lookup->keys.dtype, lookup->keys.data, *slot - 1, &storage);

        if (held.length == key.length && memcmp(held.bytes, key.bytes, key.length) == 0)
            return slot;
    }
}

status *lookup_init(struct lookup *lookup, const struct node *node, struct items keys,
                    enum lookup_order order)
{
    REQUIRE(keys.count < INT32_MAX, "there are more than %d keys", INT32_MAX);
    *lookup = (struct lookup){ keys, .mask = 3 };
    while (lookup->mask < 2 * (size_t)keys.count)
        lookup->mask = 2 * lookup->mask + 1;
    TRY_ALLOC(lookup->slots = ARENA_NEW(&node->graph->arena, uint32_t, lookup->mask + 1));
    for (int64_t index = 0; index < keys.count; index++) {
        union number storage;
        struct key key = read_key(keys.dtype, keys.data, index, &storage);
        uint32_t *slot = find_slot(lookup, key);

        if (*slot == 0 || order == LOOKUP_LAST)
            *slot = (uint32_t)index + 1;
        lookup->longest_bytes = MAX(lookup->longest_bytes, key.length);
    }
    return NULL;
}

int64_t lookup_find_bytes(const struct lookup *lookup, const char *bytes, size_t length)
{
    if (length > lookup->longest_bytes)
        return -1;
    return (int64_t)*find_slot(lookup, (struct key){ bytes, length }) - 1;
}

int64_t lookup_find(const struct lookup *lookup, enum dtype dtype, const void *data, int64_t index)
{
    union number storage;
    struct key key = read_key(dtype, data, index, &storage);

    return lookup_find_bytes(lookup, key.bytes, key.length);
}
