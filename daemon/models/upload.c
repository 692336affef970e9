#include "daemon/models/upload.h"

#include "daemon/host/closer.h"
#include "daemon/host/interrupter.h"
#include "daemon/models/text_model.h"
#include "proto/native/descriptors.h"

#include <stdio.h>
#include <string.h>

static void stage_ended(struct work_item *work)
{
    struct upload *upload = CONTAINER_OF(work, struct upload, work);

    upload->done(upload);
}

static void begin_stage(struct upload *upload, enum offload_lane lane, void (*run)(struct work_item *work),
                        void (*done)(struct upload *upload))
{
    upload->done = done;
    upload->work = (struct work_item){ .run = run, .done = stage_ended, .owner = upload->process->user };
    offload_submit(upload->registry->offload, lane, &upload->work);
}

static status *check_wanted(const struct upload *upload)
{
    return upload->is_cancelled ? status_new(STATUS_CANCELLED, "the load was cancelled") : NULL;
}

status *upload_name_hub_files(struct upload *upload, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        TRY_ALLOC(upload->hub_names[i + 1] = strdup(names[i]));
    return NULL;
}

static status *read_hub_file(void *context, const char *path, size_t limit_bytes, struct text *out_content)
{
    const struct upload *upload = context;

    for (size_t i = 1; i < upload->fd_count; i++)
        if (strcmp(upload->hub_names[i], path) == 0)
            return hub_file_read(upload->fds[i], limit_bytes, out_content);
    return status_new(STATUS_NOT_FOUND, "the folder has no such file");
}

static void note_path(struct upload *upload, int fd)
{
    char link[32];

    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, upload->path, sizeof upload->path - 1) > 0 &&
        strncmp(upload->path, "/memfd:", strlen("/memfd:")) == 0)
        snprintf(upload->path, sizeof upload->path, "(bytes)");
}

static status *read_files(struct upload *upload)
{
    bool has_hub_files = !upload->source && upload->hub_names[1];

    if (!upload->source)
        note_path(upload, upload->fds[0]);
    if (has_hub_files)
        TRY(text_model_read(&(struct hub_files){ read_hub_file, upload }, &upload->text));
    for (size_t i = 0; i < (has_hub_files ? 1 : upload->fd_count); i++) {
        TRY(check_wanted(upload));
        TRY(model_reader_read(&upload->reader, &upload->fds[i], &upload->source));
    }
    return upload_missing_files(upload) ? NULL : model_source_identity(upload->source, upload->identity);
}

static void read_and_close(struct work_item *work)
{
    struct upload *upload = CONTAINER_OF(work, struct upload, work);
    size_t kept_before = upload->reader.fd_count;

    claim_enter(&upload->claim.claim);
    upload->failure = read_files(upload);
    claim_enter(NULL);
    interrupter_begin();
    descriptors_close(upload->fds, upload->fd_count);
    interrupter_end();
    process_release(upload->process, QUOTA_DESCRIPTORS,
                    upload->fd_count - (upload->reader.fd_count - kept_before));
    upload->fd_count = 0;
}

status *upload_take_files(struct upload *upload, int *fds, size_t count)
{
    TRY(process_charge(upload->process, QUOTA_DESCRIPTORS, count));
    upload->fd_count = count;
    for (size_t i = 0; i < count; i++)
        upload->fds[i] = TAKE_FD(fds[i]);
    return NULL;
}

void upload_read(struct upload *upload, void (*done)(struct upload *upload))
{
    if (!upload->has_claim)
        load_claim_init(&upload->claim, upload->registry, &upload->process->user->account, false);
    upload->has_claim = true;
    begin_stage(upload, OFFLOAD_LOAD, read_and_close, done);
}

bool upload_is_blocked(const struct upload *upload)
{
    return upload->work.is_blocked;
}

size_t upload_missing_files(const struct upload *upload)
{
    return model_source_external_count(upload->source) - upload->reader.externals_read;
}

static status *build_model(struct upload *upload)
{
    struct model_options options = upload->options;
    struct model *model;

    TRY(check_wanted(upload));
    options.cancel = &upload->is_cancelled;
    if (upload->text)
        TRY(text_model_bind(upload->text, model_source_info(upload->source)));
    model_reader_announce(&upload->reader, upload->source, &options);
    TRY(model_load_take(upload->registry->engine, TAKE(upload->source), &options, &model));
    if (upload->infers_outputs)
        model_infer_outputs(model);
    TRY(served_model_new_take(upload->registry, model, &options, &upload->served));
    upload->served->text = TAKE(upload->text);
    upload->served->mark = file_mark_take(&upload->reader.mark);
    memcpy(upload->served->identity, upload->identity, MODEL_IDENTITY_BYTES);
    return NULL;
}

static void discard(struct work_item *work)
{
    struct upload *upload = CONTAINER_OF(work, struct upload, work);

    if (upload->source)
        model_source_free(TAKE(upload->source));
    text_model_free(TAKE(upload->text));
    for (size_t i = 0; i < UPLOAD_MAX_DESCRIPTORS; i++)
        free(TAKE(upload->hub_names[i]));
    process_release(upload->process, QUOTA_DESCRIPTORS, upload->fd_count + upload->reader.fd_count);
    model_reader_fini(&upload->reader);
    closer_close(upload->fds, upload->fd_count);
    upload->fd_count = 0;
    if (upload->has_claim)
        load_claim_fini(&upload->claim);
    upload->has_claim = false;
    engine_trim(upload->registry->engine);
}

static void build(struct work_item *work)
{
    struct upload *upload = CONTAINER_OF(work, struct upload, work);

    claim_enter(&upload->claim.claim);
    upload->failure = build_model(upload);
    claim_enter(NULL);
    discard(work);
}

void upload_build(struct upload *upload, void (*done)(struct upload *upload))
{
    begin_stage(upload, OFFLOAD_LOAD, build, done);
}

void upload_discard(struct upload *upload, void (*done)(struct upload *upload))
{
    begin_stage(upload, OFFLOAD_QUICK, discard, done);
}
