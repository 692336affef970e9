#include "daemon/repository/scan.h"

#include "base/array.h"

#include <string.h>

status *scan_set_paths(struct scan *scan, const struct config *config)
{
    const struct config_strings *paths = &config->models;
    const char *name = config->model_name;

    if (name)
        TRY_ALLOC(scan->model_name = arena_string(&scan->arena, name, strlen(name)));
    TRY_ALLOC(scan->paths.items = ARENA_NEW(&scan->arena, const char *, paths->count));
    for (size_t i = 0; i < paths->count; i++)
        TRY_ALLOC(scan->paths.items[i] =
                      arena_string(&scan->arena, paths->items[i], strlen(paths->items[i])));
    scan->paths.count = paths->count;
    return NULL;
}

status *scan_add_files(struct scan *scan, struct file_set *files)
{
    TRY(ARRAY_RESERVE(scan->sets, scan->set_capacity, scan->set_count + 1));
    scan->sets[scan->set_count++] = (struct scanned_set){ .files = file_set_ref(files) };
    return NULL;
}

/* A file may be a link to somewhere that no watched folder covers. One that is missing may yet arrive. */
static status *watch_file(struct watch_list *watches, const struct stamped_file *file)
{
    const char *name = strrchr(file->path, '/') + 1;
    SCOPED(free) char *folder = NULL;

    if (file->stamp)
        return watch_list_add(watches, file->path, NULL);
    TRY_ALLOC(folder = strndup(file->path, name - file->path));
    return watch_list_add(watches, folder, name);
}

status *scan_run(struct scan *scan, bool is_strict)
{
    TRY(listing_scan(&scan->listing, &scan->paths, scan->model_name, is_strict, &scan->watches));
    for (struct scanned_set *set = scan->sets; set < scan->sets + scan->set_count; set++) {
        for (size_t i = 0; i < set->files->count; i++)
            TRY(watch_file(&scan->watches, &set->files->files[i]));
        set->has_changed = file_set_find_changed(set->files);
    }
    return NULL;
}

void scan_fini(struct scan *scan)
{
    for (size_t i = 0; i < scan->set_count; i++) {
        scan->sets[i].files->is_outdated |= scan->sets[i].has_changed;
        file_set_unref(scan->sets[i].files);
    }
    free(scan->sets);
    arena_fini(&scan->arena);
    listing_fini(&scan->listing);
    watch_list_fini(&scan->watches);
    *scan = (struct scan){ 0 };
}
