/* Keeps a model's file from being paired with the external data of another release. Nothing in the files
 * ties them together, and an update replaces them one at a time. So once their content differs from the last
 * set that belonged together, every one of them must have been written since. */
#pragma once

#include "engine/engine.h"

struct paired_file {
    char *name;
    uint64_t written; /* Changes when the file is written, touched or replaced. */
};

/* A model's file, then its external data. Zeroed storage knows of none. One thread at a time. */
struct pairing {
    struct paired_file *files;
    size_t count;
    size_t capacity;
    uint64_t folder; /* Changes when the folder is replaced, which updates all its files at once. */
    uint8_t identity[MODEL_IDENTITY_BYTES];
};

void pairing_fini(struct pairing *pairing);

status *pairing_add(struct pairing *pairing, const char *name, int fd);

/* Fails if `found`, the files of `source` in `folder`, are partly those of `known`. If they are a new set, it
 * exchanges the two. */
status *pairing_update(struct pairing *known, struct pairing *found, const char *folder,
                       struct model_source *source);
