/* The Precompiled normaliser: SentencePiece's table of replacements, as a darts-clone double array. */
#pragma once

#include "text/characters.h"
#include "text/fields.h"

struct charsmap {
    const uint32_t *units;
    size_t unit_count;
    const char *replacements; /* Each is terminated. */
    size_t replacement_bytes;
};

status *charsmap_load(const struct fields *component, struct arena *arena, struct charsmap *out_map);

/* `out` starts empty. */
void charsmap_apply(const struct charsmap *map, struct span text, struct characters *out);
