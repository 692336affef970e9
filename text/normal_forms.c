#include "text/normal_forms.h"

#include "base/arithmetic.h"
#include "text/unicode.h"

#include <utf8proc.h>

enum {
    LONGEST_DECOMPOSITION = 18,
    CLASS_SHIFT = 24, /* A sort key is the combining class, then the position. */
    FIRST_COMBINING = 0x300,
};

_Static_assert(CHARACTERS_MAX <= 1 << CLASS_SHIFT, "a position fits below the class");

static unsigned combining_class(const struct character *character)
{
    return character->sort_key >> CLASS_SHIFT;
}

static void decompose(struct span text, bool compatible, struct characters *out)
{
    for (size_t i = 0; i < text.count; i++) {
        uint32_t code = text.items[i].code;
        int32_t parts[LONGEST_DECOMPOSITION];

        if (code < 128 || !unicode_is(code, UNICODE_NORMALIZES)) {
            characters_add(out, code, (struct character){ 0 });
            continue;
        }

        ssize_t count =
            utf8proc_decompose_char(code, parts, LONGEST_DECOMPOSITION,
                                    UTF8PROC_DECOMPOSE | (compatible ? UTF8PROC_COMPAT : 0), NULL);

        for (ssize_t part = 0; part < MIN(count, LONGEST_DECOMPOSITION); part++) {
            uint32_t key = (uint32_t)utf8proc_get_property(parts[part])->combining_class << CLASS_SHIFT;

            characters_add(out, parts[part],
                           (struct character){ .change = part > 0, .sort_key = key | out->count });
        }
    }
}

static int compare_marks(const void *left, const void *right)
{
    uint32_t a = ((const struct character *)left)->sort_key;
    uint32_t b = ((const struct character *)right)->sort_key;

    return (a > b) - (a < b);
}

static void order_marks(struct characters *text)
{
    for (size_t start = 0, stop = 0; start < text->count; start = ++stop) {
        while (stop < text->count && combining_class(&text->items[stop]))
            stop++;
        if (stop - start > 1)
            qsort(text->items + start, stop - start, sizeof *text->items, compare_marks);
    }
}

static bool absorb(struct character *starter, const struct character *next)
{
    int32_t pair[2] = { starter->code, next->code };

    /* Some versions of utf8proc let a Hangul syllable swallow U+11A7, unchanged. */
    if (next->code < FIRST_COMBINING ||
        utf8proc_normalize_utf32(pair, 2, UTF8PROC_COMPOSE | UTF8PROC_STABLE) != 1 ||
        (uint32_t)pair[0] == starter->code || !unicode_is(pair[0], UNICODE_NORMALIZES))
        return false;
    starter->code = pair[0];
    starter->change += next->change - 1;
    return true;
}

static void compose(struct characters *text)
{
    struct character *starter = NULL;
    size_t kept = 0;

    for (size_t i = 0; i < text->count; i++) {
        struct character next = text->items[i];
        bool reaches = starter && (starter == &text->items[kept - 1] ||
                                   combining_class(&text->items[kept - 1]) < combining_class(&next));

        if (reaches && absorb(starter, &next))
            continue;
        if (!combining_class(&next))
            starter = &text->items[kept];
        text->items[kept++] = next;
    }
    text->count = kept;
}

void normal_form(struct span text, bool compatible, bool composed, struct characters *out)
{
    decompose(text, compatible, out);
    order_marks(out);
    if (composed)
        compose(out);
    characters_align(out, text);
}
