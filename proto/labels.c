#include "proto/labels.h"

#include <string.h>

static const char *next_name(const char *text)
{
    return text + strspn(text, " \t\n");
}

status *labels_parse(const char *text, struct arena *arena, struct labels *out_labels)
{
    size_t count = 0;

    for (const char *line = next_name(text); *line; line = next_name(line + strcspn(line, "\n")))
        count++;
    *out_labels = (struct labels){ 0 };
    TRY_ALLOC(out_labels->names = ARENA_NEW(arena, const char *, count));
    for (const char *line = next_name(text); *line; line = next_name(line + strcspn(line, "\n"))) {
        size_t length = strcspn(line, "\n");

        while (line[length - 1] == ' ' || line[length - 1] == '\t')
            length--;
        TRY_ALLOC(out_labels->names[out_labels->count++] = arena_string(arena, line, length));
    }
    return NULL;
}
