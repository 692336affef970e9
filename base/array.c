#include "base/array.h"

#include "base/arithmetic.h"

#include <string.h>

status *array_grow(void *items_pointer, size_t *capacity, size_t needed, size_t item_bytes)
{
    size_t grown = MAX(needed, MAX(*capacity * 2, 4));
    size_t bytes;
    void *items;

    if (!checked_mul(grown, item_bytes, &bytes))
        return status_no_memory();
    memcpy(&items, items_pointer, sizeof items);
    items = realloc(items, bytes);
    TRY_ALLOC(items);
    memcpy(items_pointer, &items, sizeof items);
    *capacity = grown;
    return NULL;
}
