/* A model's files, from their first byte until they are ready to be loaded. */
#include "engine/load/source.h"

#include "base/external_file.h"
#include "base/sha256.h"

#include <string.h>

void model_source_free(struct model_source *source)
{
    if (!source)
        return;
    onnx_file_fini(&source->file);
    free(source);
}

/* Consumes `failure`. What the file is instead says more than the byte at which it stopped making sense. */
static status *explain_failure(status *failure, const struct wire_input *input)
{
    bool blames_content = status_code(failure) == STATUS_INVALID_ARGUMENT;
    const char *other = blames_content ? onnx_recognize_other(input) : NULL;

    if (!other)
        return failure;
    status_free(failure);
    return INVALID("%s", other);
}

status *model_source_leave_take(status *outcome)
{
    status *failure = deferral_check();

    deferral_enter(NULL);
    if (!failure)
        return outcome;
    status_free(outcome);
    return failure;
}

static status *decode(struct onnx_file *file, const struct wire_input *input)
{
    TRY(wire_input_finish(input, explain_failure(onnx_decode(file, input), input)));
    TRY(onnx_prune(file));
    return onnx_survey(file);
}

static status *open_input(const struct wire_input *input, bool defers, struct model_source **out_source)
{
    SCOPED(model_source_free) struct model_source *source = calloc(1, sizeof *source);

    TRY_ALLOC(source);
    source->file.defers = defers;
    deferral_enter(&source->file.deferral);
    TRY(model_source_leave_take(decode(&source->file, input)));
    *out_source = TAKE(source);
    return NULL;
}

static status *open_file(int fd, bool defers, struct model_source **out_source)
{
    struct wire_input input;

    TRY(wire_input_of_file(fd, &input));
    return open_input(&input, defers, out_source);
}

status *model_source_open(int fd, struct model_source **out_source)
{
    return open_file(fd, false, out_source);
}

status *model_source_open_deferred(int fd, struct model_source **out_source)
{
    return open_file(fd, true, out_source);
}

status *model_source_open_bytes(const void *data, size_t bytes, struct model_source **out_source)
{
    return open_input(&(struct wire_input){ .fd = -1, .data = data, .bytes = bytes }, false, out_source);
}

status *model_source_open_path(const char *path, struct model_source **out_source)
{
    SCOPED(model_source_free) struct model_source *source = NULL;
    SCOPED(close) int fd = -1;

    TRY(regular_file_open(path, &fd));
    TRY_CONTEXT(model_source_open(fd, &source), "\"%s\"", path);
    for (size_t index = 0; index < model_source_external_count(source); index++) {
        SCOPED(close) int external_fd = -1;

        TRY(external_file_open(path, model_source_external_name(source, index), &external_fd));
        TRY(model_source_read_external(source, index, external_fd));
    }
    *out_source = TAKE(source);
    return NULL;
}

size_t model_source_external_count(const struct model_source *source)
{
    return source->file.externals.count;
}

const char *model_source_external_name(const struct model_source *source, size_t index)
{
    return source->file.externals.items[index]->name;
}

static status *read_external(struct onnx_file *file, size_t index, int fd, bool defers)
{
    struct onnx_external *external = file->externals.items[index];

    file->defers = defers;
    deferral_enter(&file->deferral);
    return status_context(model_source_leave_take(onnx_read_external(file, external, fd)),
                          "external data \"%s\"", external->name);
}

status *model_source_read_external(struct model_source *source, size_t index, int fd)
{
    return read_external(&source->file, index, fd, false);
}

status *model_source_defer_external(struct model_source *source, size_t index, int fd)
{
    return read_external(&source->file, index, fd, true);
}

status *model_source_require_complete(const struct model_source *source)
{
    for (size_t index = 0; index < source->file.externals.count; index++) {
        const struct onnx_external *external = source->file.externals.items[index];

        REQUIRE(external->is_read, "the model keeps its weights in \"%s\", so load it by its path",
                external->name);
    }
    return NULL;
}

const struct model_info *model_source_info(const struct model_source *source)
{
    return &source->file.info;
}

status *model_source_identity(struct model_source *source, uint8_t out_identity[MODEL_IDENTITY_BYTES])
{
    const struct onnx_file *file = &source->file;
    struct sha256_ctx hash;

    TRY(model_source_require_complete(source));
    sha256_init(&hash);
    sha256_update(&hash, sizeof file->identity, file->identity);
    for (size_t index = 0; index < file->externals.count; index++) {
        const struct onnx_external *external = file->externals.items[index];

        for (size_t tensor = 0; tensor < external->tensors.count; tensor++)
            sha256_update(&hash, DIGEST_BYTES, constant_digest(external->tensors.items[tensor]->constant));
    }
    sha256_finish(&hash, out_identity);
    return NULL;
}

const struct unsupported_operator *model_source_unsupported(const struct model_source *source,
                                                            size_t *out_count)
{
    *out_count = source->file.unsupported.count;
    return source->file.unsupported.items;
}
