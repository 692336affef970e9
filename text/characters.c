#include "text/characters.h"

#include "base/arithmetic.h"
#include "base/array.h"

#include <utf8proc.h>

void characters_fini(struct characters *characters)
{
    free(characters->items);
    *characters = (struct characters){ 0 };
}

status *characters_status(const struct characters *characters)
{
    if (!characters->failed)
        return NULL;
    if (characters->capacity < CHARACTERS_MAX)
        return status_no_memory();
    return TOO_LARGE("the tokeniser makes more than %d characters of this text", CHARACTERS_MAX);
}

bool characters_grow(struct characters *characters)
{
    size_t needed = MAX(characters->capacity + 1, 256);

    characters->failed = characters->failed || needed > CHARACTERS_MAX ||
                         !status_consume(ARRAY_RESERVE(characters->items, characters->capacity, needed));
    return !characters->failed;
}

status *characters_decode(struct characters *characters, const char *text, size_t start, size_t stop)
{
    characters->count = 0;
    while (start < stop) {
        const char *cursor = text + start;
        uint32_t code = next_code(&cursor);

        characters_add(characters, code, (struct character){ .start = start, .stop = cursor - text });
        start = cursor - text;
    }
    return characters_status(characters);
}

void characters_align(struct characters *characters, struct span source)
{
    size_t consumed = 0;

    for (size_t i = 0; i < characters->count; i++) {
        struct character *character = &characters->items[i];
        size_t origin = character->change > 0 && consumed > 0 ? consumed - 1 : consumed;

        origin = MIN(origin, source.count - 1);
        consumed += 1 - character->change;
        character->start = source.items[origin].start;
        character->stop = source.items[origin].stop;
    }
}

status *require_utf8(const char *text, size_t bytes)
{
    for (size_t offset = 0; offset < bytes;) {
        const uint8_t *next = (const uint8_t *)text + offset;
        int32_t code;
        ssize_t length = *next < 0x80 ? 1 : utf8proc_iterate(next, bytes - offset, &code);

        REQUIRE(length > 0, "invalid UTF-8 at byte %zu", offset);
        offset += length;
    }
    return NULL;
}
