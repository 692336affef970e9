#include "daemon/repository/hub_folder.h"

#include "base/external_file.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

struct hub_folder {
    struct file_set *files;
    const char *path;
};

static bool has_entry(const char *path)
{
    struct stat attributes;

    return lstat(path, &attributes) == 0;
}

static bool holds(const char *folder, const char *name)
{
    char path[PATH_MAX];

    return (size_t)snprintf(path, sizeof path, "%s/%s", folder, name) < sizeof path && has_entry(path);
}

/* config.json tells a hub folder from a folder of models, one of which is named "onnx". */
bool hub_folder_has_tokenizer(const char *folder)
{
    return holds(folder, HUB_TOKENIZER) ||
           (holds(folder, HUB_EXPORTED_TOKENIZER) && holds(folder, "config.json"));
}

static status *read_file(void *context, const char *name, size_t limit_bytes, struct text *out_content)
{
    const struct hub_folder *folder = context;
    SCOPED(close) int fd = -1;
    const char *path;

    TRY(file_set_add(folder->files, folder->path, name, &path));
    /* To pass over it as absent would change the vectors in silence. */
    REQUIRE(!has_entry(path) || access(path, F_OK) == 0, "it is a link that leads nowhere");
    TRY(regular_file_open(path, &fd));
    return hub_file_read(fd, limit_bytes, out_content);
}

status *hub_folder_read(struct file_set *files, const char *folder, struct text_model **out_text)
{
    struct hub_folder context = { files, folder };
    const char *path;

    *out_text = NULL;
    TRY(file_set_add(files, folder, HUB_TOKENIZER, &path));
    if (!has_entry(path))
        TRY(file_set_add(files, folder, HUB_EXPORTED_TOKENIZER, &path));
    if (!hub_folder_has_tokenizer(folder))
        return NULL;
    return text_model_read(&(struct hub_files){ read_file, &context }, out_text);
}
