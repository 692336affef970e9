/* Reads a model's files for a load. A file whose weights may be in memory already has its tensors deferred,
 * which needs no room for a second copy but hashes some of them twice. That has to be guessed before the file
 * is read, and the guess goes by its size. Any thread. */
#pragma once

#include "engine/engine.h"

enum {
    READER_MAX_DEFERRED_FILES = 16
};

/* Stands for the largest file of a model that is loaded or loading. Start from zeroes. */
struct file_mark {
    int size_class;
};

struct file_mark file_mark_take(struct file_mark *mark);
void file_mark_fini(struct file_mark *mark);

/* Start from zeroes. It outlives the source. */
struct model_reader {
    struct file_mark mark; /* For the served model to take. */
    int fds[READER_MAX_DEFERRED_FILES];
    size_t fd_count;
    size_t externals_read;

    /* Private. */
    bool is_familiar;
    atomic_int copied_class; /* Of the largest file that is not deferred. */
};

void model_reader_fini(struct model_reader *reader);

/* The model's own file while *source is NULL, and then each of its external files. It sets *fd to -1 if it
 * keeps the descriptor. Under a load's claim, as is the next. */
status *model_reader_read(struct model_reader *reader, int *fd, struct model_source **source);

/* Tells the claim what the model will take, so that nothing is evicted for one that can never fit. */
void model_reader_announce(const struct model_reader *reader, const struct model_source *source,
                           const struct model_options *options);

/* Whether `other`, which may be at work, is copying a file as large as one that `reader` has deferred. */
bool model_reader_may_duplicate(const struct model_reader *reader, const struct model_reader *other);
