/* The elements of a tensor of DTYPE_STRING. Each is a pointer to an immutable string, so whatever moves
 * elements of 8 bytes moves strings. NULL is the empty string, so zeroed memory is a tensor of those.
 *
 * No tensor owns a string. It belongs to the model, if the file has it, or else to the run's store. Such a
 * tensor never lies in a client's memory, and leaves the engine only packed (base/packed.h). */
#pragma once

#include "base/arena.h"
#include "base/list.h"
#include "base/status.h"

#include <stdint.h>
#include <string.h>

struct string {
    uint32_t length;
    char bytes[]; /* Any bytes, and then a zero. */
};

typedef const struct string *string_ref;

static inline size_t string_length(string_ref string)
{
    return string ? string->length : 0;
}

static inline const char *string_bytes(string_ref string)
{
    return string ? string->bytes : "";
}

static inline bool string_equal(string_ref a, string_ref b)
{
    return a == b || (string_length(a) == string_length(b) &&
                      memcmp(string_bytes(a), string_bytes(b), string_length(a)) == 0);
}

/* Byte by byte, as memcmp() orders them. */
int string_compare(string_ref a, string_ref b);

/* The element for the value of a string attribute that came from the file. It lives as long as the model. */
static inline string_ref string_of_attribute(const char *value)
{
    return (string_ref)(value - offsetof(struct string, bytes));
}

/* The strings that one run has received or made, which last until it ends. They are charged to the budget.
 * Zeroed storage is an empty store. One thread at a time. */
struct string_store {
    struct arena arena;
    size_t charged_bytes;
};

void string_store_fini(struct string_store *store);

/* Copies `length` bytes. With NULL for `bytes`, the caller fills in (char *)string_bytes(*out_string). */
status *string_store_add(struct string_store *store, const char *bytes, size_t length,
                         string_ref *out_string);
