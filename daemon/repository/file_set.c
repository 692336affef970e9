#include "daemon/repository/file_set.h"

#include "base/array.h"
#include "base/hash.h"

#include <stdio.h>
#include <sys/stat.h>

/* The change time catches a copy that keeps the size and the modification time. */
static uint64_t stamp_of(const char *path)
{
    struct stat file;

    if (stat(path, &file) < 0)
        return 0;

    const uint64_t marks[] = {
        file.st_dev,          file.st_ino,         file.st_size,         file.st_mtim.tv_sec,
        file.st_mtim.tv_nsec, file.st_ctim.tv_sec, file.st_ctim.tv_nsec,
    };

    return hash_bytes(marks, sizeof marks) | 1;
}

status *file_set_new(struct file_set **out_set)
{
    TRY_ALLOC(*out_set = calloc(1, sizeof **out_set));
    (*out_set)->references = 1;
    return NULL;
}

struct file_set *file_set_ref(struct file_set *set)
{
    set->references++;
    return set;
}

void file_set_unref(struct file_set *set)
{
    if (!set || --set->references > 0)
        return;
    for (size_t i = 0; i < set->count; i++)
        free(set->files[i].path);
    free(set->files);
    free(set);
}

status *file_set_add(struct file_set *set, const char *folder, const char *name, const char **out_path)
{
    char *path;

    TRY(ARRAY_RESERVE(set->files, set->capacity, set->count + 1));
    TRY_ALLOC(asprintf(&path, "%s/%s", folder, name) >= 0);
    set->files[set->count++] = (struct stamped_file){ path, stamp_of(path) };
    *out_path = path;
    return NULL;
}

const char *file_set_find_changed(const struct file_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        if (stamp_of(set->files[i].path) != set->files[i].stamp)
            return set->files[i].path;
    return NULL;
}
