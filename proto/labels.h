/* The names of a classifier's classes: one a line, in order. */
#pragma once

#include "base/arena.h"
#include "base/status.h"

struct labels {
    const char **names;
    size_t count;
};

/* `text` is terminated, with LF line ends. Blank lines and the spaces around a name do not count. */
status *labels_parse(const char *text, struct arena *arena, struct labels *out_labels);
