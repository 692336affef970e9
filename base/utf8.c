#include "base/utf8.h"

#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

size_t utf8_decode(const char *text, size_t bytes, int32_t *out_character)
{
    utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)text, (utf8proc_ssize_t)bytes, out_character);

    return length < 0 ? 0 : (size_t)length;
}

bool utf8_is_valid(const char *text, size_t bytes)
{
    return utf8proc_decompose((const uint8_t *)text, (utf8proc_ssize_t)bytes, NULL, 0, 0) >= 0;
}

size_t utf8_count(const char *text, size_t bytes)
{
    size_t count = 0;
    int32_t character;

    for (size_t offset = 0; offset < bytes; count++)
        offset += utf8_decode(text + offset, bytes - offset, &character) ?: 1;
    return count;
}

static bool is_printable(int32_t character)
{
    const utf8proc_property_t *property = utf8proc_get_property(character);

    switch (property->bidi_class) {
    case UTF8PROC_BIDI_CLASS_LRE:
    case UTF8PROC_BIDI_CLASS_LRO:
    case UTF8PROC_BIDI_CLASS_LRI:
    case UTF8PROC_BIDI_CLASS_RLE:
    case UTF8PROC_BIDI_CLASS_RLO:
    case UTF8PROC_BIDI_CLASS_RLI:
    case UTF8PROC_BIDI_CLASS_FSI:
    case UTF8PROC_BIDI_CLASS_PDF:
    case UTF8PROC_BIDI_CLASS_PDI:
        return false;
    default:
        return property->category != UTF8PROC_CATEGORY_CC && property->category != UTF8PROC_CATEGORY_ZL &&
               property->category != UTF8PROC_CATEGORY_ZP;
    }
}

size_t utf8_printable(const char *text, size_t bytes, char *out, size_t out_capacity)
{
    size_t offset = 0;
    size_t written = 0;

    while (offset < bytes && written + sizeof "\\xNN" <= out_capacity) {
        int32_t character;
        size_t length = utf8_decode(text + offset, bytes - offset, &character);

        if (length && is_printable(character)) {
            memcpy(out + written, text + offset, length);
            written += length;
            offset += length;
        } else {
            written += (size_t)snprintf(out + written, sizeof "\\xNN", "\\x%02x", (uint8_t)text[offset++]);
        }
    }
    out[written] = '\0';
    return offset;
}
