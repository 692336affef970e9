#include "daemon/models/upload.h"

#include "daemon/host/interrupter.h"
#include "proto/native/descriptors.h"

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
    upload->work = (struct work_item){ .run = run, .done = stage_ended, .owner = upload->user };
    offload_submit(upload->registry->offload, lane, &upload->work);
}

static status *check_wanted(const struct upload *upload)
{
    return upload->is_cancelled ? status_new(STATUS_CANCELLED, "the load was cancelled") : NULL;
}

static status *read_files(struct upload *upload)
{
    for (size_t i = 0; i < upload->fd_count; i++) {
        TRY(check_wanted(upload));
        if (upload->source)
            TRY(model_source_read_external(upload->source, upload->externals_read++, upload->fds[i]));
        else
            TRY(model_source_open(upload->fds[i], &upload->source));
    }
    return upload_missing_files(upload) ? NULL : model_source_identity(upload->source, upload->identity);
}

static void read_and_close(struct work_item *work)
{
    struct upload *upload = CONTAINER_OF(work, struct upload, work);

    upload->failure = read_files(upload);
    interrupter_begin();
    descriptors_close(upload->fds, upload->fd_count);
    interrupter_end();
    user_release(upload->user, QUOTA_DESCRIPTORS, upload->fd_count);
}

status *upload_read(struct upload *upload, int *fds, size_t count, void (*done)(struct upload *upload))
{
    TRY(user_charge(upload->user, QUOTA_DESCRIPTORS, count));
    upload->fd_count = count;
    for (size_t i = 0; i < count; i++)
        upload->fds[i] = TAKE_FD(fds[i]);
    begin_stage(upload, OFFLOAD_LOAD, read_and_close, done);
    return NULL;
}

size_t upload_missing_files(const struct upload *upload)
{
    return model_source_external_count(upload->source) - upload->externals_read;
}

static status *build_model(struct upload *upload)
{
    struct model_options options = upload->options;
    struct model *model;

    TRY(check_wanted(upload));
    options.cancel = &upload->is_cancelled;
    TRY(model_load_take(upload->registry->engine, TAKE(upload->source), &options, &model));
    if (upload->infers_outputs)
        model_infer_outputs(model);
    TRY(served_model_new_take(upload->registry, model, &options, &upload->served));
    memcpy(upload->served->identity, upload->identity, MODEL_IDENTITY_BYTES);
    return NULL;
}

static void discard(struct work_item *work)
{
    struct upload *upload = CONTAINER_OF(work, struct upload, work);

    if (upload->source)
        model_source_free(TAKE(upload->source));
    engine_trim(upload->registry->engine);
}

static void build(struct work_item *work)
{
    struct upload *upload = CONTAINER_OF(work, struct upload, work);

    upload->failure = build_model(upload);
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
