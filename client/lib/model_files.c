#include "client/lib/model_files.h"

#include "base/arithmetic.h"
#include "base/external_file.h"
#include "base/text.h"
#include "proto/native/descriptors.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

DEFINE_SCOPED(DIR *, closedir)

static status *join(struct model_files *files, const char *folder, const char *name, const char **out_path)
{
    SCOPED_FINI(text_fini) struct text path = { 0 };

    text_printf(&path, "%s%s%s", folder, *folder ? "/" : "", name);
    TRY(text_status(&path));
    TRY_ALLOC(*out_path = arena_string(&files->arena, path.data, path.length));
    return NULL;
}

/* A link that leads nowhere is there, and opening it says what is wrong. */
static bool is_there(const char *path)
{
    struct stat attributes;

    return lstat(path, &attributes) == 0;
}

static status *add_if_there(struct model_files *files, const char *folder, const char *module,
                            const char *file)
{
    const char *name;
    const char *path;

    TRY(join(files, module, file, &name));
    TRY(join(files, folder, name, &path));
    if (!is_there(path))
        return NULL;
    if (files->count == NATIVE_MAX_FILES)
        return TOO_LARGE("\"%s\" has more than %d configuration files", folder, NATIVE_MAX_FILES - 1);
    TRY(regular_file_open(path, &files->fds[files->count]));
    files->names[files->count++] = name;
    return NULL;
}

/* What the daemon may want of the folder itself, or of a module's folder in it. */
static status *add_module(struct model_files *files, const char *folder, const char *module)
{
    static const char *const anywhere[] = { "config.json", "tokenizer_config.json",
                                            "sentence_bert_config.json" };

    for (size_t i = 0; i < ARRAY_COUNT(anywhere); i++)
        TRY(add_if_there(files, folder, module, anywhere[i]));
    if (*module)
        return add_if_there(files, folder, module, "model.safetensors");
    TRY(add_if_there(files, folder, "", "modules.json"));
    return add_if_there(files, folder, "", "config_sentence_transformers.json");
}

static status *add_hub_files(struct model_files *files, const char *folder, DIR *listing)
{
    TRY(add_if_there(files, folder, "", "tokenizer.json"));
    if (files->count == 1)
        TRY(add_if_there(files, folder, "onnx", "tokenizer.json"));
    if (files->count == 1)
        return NULL;
    TRY(add_module(files, folder, ""));
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_name[0] != '.')
            TRY(add_module(files, folder, entry->d_name));
    return NULL;
}

static status *find_graph(struct model_files *files, const char *folder)
{
    TRY(join(files, folder, "model.onnx", &files->path));
    if (!is_there(files->path))
        TRY(join(files, folder, "onnx/model.onnx", &files->path));
    REQUIRE(is_there(files->path), "\"%s\" is a folder with neither model.onnx nor onnx/model.onnx", folder);
    return NULL;
}

status *model_files_open(struct model_files *files, const char *path)
{
    SCOPED(closedir) DIR *listing = opendir(path);

    files->path = path;
    if (listing)
        TRY(find_graph(files, path));
    TRY(regular_file_open(files->path, &files->fds[0]));
    files->count = 1;
    return listing ? add_hub_files(files, path, listing) : NULL;
}

void model_files_fini(struct model_files *files)
{
    descriptors_close(files->fds, files->count);
    arena_fini(&files->arena);
}
