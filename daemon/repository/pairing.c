#include "daemon/repository/pairing.h"

#include "base/array.h"
#include "base/hash.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

void pairing_fini(struct pairing *pairing)
{
    for (size_t i = 0; i < pairing->count; i++)
        free(pairing->files[i].name);
    free(pairing->files);
    *pairing = (struct pairing){ 0 };
}

status *pairing_add(struct pairing *pairing, const char *name, int fd)
{
    struct stat file;

    if (fstat(fd, &file) < 0)
        return status_from_errno(errno, "cannot examine \"%s\"", name);

    /* Not the change time, which a chmod or a backup's hard link moves too. */
    const uint64_t marks[] = { file.st_ino, file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec };

    TRY(ARRAY_RESERVE(pairing->files, pairing->capacity, pairing->count + 1));
    TRY_ALLOC(pairing->files[pairing->count].name = strdup(name));
    pairing->files[pairing->count++].written = hash_bytes(marks, sizeof marks);
    return NULL;
}

static bool is_unchanged(const struct pairing *known, const struct paired_file *file)
{
    for (size_t i = 0; i < known->count; i++)
        if (known->files[i].written == file->written && strcmp(known->files[i].name, file->name) == 0)
            return true;
    return false;
}

status *pairing_update(struct pairing *known, struct pairing *found, const char *folder,
                       struct model_source *source)
{
    const char *changed = NULL;
    const char *unchanged = NULL;
    struct stat attributes;

    if (stat(folder, &attributes) < 0)
        return status_from_errno(errno, "cannot examine \"%s\"", folder);
    found->folder = attributes.st_ino;
    if (found->count > 1)
        TRY(model_source_identity(source, found->identity));
    for (size_t i = 0; i < found->count && found->folder == known->folder; i++)
        *(is_unchanged(known, &found->files[i]) ? &unchanged : &changed) = found->files[i].name;
    if (changed && unchanged) {
        /* With the same content it is safe to load, but the update is still under way. */
        if (memcmp(found->identity, known->identity, MODEL_IDENTITY_BYTES) == 0)
            return NULL;
        return status_new(
            STATUS_UNAVAILABLE,
            "\"%s\" is new, but \"%s\" is not; if they do belong together, touch \"%s\", or load "
            "the model by name",
            changed, unchanged, unchanged);
    }

    struct pairing previous = *known;

    *known = *found;
    *found = previous;
    return NULL;
}
