#include "text/charsmap.h"

#include "text/unicode.h"

#include <nettle/base64.h>
#include <utf8proc.h>

enum {
    LONGEST_GRAPHEME_BYTES = 5, /* That the reference looks up whole. */
    HAS_LEAF = 1 << 8,
};

status *charsmap_load(const struct fields *component, struct arena *arena, struct charsmap *out_map)
{
    SCOPED_FINI(text_fini) struct text encoded = { 0 };
    struct base64_decode_ctx decoder;
    uint32_t *blob;

    TRY(field_text(component, "precompiled_charsmap", &encoded));

    size_t bytes = BASE64_DECODE_LENGTH(encoded.length);

    /* The spare zero ends the last replacement. */
    TRY_ALLOC(blob = arena_alloc(arena, bytes + 1, 1));
    base64_decode_init(&decoder);
    REQUIRE(base64_decode_update(&decoder, &bytes, (uint8_t *)blob, encoded.length, text_string(&encoded)),
            "precompiled_charsmap is not base64");
    REQUIRE(bytes >= 8 && blob[0] >= 4 && blob[0] <= bytes - 4, "precompiled_charsmap is cut short");
    *out_map = (struct charsmap){
        .units = blob + 1,
        .unit_count = blob[0] / 4,
        .replacements = (const char *)blob + 4 + blob[0],
        .replacement_bytes = bytes - 4 - blob[0],
    };
    return status_context(require_utf8(out_map->replacements, out_map->replacement_bytes),
                          "precompiled_charsmap");
}

static size_t children_offset(uint32_t unit)
{
    return (size_t)(unit >> 10) << ((unit & 1 << 9) >> 6);
}

/* The replacement for the shortest start of `key` that has one. An index that leads astray is no match. */
static const char *find(const struct charsmap *map, struct span key)
{
    size_t position = children_offset(map->units[0]);
    uint8_t bytes[LONGEST_GRAPHEME_BYTES];
    size_t length = 0;

    for (size_t i = 0; i < key.count; i++) {
        if (length + code_bytes(key.items[i].code) > sizeof bytes)
            return NULL;
        length += utf8proc_encode_char(key.items[i].code, bytes + length);
    }
    for (size_t i = 0; i < length && bytes[i]; i++) {
        position ^= bytes[i];
        if (position >= map->unit_count || (map->units[position] & 0x800000ff) != bytes[i])
            return NULL;

        uint32_t unit = map->units[position];

        position ^= children_offset(unit);
        if (unit & HAS_LEAF) {
            size_t offset = position < map->unit_count ? map->units[position] & 0x7fffffff : SIZE_MAX;
            bool is_sound = offset < map->replacement_bytes && (map->replacements[offset] & 0xc0) != 0x80;

            return is_sound ? map->replacements + offset : NULL;
        }
    }
    return NULL;
}

static bool replace(const struct charsmap *map, struct span key, struct characters *out)
{
    const char *replacement = find(map, key);
    size_t written = 0;

    if (!replacement)
        return false;
    for (; *replacement && !out->failed; written++)
        characters_add(out, next_code(&replacement), (struct character){ .change = written >= key.count });
    if (written < key.count && out->count)
        out->items[out->count - 1].change -= (int32_t)(key.count - written);
    return true;
}

void charsmap_apply(const struct charsmap *map, struct span text, struct characters *out)
{
    int32_t state = 0;

    for (size_t start = 0, stop = 1; start < text.count; start = stop++) {
        while (stop < text.count &&
               !unicode_grapheme_ends(text.items[stop - 1].code, text.items[stop].code, &state))
            stop++;
        if (stop - start > 1 && replace(map, span_slice(text, start, stop), out))
            continue;
        for (size_t i = start; i < stop; i++) {
            if (!replace(map, span_slice(text, i, i + 1), out))
                characters_add(out, text.items[i].code, (struct character){ 0 });
        }
    }
    characters_align(out, text);
}
