#include "daemon/repository/slot.h"

#include "base/clock.h"
#include "daemon/models/eviction.h"
#include "daemon/models/warning.h"

#include <inttypes.h>
#include <string.h>

#define RETRY_AFTER_NS (5 * NS_PER_S)

static struct config_model settings_of(const struct slot *slot)
{
    return config_model_settings(slot->env->config, slot->entry->name);
}

static void unload_if_idle(struct timer *timer)
{
    struct slot *slot = CONTAINER_OF(timer, struct slot, timer);
    struct model_entry *entry = slot->entry;
    int64_t idle_ns = settings_of(slot).idle_unload_ns;
    int64_t now_ns = clock_now_ns();
    int64_t due_ns = (entry->stats.in_flight || slot->load ? now_ns : entry->last_used_ns) + idle_ns;

    if (!idle_ns || !entry->served || !slot_is_ours(slot))
        return;
    if (due_ns > now_ns) {
        timer_start(slot->env->loop, timer, due_ns);
    } else if (!entry->failure) {
        /* With a broken file in its place, the copy in memory is the only good one. */
        log_info("unloaded model \"%s\", which was idle", entry->name);
        model_entry_unload(entry, NULL);
    }
}

static void retry(struct timer *timer)
{
    struct slot *slot = CONTAINER_OF(timer, struct slot, timer);

    slot_make_stale(slot);
    slot->changed(slot);
}

status *slot_declare(const struct repository_env *env, const char *name, int64_t version,
                     struct slot **out_slot)
{
    SCOPED(free) struct slot *slot = NULL;
    struct model_entry *entry;

    TRY_ALLOC(slot = calloc(1, sizeof *slot));
    TRY(registry_declare(env->registry, NULL, name, version, &entry));
    slot->env = env;
    slot->entry = model_entry_ref(entry);
    list_init(&slot->link);
    *out_slot = TAKE(slot);
    return NULL;
}

static void slot_free(struct slot *slot)
{
    pairing_fini(&slot->pairing);
    file_set_unref(slot->files);
    model_entry_unref(slot->entry);
    free(slot);
}

bool slot_is_ours(const struct slot *slot)
{
    return slot->entry->origin == MODEL_FROM_REPOSITORY && !slot->entry->is_removed;
}

void slot_retire(struct slot *slot, bool remove_entry)
{
    if (slot_is_ours(slot)) {
        slot->entry->demand = NULL;
        if (remove_entry)
            model_entry_remove(slot->entry, NULL);
    }
    slot->entry->displaces_repository = false;
    list_remove(&slot->link);
    timer_stop(&slot->timer);
    slot->is_retired = true;
    if (slot->load)
        load_cancel(slot->load);
    else
        slot_free(slot);
}

bool slot_is_stale(const struct slot *slot, const struct listed_version *version)
{
    struct model_options wanted = settings_of(slot).options;

    if (!slot->files || slot->files->is_outdated || slot->files->count == 0 ||
        !model_options_equal(&slot->options, &wanted))
        return true;

    const char *path = slot->files->files[0].path;
    size_t length = strlen(version->folder);

    return strncmp(path, version->folder, length) != 0 || path[length] != '/' ||
           strcmp(path + length + 1, version->file) != 0;
}

void slot_make_stale(struct slot *slot)
{
    file_set_unref(TAKE(slot->files));
}

void slot_configure(struct slot *slot)
{
    struct config_model settings = settings_of(slot);

    slot->entry->priority = settings.priority;
    model_entry_review_evictable(slot->entry);
    if (settings.idle_unload_ns && slot->entry->served && !slot->entry->failure) {
        slot->timer.fire = unload_if_idle;
        timer_start(slot->env->loop, &slot->timer, slot->entry->last_used_ns + settings.idle_unload_ns);
    }
}

static void fail_take(struct slot *slot, status *failure)
{
    struct model_entry *entry = slot->entry;

    if (!entry->failure || strcmp(status_message(entry->failure), status_message(failure)) != 0)
        log_warning("cannot load model \"%s\" version %" PRId64 "%s: %s", entry->name, entry->version,
                    entry->served ? ", so its earlier file goes on serving" : "", status_message(failure));
    if (status_code(failure) == STATUS_OVERLOADED ||
        (status_code(failure) == STATUS_TOO_LARGE && entry->demand && !entry->served)) {
        slot->timer.fire = retry;
        timer_start(slot->env->loop, &slot->timer, clock_now_ns() + RETRY_AFTER_NS);
    }
    model_entry_fail_take(entry, failure);
}

static void publish_take(struct slot *slot, struct served_model *served)
{
    struct model_entry *entry = slot->entry;

    log_info("%s model \"%s\" version %" PRId64 " in %.2f s", entry->served ? "replaced" : "loaded",
             entry->name, entry->version, (double)(clock_now_ns() - slot->load_began_ns) / NS_PER_S);
    slot->holds_client_model = false;
    model_entry_set_source(entry, "%s", slot->files->files[0].path);
    model_entry_publish_take(entry, served);
    warning_log(entry);
}

static void loaded(void *context, struct load_outcome outcome)
{
    struct slot *slot = context;

    slot->load = NULL;
    file_set_unref(slot->files);
    slot->files = outcome.files;
    slot->failed_warmup = outcome.failed_warmup;
    if (slot->is_retired || !slot_is_ours(slot)) {
        served_model_unref(outcome.served);
        status_free(outcome.failure);
        model_entry_fail_take(slot->entry, TAKE(slot->entry->failure));
    } else if (outcome.failure) {
        fail_take(slot, outcome.failure);
        if (slot->is_requested)
            slot_make_stale(slot);
    } else {
        publish_take(slot, outcome.served);
    }
    if (slot->is_retired)
        slot_free(slot);
    else
        slot->changed(slot);
}

void slot_load(struct slot *slot, const struct listed_model *model, const struct listed_version *version,
               struct served_model *predecessor, bool is_last_resort)
{
    /* Whoever asks for a load by name vouches for the files as they are. */
    if (slot->is_requested)
        pairing_fini(&slot->pairing);
    slot->is_requested = false;
    slot->failed_warmup = false;

    struct load_terms terms = { predecessor, is_last_resort, &slot->pairing };
    status *failure = load_start(slot->env, model, version, &terms, loaded, slot, &slot->load);

    timer_stop(&slot->timer);
    slot->options = settings_of(slot).options;
    slot->load_began_ns = clock_now_ns();
    model_entry_begin_load(slot->entry);
    if (failure)
        fail_take(slot, failure);
}

void slot_report(struct slot *slot, const status *failure)
{
    slot_make_stale(slot);
    model_entry_begin_load(slot->entry);
    fail_take(slot, status_clone(failure));
}
