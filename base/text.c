#include "base/text.h"

#include "base/arithmetic.h"
#include "base/array.h"
#include "base/json_string.h"
#include "base/utf8.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void text_fini(struct text *text)
{
    free(text->data);
    *text = (struct text){ 0 };
}

status *text_status(const struct text *text)
{
    return text->failed ? status_no_memory() : NULL;
}

const char *text_string(const struct text *text)
{
    return text->data ?: "";
}

char *text_reserve(struct text *text, size_t bytes)
{
    if (text->failed || bytes > SIZE_MAX / 2 ||
        !status_consume(ARRAY_RESERVE(text->data, text->capacity, MAX(text->length + bytes + 1, 64)))) {
        text->failed = true;
        return NULL;
    }
    text->data[text->length] = '\0';
    return text->data + text->length;
}

void text_commit(struct text *text, size_t bytes)
{
    text->length += bytes;
    text->data[text->length] = '\0';
}

void text_truncate(struct text *text, size_t length)
{
    if (length >= text->length)
        return;
    text->length = length;
    text->data[length] = '\0';
}

void text_append(struct text *text, const void *data, size_t bytes)
{
    char *room = text_reserve(text, bytes);

    if (!room || !bytes)
        return;
    memcpy(room, data, bytes);
    text_commit(text, bytes);
}

void text_append_string(struct text *text, const char *string)
{
    text_append(text, string, strlen(string));
}

void text_printf(struct text *text, const char *format, ...)
{
    for (size_t wanted = 48; text_reserve(text, wanted);) {
        size_t room = text->capacity - text->length;
        va_list arguments;

        va_start(arguments, format);
        int length = vsnprintf(text->data + text->length, room, format, arguments);
        va_end(arguments);
        if (length < 0) {
            text->failed = true;
        } else if ((size_t)length < room) {
            text->length += (size_t)length;
            return;
        }
        text->data[text->length] = '\0';
        wanted = (size_t)length;
    }
}

void text_append_json(struct text *text, const char *string)
{
    text_append_json_bytes(text, string, strlen(string));
}

void text_append_printable(struct text *text, const char *string)
{
    for (size_t bytes = strlen(string); bytes;) {
        char piece[256];
        size_t consumed = utf8_printable(string, bytes, piece, sizeof piece);

        text_append_string(text, piece);
        string += consumed;
        bytes -= consumed;
    }
}

struct bytes_text bytes_text(size_t bytes)
{
    static const char *const units[] = { "bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
    struct bytes_text result;
    double amount = (double)bytes;
    int unit = 0;

    for (; amount >= 1024; unit++)
        amount /= 1024;
    snprintf(result.text, sizeof result.text, "%.*f %s", unit ? 1 : 0, amount, units[unit]);
    return result;
}
