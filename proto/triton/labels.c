#include "proto/triton/labels.h"

#include <string.h>

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return line + (*line == '\n');
}

static status *read_name(const char *line, struct arena *arena, const char **out_name)
{
    const char *name = line + strspn(line, " \t");
    size_t length = strcspn(name, "\n");

    while (length > 0 && (name[length - 1] == ' ' || name[length - 1] == '\t'))
        length--;
    TRY_ALLOC(*out_name = length ? arena_string(arena, name, length) : "");
    return NULL;
}

status *label_file_parse(const char *text, struct arena *arena, struct label_file *out_file)
{
    struct label_file file = { 0 };
    size_t count = 0;

    for (const char *line = text; *line; line = next_line(line))
        count++;
    TRY_ALLOC(file.lines.names = ARENA_NEW(arena, const char *, count));
    TRY_ALLOC(file.non_blank.names = ARENA_NEW(arena, const char *, count));
    for (size_t index = 0; index < count; index++, text = next_line(text)) {
        TRY(read_name(text, arena, &file.lines.names[index]));
        if (*file.lines.names[index]) {
            file.non_blank.names[file.non_blank.count++] = file.lines.names[index];
            file.lines.count = index + 1;
        }
    }
    *out_file = file;
    return NULL;
}

const struct labels *label_file_fit(const struct label_file *file, size_t class_count)
{
    if (file->non_blank.count == class_count)
        return &file->non_blank;
    return file->lines.count <= class_count ? &file->lines : NULL;
}
