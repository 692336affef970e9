#include "daemon/repository/signature_files.h"

#include "base/text_file.h"
#include "daemon/models/registry.h"
#include "daemon/repository/listing.h"

#include <stdio.h>

#define LABELS_MAX_BYTES (16 * MIB)

static status *read_labels(struct file_set *files, const char *folder, const char *name, bool is_optional,
                           struct arena *arena, struct label_file *out_labels)
{
    SCOPED_FINI(text_fini) struct text text = { 0 };
    const char *path;

    TRY(file_set_add(files, folder, name, &path));
    if (is_optional && access(path, F_OK) < 0)
        return NULL;
    TRY_CONTEXT(text_file_read(path, LABELS_MAX_BYTES, &text), "labels \"%s\"", name);
    return label_file_parse(text_string(&text), arena, out_labels);
}

status *signature_files_read(struct file_set *files, const char *folder, const char *model, bool owns_folder,
                             struct signature **out_signature)
{
    char labels_name[MODEL_NAME_MAX_BYTES + sizeof ".labels.txt"] = "labels.txt";
    SCOPED(signature_free) struct signature *signature = NULL;
    const char *path;

    TRY(signature_new(&signature));
    struct triton_config *config = &signature->config;

    if (owns_folder) {
        TRY(file_set_add(files, folder, TRITON_CONFIG_NAME, &path));
        TRY(listing_read_config(path, config));
    } else {
        snprintf(labels_name, sizeof labels_name, "%s.labels.txt", model);
    }
    for (size_t i = 0; i < config->outputs.count; i++) {
        struct triton_tensor *output = &config->outputs.items[i];

        if (output->label_filename)
            TRY(read_labels(files, folder, output->label_filename, false, &config->arena, &output->labels));
    }
    if (config->outputs.count == 0)
        TRY(read_labels(files, folder, labels_name, true, &config->arena, &signature->labels));
    *out_signature = TAKE(signature);
    return NULL;
}
