#include "daemon/repository/listing.h"

#include "base/hash.h"
#include "base/parse.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "daemon/models/registry.h"
#include "daemon/repository/hub_folder.h"

#include <dirent.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#define CONFIG_MAX_BYTES MIB

static const char extension[] = ".onnx";

struct walk {
    struct listing *listing;
    struct listed_model **tail;
    struct watch_list *watches;
};

/* The visible names in a folder, sorted. */
struct folder {
    struct dirent **entries;
    int count;
};

static void folder_fini(struct folder *folder)
{
    for (int i = 0; i < folder->count; i++)
        free(folder->entries[i]);
    free(folder->entries);
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* NULL without memory. */
PRINTF_LIKE(2) static char *format_string(struct walk *walk, const char *format, ...)
{
    va_list arguments;
    char *string;

    va_start(arguments, format);
    int length = vasprintf(&string, format, arguments);
    va_end(arguments);
    if (length < 0)
        return NULL;

    char *copy = arena_string(&walk->listing->arena, string, length);

    free(string);
    return copy;
}

static status *warn(struct walk *walk, const char *text)
{
    struct listed_warning warning = { text, walk->listing->warnings };
    struct listed_warning *copy;

    TRY_ALLOC(text && (copy = arena_copy(&walk->listing->arena, &warning, sizeof warning)));
    walk->listing->warnings = copy;
    return NULL;
}

/* A shortage of memory or descriptors, or a failing disk, says nothing about which models exist. */
static bool means_absent(int error)
{
    return error == ENOENT || error == ENOTDIR || error == EACCES || error == ELOOP || error == ENAMETOOLONG;
}

static status *folder_read(struct walk *walk, const char *path, struct folder *folder)
{
    TRY(watch_list_add(walk->watches, path, NULL));
    int count = scandir(path, &folder->entries, is_visible, alphasort);

    if (count < 0 && !means_absent(errno))
        return status_from_errno(errno, "cannot read \"%s\"", path);
    if (count < 0 && errno == EACCES)
        return warn(walk, format_string(walk, "no permission to read \"%s\"", path));
    folder->count = MAX(count, 0);
    return NULL;
}

static bool is_folder(const char *path)
{
    struct stat attributes;

    return stat(path, &attributes) == 0 && S_ISDIR(attributes.st_mode);
}

/* 0 unless the name ends in .onnx. */
static size_t stem_length(const char *name)
{
    size_t length = strlen(name);

    return length > strlen(extension) && strcasecmp(name + length - strlen(extension), extension) == 0
               ? length - strlen(extension)
               : 0;
}

/* `own_folder` is the version's, or NULL. A version without a tokeniser of its own uses the model's. */
static status *add_version(struct walk *walk, struct listed_model *model, int64_t number,
                           const char *own_folder, const char *path)
{
    const char *slash = strrchr(path, '/');
    struct listed_version **link = &model->versions;
    struct listed_version *version;
    struct stat attributes;

    while (*link && (*link)->version > number)
        link = &(*link)->next;
    TRY_ALLOC(version = ARENA_NEW(&walk->listing->arena, struct listed_version, 1));
    TRY_ALLOC(version->folder = arena_string(&walk->listing->arena, path, slash - path));
    version->version = number;
    version->file = slash + 1;
    version->file_bytes = stat(path, &attributes) == 0 ? (size_t)attributes.st_size : 0;
    version->hub_folder = own_folder && !hub_folder_has_tokenizer(own_folder) ? model->folder : own_folder;
    version->has_tokenizer = own_folder && hub_folder_has_tokenizer(version->hub_folder);
    version->next = *link;
    *link = version;
    return NULL;
}

/* Finds the model's file in `folder`, or gives NULL. A folder of that name holds a model of several files. */
static status *find_file(struct walk *walk, const char *folder, const char *file_name, int depth,
                         const char **out_path)
{
    SCOPED_FINI(folder_fini) struct folder names = { 0 };
    const char *path;

    *out_path = NULL;
    TRY(folder_read(walk, folder, &names));
    for (int i = 0; !file_name && i < names.count; i++)
        if (strcasecmp(names.entries[i]->d_name, "model.onnx") == 0)
            file_name = names.entries[i]->d_name;
    if (!file_name)
        return NULL;
    TRY_ALLOC(path = format_string(walk, "%s/%s", folder, file_name));
    if (is_folder(path))
        return depth == 0 ? find_file(walk, path, NULL, 1, out_path) : NULL;
    if (access(path, F_OK) == 0)
        *out_path = path;
    return NULL;
}

/* The hub keeps the file beside the tokeniser, or below it in onnx/. */
static status *find_file_or_export(struct walk *walk, const char *folder, const char *file_name,
                                   const char **out_path)
{
    const char *exports;

    TRY(find_file(walk, folder, file_name, 0, out_path));
    TRY_ALLOC(exports = format_string(walk, "%s/onnx", folder));
    return *out_path ? NULL : find_file(walk, exports, file_name, 0, out_path);
}

static bool policy_allows(const struct triton_config *config, int64_t version)
{
    for (size_t i = 0; i < config->specific_count; i++)
        if (config->specific_versions[i] == version)
            return true;
    return !config->specific_versions;
}

static status *find_versions(struct walk *walk, struct listed_model *model,
                             const struct triton_config *config)
{
    SCOPED_FINI(folder_fini) struct folder names = { 0 };
    const char *folder;
    const char *path;

    TRY(folder_read(walk, model->folder, &names));
    for (int i = 0; i < names.count; i++) {
        const char *name = names.entries[i]->d_name;
        int64_t version;

        if ((name[0] == '0' && name[1]) || name[strspn(name, "0123456789")] ||
            !status_consume(parse_integer(name, 0, INT64_MAX, &version)) || !policy_allows(config, version))
            continue;
        TRY_ALLOC(folder = format_string(walk, "%s/%s", model->folder, name));
        TRY(find_file_or_export(walk, folder, config->model_filename, &path));
        if (path)
            TRY(add_version(walk, model, version, folder, path));
    }
    if (model->versions)
        return NULL;
    TRY(find_file_or_export(walk, model->folder, config->model_filename, &path));
    return path ? add_version(walk, model, MODEL_VERSION_DEFAULT, model->folder, path) : NULL;
}

static bool has_name(const void *entry, const void *name)
{
    return strcmp(((const struct listed_model *)entry)->name, name) == 0;
}

/* Takes model->failure. */
static status *add_model(struct walk *walk, struct listed_model *model, const char *path)
{
    SCOPED(status_free) status *failure = TAKE(model->failure);
    struct listed_model *copy;

    if (!*model->name || !utf8_is_valid(model->name, strlen(model->name)))
        return warn(walk, format_string(walk, "skipping \"%s\": its name is not UTF-8", path));
    if (listing_find(walk->listing, model->name))
        return warn(walk, format_string(walk, "skipping \"%s\": another model is already named \"%s\"", path,
                                        model->name));
    TRY_ALLOC(copy = arena_copy(&walk->listing->arena, model, sizeof *model));
    TRY(table_insert(&walk->listing->by_name, hash_string(copy->name), copy));
    copy->failure = TAKE(failure);
    *walk->tail = copy;
    walk->tail = &copy->next;
    return NULL;
}

status *listing_read_config(const char *path, struct triton_config *config)
{
    SCOPED_FINI(text_fini) struct text text = { 0 };

    if (access(path, F_OK) < 0)
        return NULL;
    TRY_CONTEXT(text_file_read(path, CONFIG_MAX_BYTES, &text), TRITON_CONFIG_NAME);
    TRY_CONTEXT(triton_config_parse(text_string(&text), config), TRITON_CONFIG_NAME);
    return NULL;
}

static status *warn_of_config(struct walk *walk, const char *name, const struct triton_config *config)
{
    if (config->name && *config->name && strcmp(config->name, name) != 0)
        TRY(warn(walk, format_string(walk,
                                     "model \"%s\" is named after its folder, though " TRITON_CONFIG_NAME
                                     " says \"%s\"",
                                     name, config->name)));
    if (config->ignored.length == 0)
        return NULL;
    return warn(walk,
                format_string(walk, "model \"%s\": these settings of " TRITON_CONFIG_NAME " do not apply: %s",
                              name, config->ignored.data));
}

static status *scan_model_folder(struct walk *walk, const char *path, const char *name)
{
    SCOPED_FINI(triton_config_fini) struct triton_config config = { 0 };
    struct listed_model model = { .name = name ?: strrchr(path, '/') + 1,
                                  .folder = path,
                                  .owns_folder = true };
    const char *config_path;

    TRY(watch_list_add(walk->watches, path, NULL));
    TRY_ALLOC(config_path = format_string(walk, "%s/" TRITON_CONFIG_NAME, path));
    if ((model.failure = listing_read_config(config_path, &config)))
        return status_code(model.failure) == STATUS_OVERLOADED ? model.failure
                                                               : add_model(walk, &model, path);
    if (name)
        config.name = NULL;
    TRY(warn_of_config(walk, model.name, &config));
    TRY(find_versions(walk, &model, &config));
    model.versions_to_serve = MAX(config.latest_versions, 1);
    if (!model.versions && access(config_path, F_OK) < 0)
        return hub_folder_has_tokenizer(path)
                   ? warn(walk, format_string(walk,
                                              "skipping \"%s\": it has a tokeniser, but neither "
                                              "model.onnx nor onnx/model.onnx",
                                              path))
                   : NULL;
    if (!model.versions)
        model.failure = status_new(STATUS_NOT_FOUND, "no version folder%s holds \"%s\"",
                                   config.specific_versions ? " that version_policy names" : "",
                                   config.model_filename ?: "model.onnx");
    return add_model(walk, &model, path);
}

static status *scan_model_file(struct walk *walk, const char *path, const char *name)
{
    const char *file = strrchr(path, '/') + 1;
    struct listed_model model = { .versions_to_serve = 1 };

    TRY_ALLOC(model.name =
                  name ?: arena_string(&walk->listing->arena, file, stem_length(file) ?: strlen(file)));
    TRY(add_version(walk, &model, MODEL_VERSION_DEFAULT, NULL, path));
    model.folder = model.versions->folder;
    return add_model(walk, &model, path);
}

/* The model is named after its folder, which "." does not tell. */
static status *scan_hub_root(struct walk *walk, const char *root)
{
    SCOPED(free) char *real = strrchr(root, '/')[1] == '.' ? realpath(root, NULL) : NULL;

    TRY_ALLOC(root = format_string(walk, "%s", real ?: root));
    return scan_model_folder(walk, root, NULL);
}

static status *scan_folder_of_models(struct walk *walk, const char *root)
{
    SCOPED_FINI(folder_fini) struct folder names = { 0 };
    const char *path;

    TRY_ALLOC(path = format_string(walk, "%s/" TRITON_CONFIG_NAME, root));
    if (access(path, F_OK) == 0 && strrchr(root, '/')[1] != '.')
        return scan_model_folder(walk, root, NULL);
    if (hub_folder_has_tokenizer(root)) {
        TRY(find_file_or_export(walk, root, NULL, &path));
        if (path)
            return scan_hub_root(walk, root);
        TRY(warn(walk, format_string(walk,
                                     "\"%s\" has a tokeniser, but neither model.onnx nor "
                                     "onnx/model.onnx, so nothing in it takes text",
                                     root)));
    }
    TRY(folder_read(walk, root, &names));
    for (int i = 0; i < names.count; i++) {
        TRY_ALLOC(path = format_string(walk, "%s/%s", root, names.entries[i]->d_name));
        if (is_folder(path))
            TRY(scan_model_folder(walk, path, NULL));
        else if (stem_length(names.entries[i]->d_name))
            TRY(scan_model_file(walk, path, NULL));
    }
    return NULL;
}

/* The folder is the model's own, or holds its one file. Models in folders below it have names already. */
static status *scan_named_folder(struct walk *walk, const char *root, const char *name)
{
    SCOPED_FINI(folder_fini) struct folder names = { 0 };
    const char *file = NULL;
    int file_count = 0;

    TRY(scan_model_folder(walk, root, name));
    if (walk->listing->models)
        return NULL;
    TRY(folder_read(walk, root, &names));
    for (int i = 0; i < names.count; i++)
        if (stem_length(names.entries[i]->d_name) && file_count++ == 0)
            TRY_ALLOC(file = format_string(walk, "%s/%s", root, names.entries[i]->d_name));
    if (file_count == 1 && !is_folder(file))
        return scan_model_file(walk, file, name);
    TRY(scan_folder_of_models(walk, root));
    if (listing_find(walk->listing, name))
        return NULL;
    if (walk->listing->models)
        return warn(walk,
                    format_string(walk, "no model is named \"%s\": those in \"%s\" keep their own names",
                                  name, root));

    struct listed_model absent = { .name = name, .folder = root, .versions_to_serve = 1 };

    absent.failure = status_new(STATUS_NOT_FOUND, "\"%s\" holds no ONNX file", root);
    return add_model(walk, &absent, root);
}

static status *scan_root(struct walk *walk, const char *given, const char *model_name, bool is_strict)
{
    int length = (int)strlen(given);
    const char *parent;
    const char *root;

    while (length > 1 && given[length - 1] == '/')
        length--;
    TRY_ALLOC(root = format_string(walk, "%s%.*s", memchr(given, '/', length) ? "" : "./", length, given));

    /* The root itself may be replaced, as a release's symbolic link is. */
    const char *name = strrchr(root, '/') + 1;

    TRY_ALLOC(parent = format_string(walk, "%.*s", (int)(name - root), root));
    TRY(watch_list_add(walk->watches, parent, name));
    if (access(root, R_OK) == 0) {
        if (!is_folder(root))
            return scan_model_file(walk, root, model_name);
        return model_name ? scan_named_folder(walk, root, model_name) : scan_folder_of_models(walk, root);
    }

    int error = errno;
    SCOPED(status_free) status *failure = status_from_errno(error, "cannot read the models at \"%s\"", given);

    return is_strict || !means_absent(error) ? TAKE(failure)
                                             : warn(walk, format_string(walk, "%s", status_message(failure)));
}

status *listing_scan(struct listing *listing, const struct config_strings *paths, const char *model_name,
                     bool is_strict, struct watch_list *watches)
{
    struct walk walk = { listing, &listing->models, watches };

    if (model_name)
        TRY_ALLOC(model_name = format_string(&walk, "%s", model_name));
    for (size_t i = 0; i < paths->count; i++)
        TRY(scan_root(&walk, paths->items[i], model_name, is_strict));
    return NULL;
}

void listing_fini(struct listing *listing)
{
    for (struct listed_model *model = listing->models; model; model = model->next)
        status_free(model->failure);
    table_fini(&listing->by_name);
    arena_fini(&listing->arena);
    *listing = (struct listing){ 0 };
}

const struct listed_model *listing_find(const struct listing *listing, const char *name)
{
    return table_find(&listing->by_name, hash_string(name), has_name, name);
}

void listing_log_news(const struct listing *listing, const struct listing *previous)
{
    for (const struct listed_warning *warning = listing->warnings; warning; warning = warning->next) {
        const struct listed_warning *known = previous->warnings;

        while (known && strcmp(known->text, warning->text) != 0)
            known = known->next;
        if (!known)
            log_warning("%s", warning->text);
    }
}
