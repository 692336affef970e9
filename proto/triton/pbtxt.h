/* Protocol Buffers' text format, read into a tree without a schema. */
#pragma once

#include "base/arena.h"
#include "base/status.h"

enum {
    PBTXT_MAX_DEPTH = 32
};

/* A list, `dims: [1, 2]`, becomes a field for each of its items. */
struct pbtxt_field {
    const char *name;
    const char *position;         /* Of the name, within the text. */
    const char *value;            /* A string's content, or a word or number; NULL for a message. */
    struct pbtxt_field *children; /* Of a message. */
    struct pbtxt_field *next;
};

/* `text` is terminated UTF-8. A failure gives the line and column. */
status *pbtxt_parse(const char *text, struct arena *arena, struct pbtxt_field **out_fields);

/* The first field of this name from `fields` on, or NULL. */
const struct pbtxt_field *pbtxt_find(const struct pbtxt_field *fields, const char *name);
