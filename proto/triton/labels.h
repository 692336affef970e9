/* The names of a classifier's classes: one a line, in order. */
#pragma once

#include "base/arena.h"
#include "base/status.h"

struct labels {
    const char **names; /* "" for a class without a name. */
    size_t count;
};

/* A blank line may stand for a class without a name, or be mere spacing. Only the count of classes tells
 * which, so both readings are kept. Zeroed storage is an empty file. */
struct label_file {
    struct labels lines; /* Up to the last that is not blank. */
    struct labels non_blank;
};

/* `text` is terminated, with LF line ends. The spaces around a name do not count. */
status *label_file_parse(const char *text, struct arena *arena, struct label_file *out_file);

/* The reading for this many classes. NULL if the labels outnumber them, as under a header row: each class
 * might then get its neighbour's name. */
const struct labels *label_file_fit(const struct label_file *file, size_t class_count);
