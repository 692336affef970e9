#include "base/utf8.h"

#include <stdio.h>
#include <string.h>

size_t utf8_decode(const char *text, size_t bytes, uint32_t *out_character)
{
    static const uint32_t smallest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
    uint8_t lead = (uint8_t)text[0];

    *out_character = lead;
    if (lead < 0x80)
        return 1;
    size_t length = (size_t)__builtin_clz(~((uint32_t)lead << 24));
    if (length < 2 || length > 4 || length > bytes)
        return 0;

    uint32_t character = lead & (0x7fU >> length);
    for (size_t index = 1; index < length; index++) {
        if (((uint8_t)text[index] & 0xc0) != 0x80)
            return 0;
        character = character << 6 | ((uint8_t)text[index] & 0x3f);
    }
    if (character < smallest[length] || character > 0x10ffff || (character >= 0xd800 && character <= 0xdfff))
        return 0;
    *out_character = character;
    return length;
}

size_t utf8_encode(uint32_t character, char out[4])
{
    if (character < 0x80) {
        out[0] = (char)character;
        return 1;
    }
    size_t length = 2 + (character >= 0x800) + (character >= 0x10000);
    for (size_t index = length - 1; index > 0; index--) {
        out[index] = (char)(0x80 | (character & 0x3f));
        character >>= 6;
    }
    out[0] = (char)(0xff00U >> length | character);
    return length;
}

bool utf8_is_valid(const char *text, size_t bytes)
{
    for (size_t offset = 0, length; offset < bytes; offset += length) {
        uint32_t character;

        length = utf8_decode(text + offset, bytes - offset, &character);
        if (!length)
            return false;
    }
    return true;
}

static bool is_printable(uint32_t character)
{
    bool control = character < 0x20 || (character >= 0x7f && character < 0xa0);
    bool layout =
        (character >= 0x2028 && character <= 0x202e) || (character >= 0x2066 && character <= 0x2069);

    return !control && !layout;
}

size_t utf8_printable(const char *text, size_t bytes, char *out, size_t out_capacity)
{
    size_t offset = 0;
    size_t written = 0;

    while (offset < bytes && written + sizeof "\\xNN" <= out_capacity) {
        uint32_t character;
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
