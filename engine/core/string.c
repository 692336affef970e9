#include "engine/core/string.h"

#include "base/packed.h"
#include "base/text.h"
#include "mem/budget.h"

#define STORE_MAX_BYTES (2 * GIB)

int string_compare(string_ref a, string_ref b)
{
    size_t common = MIN(string_length(a), string_length(b));
    int order = a == b ? 0 : memcmp(string_bytes(a), string_bytes(b), common);

    return order ? order : (string_length(a) > common) - (string_length(b) > common);
}

void string_store_fini(struct string_store *store)
{
    if (!store->charged_bytes)
        return;
    budget_release(MEMORY_WORKSPACE, store->charged_bytes);
    arena_fini(&store->arena);
    *store = (struct string_store){ 0 };
}

static status *charge_up_to(struct string_store *store, size_t bytes)
{
    if (bytes <= store->charged_bytes)
        return NULL;
    if (bytes > STORE_MAX_BYTES)
        return TOO_LARGE("the run's strings take more than the limit of %s",
                         bytes_text(STORE_MAX_BYTES).text);
    TRY(budget_charge(MEMORY_WORKSPACE, bytes - store->charged_bytes));
    store->charged_bytes = bytes;
    return NULL;
}

status *string_store_add(struct string_store *store, const char *bytes, size_t length, string_ref *out_string)
{
    struct string *string;

    *out_string = NULL;
    if (length == 0)
        return NULL;
    TRY(packed_check_string(length));
    TRY(charge_up_to(store, align_up(store->arena.bytes + sizeof *string + length + 1, 4 * KIB)));
    TRY_ALLOC(string = arena_alloc(&store->arena, 1, sizeof *string + length + 1));
    string->length = (uint32_t)length;
    if (bytes)
        memcpy(string->bytes, bytes, length);
    *out_string = string;
    return NULL;
}
