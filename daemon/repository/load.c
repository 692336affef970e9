#include "daemon/repository/load.h"

#include "base/external_file.h"
#include "daemon/models/eviction.h"
#include "daemon/models/signature_labels.h"
#include "daemon/repository/hub_folder.h"
#include "daemon/repository/signature_files.h"

#include <string.h>

struct load {
    const struct repository_env *env;
    const char *name;
    const char *model_folder;
    const char *file_folder;
    const char *file;
    const char *hub_folder; /* Or NULL. */
    bool owns_folder;
    bool is_on_demand;
    struct arena strings;
    struct model_options options;
    atomic_bool is_cancelled;

    struct work_item work;
    struct pairing *pairing;
    struct warmup warmup;
    struct load_outcome outcome;
    void (*done)(void *context, struct load_outcome outcome);
    void *context;
};

/* Each file is stamped before it is read, so that a change meanwhile, or a late arrival, is noticed. */
static status *read_source(struct load *load, struct model_reader *reader, const char *path,
                           struct model_source **out_source)
{
    SCOPED(model_source_free) struct model_source *source = NULL;
    SCOPED_FINI(pairing_fini) struct pairing found = { 0 };
    SCOPED(close) int fd = -1;

    TRY(regular_file_open(path, &fd));
    TRY(pairing_add(&found, load->file, fd));
    TRY(model_reader_read(reader, &fd, &source));
    for (size_t i = 0; i < model_source_external_count(source); i++) {
        const char *name = model_source_external_name(source, i);
        SCOPED(close) int data_fd = -1;
        const char *data_path;

        TRY(file_set_add(load->outcome.files, load->file_folder, name, &data_path));
        TRY(external_file_open(path, name, &data_fd));
        TRY(pairing_add(&found, name, data_fd));
        TRY(model_reader_read(reader, &data_fd, &source));
    }

    const char *changed = file_set_find_changed(load->outcome.files);

    if (changed)
        return status_new(STATUS_UNAVAILABLE, "\"%s\" changed while it was being read", changed);
    TRY(pairing_update(load->pairing, &found, load->file_folder, source));
    *out_source = TAKE(source);
    return NULL;
}

/* A broken tokeniser is like a broken graph: a version that takes text is not replaced by it. */
static status *bind_text(const struct load *load, struct text_model *text, const struct model_info *info)
{
    const struct served_model *predecessor = load->warmup.predecessor;

    TRY(text_model_bind(text, info));
    return predecessor && predecessor->text && !predecessor->text->failure ? status_clone(text->failure)
                                                                           : NULL;
}

static status *load_files(struct load *load)
{
    SCOPED_FINI(model_reader_fini) struct model_reader reader = { 0 };
    SCOPED(signature_free) struct signature *signature = NULL;
    SCOPED(model_source_free) struct model_source *source = NULL;
    SCOPED(text_model_free) struct text_model *text = NULL;
    struct model_options options = load->options;
    struct model *model;
    const char *path;

    TRY(file_set_add(load->outcome.files, load->file_folder, load->file, &path));
    TRY(signature_files_read(load->outcome.files, load->model_folder, load->name, load->owns_folder,
                             &signature));
    if (load->hub_folder)
        TRY(hub_folder_read(load->outcome.files, load->hub_folder, &text));
    TRY(read_source(load, &reader, path, &source));

    const struct model_info *info = model_source_info(source);

    TRY_CONTEXT(signature_complete(signature, info), TRITON_CONFIG_NAME);
    if (text)
        TRY(bind_text(load, text, info));
    options.cancel = &load->is_cancelled;
    model_reader_announce(&reader, source, &options);
    TRY(model_load_take(load->env->registry->engine, TAKE(source), &options, &model));
    TRY(served_model_new_take(load->env->registry, model, &load->options, &load->outcome.served));
    load->outcome.served->mark = file_mark_take(&reader.mark);
    served_model_set_evictable(load->outcome.served, load->is_on_demand);
    signature_log_misfits(signature, load->name);
    signature_free(load->outcome.served->signature);
    load->outcome.served->signature = TAKE(signature);
    load->outcome.served->text = TAKE(text);
    return NULL;
}

static void load_off_loop(struct work_item *work)
{
    struct load *load = CONTAINER_OF(work, struct load, work);
    SCOPED_FINI(load_claim_fini) struct load_claim claim;

    load_claim_init(&claim, load->env->registry, NULL, load->is_on_demand);
    claim_enter(&claim.claim);
    if (!load->is_cancelled)
        load->outcome.failure = load_files(load);
    if (load->outcome.failure && load_claim_await_turn(&claim)) {
        status_free(load->outcome.failure);
        load->outcome.failure = load_files(load);
    }
    claim_enter(NULL);
}

static void load_free(struct load *load)
{
    served_model_unref(load->warmup.predecessor);
    arena_fini(&load->strings);
    free(load);
}

DEFINE_SCOPED(struct load *, load_free)

static void finish(struct warmup *warmup)
{
    struct load *load = CONTAINER_OF(warmup, struct load, warmup);

    if (warmup->failure) {
        served_model_unref(TAKE(load->outcome.served));
        load->outcome.failure = TAKE(warmup->failure);
        load->outcome.failed_warmup = true;
    }
    if (load->is_cancelled) {
        served_model_unref(TAKE(load->outcome.served));
        status_free(load->outcome.failure);
        load->outcome.failure = status_new(STATUS_UNAVAILABLE, "its load was cancelled");
    }
    load->done(load->context, load->outcome);
    load_free(load);
}

static void worked(struct work_item *work)
{
    struct load *load = CONTAINER_OF(work, struct load, work);

    load->warmup.served = load->outcome.served;
    if (load->outcome.failure || load->is_cancelled)
        finish(&load->warmup);
    else
        warmup_start(&load->warmup);
}

static status *keep(struct load *load, const char *string, const char **out_copy)
{
    TRY_ALLOC(*out_copy = arena_string(&load->strings, string, strlen(string)));
    return NULL;
}

status *load_start(const struct repository_env *env, const struct listed_model *model,
                   const struct listed_version *version, const struct load_terms *terms,
                   void (*done)(void *context, struct load_outcome outcome), void *context,
                   struct load **out_load)
{
    SCOPED(load_free) struct load *load = NULL;

    TRY_ALLOC(load = calloc(1, sizeof *load));
    TRY(keep(load, model->name, &load->name));
    TRY(keep(load, model->folder, &load->model_folder));
    TRY(keep(load, version->folder, &load->file_folder));
    TRY(keep(load, version->file, &load->file));
    if (version->hub_folder)
        TRY(keep(load, version->hub_folder, &load->hub_folder));
    TRY(file_set_new(&load->outcome.files));
    load->env = env;
    load->owns_folder = model->owns_folder;

    struct config_model settings = config_model_settings(env->config, model->name);
    load->options = settings.options;
    load->is_on_demand = settings.lazy || settings.idle_unload_ns;
    load->pairing = terms->pairing;
    load->warmup = (struct warmup){
        .env = env,
        .name = load->name,
        .predecessor = terms->predecessor ? served_model_ref(terms->predecessor) : NULL,
        .is_last_resort = terms->is_last_resort,
        .done = finish,
    };
    load->done = done;
    load->context = context;
    load->work = (struct work_item){ .run = load_off_loop, .done = worked };
    offload_submit(env->offload, OFFLOAD_LOAD, &load->work);
    *out_load = TAKE(load);
    return NULL;
}

void load_cancel(struct load *load)
{
    load->is_cancelled = true;
    warmup_cancel(&load->warmup);
}
