/* Finds a number or a string in a list that an attribute holds. */
#pragma once

#include "engine/core/string.h"
#include "engine/ir/op.h"

/* Elements as a tensor has them. They live as long as the graph. */
struct items {
    enum dtype dtype; /* DTYPE_NONE for an absent attribute. */
    const void *data;
    int64_t count;
};

/* From a list, a tensor or a single value, of any type. */
status *node_items(const struct node *node, const char *name, struct items *out_items);

/* NULL if it is absent. */
static inline string_ref node_string_ref(const struct node *node, const char *name)
{
    const char *value = node_string(node, name, NULL);

    return value ? string_of_attribute(value) : NULL;
}

struct lookup {
    struct items keys;
    uint32_t *slots; /* A key's position plus one, or 0. */
    size_t mask;
    size_t longest_bytes;
};

/* Which of two equal keys is found. */
enum lookup_order {
    LOOKUP_FIRST,
    LOOKUP_LAST,
};

status *lookup_init(struct lookup *lookup, const struct node *node, struct items keys,
                    enum lookup_order order);

/* The position of an element among the keys, or -1. It is a string if they are, and else a float if they are,
 * of any width. A NaN equals a NaN. */
int64_t lookup_find(const struct lookup *lookup, enum dtype dtype, const void *data, int64_t index);
int64_t lookup_find_bytes(const struct lookup *lookup, const char *bytes, size_t length);

static inline double lookup_cost_ns(const struct lookup *lookup)
{
    return 15 * COST_SCALAR_NS + (double)lookup->longest_bytes * 3 * COST_BYTE_NS;
}
