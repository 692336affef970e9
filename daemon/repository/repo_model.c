#include "daemon/repository/repo_model.h"

#include "base/clock.h"
#include "daemon/models/text_model.h"
#include "daemon/models/warning.h"

#include <inttypes.h>
#include <string.h>

status *repo_model_new(const struct repository_env *env, const char *name,
                       void (*changed)(struct repo_model *repo_model), struct repo_model **out_repo_model)
{
    SCOPED(free) struct repo_model *repo_model = NULL;

    TRY_ALLOC(repo_model = calloc(1, sizeof *repo_model));
    TRY_ALLOC(repo_model->name = strdup(name));
    repo_model->env = env;
    repo_model->changed = changed;
    list_init(&repo_model->slots);
    list_init(&repo_model->waits);
    list_init(&repo_model->link);
    *out_repo_model = TAKE(repo_model);
    return NULL;
}

void repo_model_free(struct repo_model *repo_model)
{
    LIST_FOR_EACH_SAFE(struct slot, slot, &repo_model->slots, link)
        slot_retire(slot, false);
    list_remove(&repo_model->link);
    free(repo_model->name);
    free(repo_model);
}

static bool loads_on_demand(const struct repo_model *repo_model)
{
    struct config_model settings = config_model_settings(repo_model->env->config, repo_model->name);

    return settings.lazy || settings.idle_unload_ns;
}

static const struct listed_version *find_listed(const struct repo_model *repo_model, int64_t number)
{
    const struct listed_version *version = repo_model->listed ? repo_model->listed->versions : NULL;

    while (version && version->version != number)
        version = version->next;
    return version;
}

static void slot_changed(struct slot *slot)
{
    struct repo_model *repo_model = slot->context;

    repo_model->changed(repo_model);
}

static bool is_in_memory(const struct repo_model *repo_model)
{
    LIST_FOR_EACH(struct slot, slot, &repo_model->slots, link)
        if (slot->entry->served && slot_is_ours(slot))
            return true;
    return false;
}

/* What a load of `successor` would take requests from: its own earlier file, else the newest in memory of the
 * versions that are older or on their way out. */
static struct served_model *find_predecessor(const struct repo_model *repo_model,
                                             const struct slot *successor)
{
    if (successor->entry->served)
        return successor->holds_client_model ? NULL : successor->entry->served;
    LIST_FOR_EACH(struct slot, slot, &repo_model->slots, link) {
        int64_t version = slot->entry->version;

        if (slot->entry->served && slot_is_ours(slot) && !slot->holds_client_model &&
            (version < successor->entry->version || !find_listed(repo_model, version)))
            return slot->entry->served;
    }
    return NULL;
}

static void load_version(struct repo_model *repo_model, struct slot *slot,
                         const struct listed_version *version)
{
    bool is_alone = !is_in_memory(repo_model) && !repo_model->listed->versions->next;

    slot_load(slot, repo_model->listed, version, find_predecessor(repo_model, slot), is_alone);
}

static void demand(struct model_entry *entry)
{
    struct slot *slot = entry->context;
    struct repo_model *repo_model = slot->context;
    const struct listed_version *version = find_listed(repo_model, entry->version);

    if (version && !slot->load)
        load_version(repo_model, slot, version);
}

/* The slots are kept newest first. NULL if one cannot be made. */
static struct slot *find_or_add_slot(struct repo_model *repo_model, int64_t version)
{
    struct list *position = &repo_model->slots;
    struct slot *added = NULL;

    LIST_FOR_EACH(struct slot, slot, &repo_model->slots, link) {
        if (slot->entry->version == version)
            return slot;
        if (slot->entry->version < version) {
            position = &slot->link;
            break;
        }
    }
    SCOPED(status_free) status *failure = slot_declare(repo_model->env, repo_model->name, version, &added);

    if (failure) {
        log_warning("cannot serve model \"%s\": %s", repo_model->name, status_message(failure));
        return NULL;
    }
    added->changed = slot_changed;
    added->context = repo_model;
    list_insert_before(position, &added->link);
    return added;
}

bool repo_model_is_loading(const struct repo_model *repo_model)
{
    LIST_FOR_EACH(struct slot, slot, &repo_model->slots, link)
        if (slot->load)
            return true;
    return false;
}

/* Whether a version that is not in memory should be put there without waiting for a request. */
static bool wants_memory(const struct repo_model *repo_model, const struct slot *slot)
{
    if (repo_model->is_requested)
        return true;
    if (!loads_on_demand(repo_model))
        return !repo_model->is_withdrawn;
    if (slot->files && !slot->entry->failure)
        return false; /* It has been loaded, and was unloaded since. */
    return is_in_memory(repo_model) ||
           (!repo_model->is_withdrawn &&
            !config_model_settings(repo_model->env->config, repo_model->name).lazy);
}

static void tend(struct repo_model *repo_model, struct slot *slot, const struct listed_version *version)
{
    struct model_entry *entry = slot->entry;

    if (!slot_is_ours(slot)) {
        if (!entry->displaces_repository) {
            entry->displaces_repository = true;
            warning_log(entry);
        }
        return;
    }
    entry->demand = loads_on_demand(repo_model) ? demand : NULL;
    entry->context = slot;
    entry->file_bytes = version->file_bytes;
    if (!entry->served)
        model_entry_set_source(entry, "%s/%s", version->folder, version->file);
    if (version->has_tokenizer && !entry->served && !entry->text_kinds)
        entry->text_kinds = TEXT_KINDS_UNKNOWN;
    slot_configure(slot);
    if (slot->load || (model_entry_state(entry) != MODEL_UNLOADED && !slot_is_stale(slot, version)))
        return;
    if (entry->served || wants_memory(repo_model, slot))
        load_version(repo_model, slot, version);
    else if (entry->failure)
        model_entry_unload(entry, NULL);
}

/* Goes down from the newest version until enough of them work, so that a broken one leaves the one before it
 * serving. Returns the lowest that is kept. */
static int64_t choose_versions(struct repo_model *repo_model, bool *out_any_works)
{
    int64_t wanted = repo_model->listed->versions_to_serve;
    int64_t lowest = INT64_MAX;

    for (const struct listed_version *version = repo_model->listed->versions; version && wanted;
         version = version->next) {
        struct slot *slot = find_or_add_slot(repo_model, version->version);

        if (!slot)
            continue;
        tend(repo_model, slot, version);
        lowest = version->version;
        if (model_entry_state(slot->entry) != MODEL_FAILED) {
            *out_any_works = true;
            wanted--;
        }
    }
    return lowest;
}

/* When no version passes the configured warm-up, the fault may be the warm-up's, and the newest had better
 * serve than none. */
static void load_last_resort(struct repo_model *repo_model)
{
    LIST_FOR_EACH(struct slot, slot, &repo_model->slots, link) {
        const struct listed_version *version = find_listed(repo_model, slot->entry->version);

        if (version && slot->failed_warmup && slot_is_ours(slot)) {
            slot_load(slot, repo_model->listed, version, NULL, true);
            return;
        }
    }
}

/* While its folder makes no sense, whatever serves goes on serving. */
static void report_listing_failure(struct repo_model *repo_model)
{
    struct slot *slot = LIST_FIRST(&repo_model->slots, struct slot, link)
                            ?: find_or_add_slot(repo_model, MODEL_VERSION_DEFAULT);

    if (slot && slot_is_ours(slot))
        slot_report(slot, repo_model->listed->failure);
}

/* Whether a serving version whose file is gone should wait for it a little longer. */
static bool is_in_grace(struct slot *slot, int64_t grace_ns)
{
    int64_t now_ns = clock_now_ns();

    slot->missing_since_ns = slot->missing_since_ns ?: now_ns;
    return (slot->entry->served || slot->entry->demand) && now_ns - slot->missing_since_ns < grace_ns;
}

static void remove_slot(struct slot *slot)
{
    if (slot->entry->served && slot_is_ours(slot))
        log_info("removed model \"%s\" version %" PRId64, slot->entry->name, slot->entry->version);
    slot_retire(slot, true);
}

bool repo_model_arrange(struct repo_model *repo_model, int64_t grace_ns)
{
    bool has_versions = repo_model->listed && repo_model->listed->versions;
    bool any_works = false;
    bool any_in_grace = false;

    /* A client that loaded over the name has unloaded it. */
    LIST_FOR_EACH_SAFE(struct slot, slot, &repo_model->slots, link) {
        if (slot->entry->is_removed) {
            repo_model->is_withdrawn = !repo_model->is_requested;
            slot_retire(slot, false);
        }
    }
    if (repo_model->listed && repo_model->listed->failure &&
        status_code(repo_model->listed->failure) != STATUS_NOT_FOUND) {
        report_listing_failure(repo_model);
        return false;
    }

    int64_t lowest = has_versions ? choose_versions(repo_model, &any_works) : INT64_MAX;

    if (has_versions && !any_works && !is_in_memory(repo_model))
        load_last_resort(repo_model);

    bool successor_is_awaited = has_versions && (!any_works || repo_model_is_loading(repo_model));

    LIST_FOR_EACH_SAFE(struct slot, slot, &repo_model->slots, link) {
        bool is_listed = find_listed(repo_model, slot->entry->version);

        if (is_listed)
            slot->missing_since_ns = 0;
        if ((is_listed && slot->entry->version >= lowest) || (slot->entry->served && successor_is_awaited))
            continue;
        if (!is_listed && (slot->entry->served || !has_versions) && is_in_grace(slot, grace_ns))
            any_in_grace = true;
        else if (has_versions || !repo_model->listed || slot->entry->served || !slot->entry->failure)
            remove_slot(slot);
    }
    if (repo_model->listed && !has_versions && !any_in_grace)
        report_listing_failure(repo_model);
    return any_in_grace;
}

const status *repo_model_failure(const struct repo_model *repo_model)
{
    LIST_FOR_EACH(struct slot, slot, &repo_model->slots, link)
        if (slot->entry->failure)
            return slot->entry->failure;
    return NULL;
}

void repo_model_retry(struct repo_model *repo_model)
{
    LIST_FOR_EACH(struct slot, slot, &repo_model->slots, link)
        if (slot->entry->failure)
            slot_make_stale(slot);
}

void repo_model_request(struct repo_model *repo_model)
{
    LIST_FOR_EACH(struct slot, slot, &repo_model->slots, link) {
        if (slot->entry->origin != MODEL_FROM_REPOSITORY) {
            slot->entry->origin = MODEL_FROM_REPOSITORY;
            slot->holds_client_model = true;
            slot_make_stale(slot);
        }
        slot->is_requested = true;
    }
    repo_model_retry(repo_model);
    repo_model->is_withdrawn = false;
    repo_model->is_requested = true;
}

void repo_model_end_request(struct repo_model *repo_model)
{
    repo_model->is_requested = false;
    LIST_FOR_EACH(struct slot, slot, &repo_model->slots, link)
        slot->is_requested = false;
}

void repo_model_unload(struct repo_model *repo_model, struct task *done)
{
    repo_model->is_withdrawn = true;
    repo_model_end_request(repo_model);
    LIST_FOR_EACH_SAFE(struct slot, slot, &repo_model->slots, link) {
        if (!slot_is_ours(slot))
            continue;
        if (slot->entry->served)
            log_info("unloaded model \"%s\" version %" PRId64, repo_model->name, slot->entry->version);
        model_entry_unload(slot->entry, slot->entry->served ? TAKE(done) : NULL);
        if (slot->load)
            slot_retire(slot, true);
    }
    if (done)
        loop_defer(repo_model->env->loop, done);
}
