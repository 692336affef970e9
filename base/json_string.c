#include "base/json_string.h"

#include "base/arithmetic.h"
#include "base/utf8.h"

#include <utf8proc.h>

void text_append_json_bytes(struct text *text, const char *string, size_t bytes)
{
    text_append(text, "\"", 1);
    for (size_t offset = 0; offset < bytes;) {
        int32_t character;
        size_t length = utf8_decode(string + offset, bytes - offset, &character);

        if (!length)
            text_append_string(text, "\\ufffd");
        else if (character == '"' || character == '\\')
            text_printf(text, "\\%c", (char)character);
        else if (utf8proc_category(character) == UTF8PROC_CATEGORY_CC)
            text_printf(text, "\\u%04x", (unsigned)character);
        else
            text_append(text, string + offset, length);
        offset += MAX(length, 1);
    }
    text_append(text, "\"", 1);
}
