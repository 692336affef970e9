#include "daemon/repository/shelf.h"

#include "base/clock.h"
#include "daemon/models/warning.h"

#include <inttypes.h>
#include <string.h>

status *shelf_new(const struct repository_env *env, const char *name, void (*changed)(struct shelf *shelf),
                  struct shelf **out_shelf)
{
    SCOPED(free) struct shelf *shelf = NULL;

    TRY_ALLOC(shelf = calloc(1, sizeof *shelf));
    TRY_ALLOC(shelf->name = strdup(name));
    shelf->env = env;
    shelf->changed = changed;
    list_init(&shelf->slots);
    list_init(&shelf->waits);
    list_init(&shelf->link);
    *out_shelf = TAKE(shelf);
    return NULL;
}

void shelf_free(struct shelf *shelf)
{
    LIST_FOR_EACH_SAFE(struct slot, slot, &shelf->slots, link)
        slot_retire(slot, false);
    list_remove(&shelf->link);
    free(shelf->name);
    free(shelf);
}

static bool loads_on_demand(const struct shelf *shelf)
{
    struct config_model settings = config_model_settings(shelf->env->config, shelf->name);

    return settings.lazy || settings.idle_unload_ns;
}

static const struct listed_version *find_listed(const struct shelf *shelf, int64_t number)
{
    const struct listed_version *version = shelf->listed ? shelf->listed->versions : NULL;

    while (version && version->version != number)
        version = version->next;
    return version;
}

static void slot_changed(struct slot *slot)
{
    struct shelf *shelf = slot->context;

    shelf->changed(shelf);
}

static bool is_in_memory(const struct shelf *shelf)
{
    LIST_FOR_EACH(struct slot, slot, &shelf->slots, link)
        if (slot->entry->served && slot_is_ours(slot))
            return true;
    return false;
}

/* What a load of `successor` would take requests from: its own earlier file, else the newest in memory of the
 * versions that are older or on their way out. */
static struct served_model *find_predecessor(const struct shelf *shelf, const struct slot *successor)
{
    if (successor->entry->served)
        return successor->holds_client_model ? NULL : successor->entry->served;
    LIST_FOR_EACH(struct slot, slot, &shelf->slots, link) {
        int64_t version = slot->entry->version;

        if (slot->entry->served && slot_is_ours(slot) && !slot->holds_client_model &&
            (version < successor->entry->version || !find_listed(shelf, version)))
            return slot->entry->served;
    }
    return NULL;
}

static void load_version(struct shelf *shelf, struct slot *slot, const struct listed_version *version)
{
    bool is_alone = !is_in_memory(shelf) && !shelf->listed->versions->next;

    slot_load(slot, shelf->listed, version, find_predecessor(shelf, slot), is_alone);
}

static void demand(struct model_entry *entry)
{
    struct slot *slot = entry->context;
    struct shelf *shelf = slot->context;
    const struct listed_version *version = find_listed(shelf, entry->version);

    if (version && !slot->load)
        load_version(shelf, slot, version);
}

/* The slots are kept newest first. NULL if one cannot be made. */
static struct slot *find_or_add_slot(struct shelf *shelf, int64_t version)
{
    struct list *position = &shelf->slots;
    struct slot *added = NULL;

    LIST_FOR_EACH(struct slot, slot, &shelf->slots, link) {
        if (slot->entry->version == version)
            return slot;
        if (slot->entry->version < version) {
            position = &slot->link;
            break;
        }
    }
    SCOPED(status_free) status *failure = slot_declare(shelf->env, shelf->name, version, &added);

    if (failure) {
        log_warning("cannot serve model \"%s\": %s", shelf->name, status_message(failure));
        return NULL;
    }
    added->changed = slot_changed;
    added->context = shelf;
    list_insert_before(position, &added->link);
    return added;
}

bool shelf_is_loading(const struct shelf *shelf)
{
    LIST_FOR_EACH(struct slot, slot, &shelf->slots, link)
        if (slot->load)
            return true;
    return false;
}

/* Whether a version that is not in memory should be put there without waiting for a request. */
static bool wants_memory(const struct shelf *shelf, const struct slot *slot)
{
    if (shelf->is_requested)
        return true;
    if (!loads_on_demand(shelf))
        return !shelf->is_withdrawn;
    if (slot->files && !slot->entry->failure)
        return false; /* It has been loaded, and was unloaded since. */
    return is_in_memory(shelf) ||
           (!shelf->is_withdrawn && !config_model_settings(shelf->env->config, shelf->name).lazy);
}

static void tend(struct shelf *shelf, struct slot *slot, const struct listed_version *version)
{
    struct model_entry *entry = slot->entry;

    if (!slot_is_ours(slot)) {
        if (!entry->displaces_repository) {
            entry->displaces_repository = true;
            warning_log(entry);
        }
        return;
    }
    entry->demand = loads_on_demand(shelf) ? demand : NULL;
    entry->context = slot;
    slot_configure(slot);
    if (slot->load || (model_entry_state(entry) != MODEL_UNLOADED && !slot_is_stale(slot, version)))
        return;
    if (entry->served || wants_memory(shelf, slot))
        load_version(shelf, slot, version);
    else if (entry->failure)
        model_entry_unload(entry, NULL);
}

/* Goes down from the newest version until enough of them work, so that a broken one leaves the one before it
 * serving. Returns the lowest that is kept. */
static int64_t choose_versions(struct shelf *shelf, bool *out_any_works)
{
    int64_t wanted = shelf->listed->versions_to_serve;
    int64_t lowest = INT64_MAX;

    for (const struct listed_version *version = shelf->listed->versions; version && wanted;
         version = version->next) {
        struct slot *slot = find_or_add_slot(shelf, version->version);

        if (!slot)
            continue;
        tend(shelf, slot, version);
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
static void load_last_resort(struct shelf *shelf)
{
    LIST_FOR_EACH(struct slot, slot, &shelf->slots, link) {
        const struct listed_version *version = find_listed(shelf, slot->entry->version);

        if (version && slot->failed_warmup && slot_is_ours(slot)) {
            slot_load(slot, shelf->listed, version, NULL, true);
            return;
        }
    }
}

/* While its folder makes no sense, whatever serves goes on serving. */
static void report_listing_failure(struct shelf *shelf)
{
    struct slot *slot =
        LIST_FIRST(&shelf->slots, struct slot, link) ?: find_or_add_slot(shelf, MODEL_VERSION_DEFAULT);

    if (slot && slot_is_ours(slot))
        slot_report(slot, shelf->listed->failure);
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

bool shelf_arrange(struct shelf *shelf, int64_t grace_ns)
{
    bool has_versions = shelf->listed && shelf->listed->versions;
    bool any_works = false;
    bool any_in_grace = false;

    /* A client that loaded over the name has unloaded it. */
    LIST_FOR_EACH_SAFE(struct slot, slot, &shelf->slots, link) {
        if (slot->entry->is_removed) {
            shelf->is_withdrawn = !shelf->is_requested;
            slot_retire(slot, false);
        }
    }
    if (shelf->listed && shelf->listed->failure && status_code(shelf->listed->failure) != STATUS_NOT_FOUND) {
        report_listing_failure(shelf);
        return false;
    }

    int64_t lowest = has_versions ? choose_versions(shelf, &any_works) : INT64_MAX;

    if (has_versions && !any_works && !is_in_memory(shelf))
        load_last_resort(shelf);

    bool successor_is_awaited = has_versions && (!any_works || shelf_is_loading(shelf));

    LIST_FOR_EACH_SAFE(struct slot, slot, &shelf->slots, link) {
        bool is_listed = find_listed(shelf, slot->entry->version);

        if (is_listed)
            slot->missing_since_ns = 0;
        if ((is_listed && slot->entry->version >= lowest) || (slot->entry->served && successor_is_awaited))
            continue;
        if (!is_listed && (slot->entry->served || !has_versions) && is_in_grace(slot, grace_ns))
            any_in_grace = true;
        else if (has_versions || !shelf->listed || slot->entry->served || !slot->entry->failure)
            remove_slot(slot);
    }
    if (shelf->listed && !has_versions && !any_in_grace)
        report_listing_failure(shelf);
    return any_in_grace;
}

const status *shelf_failure(const struct shelf *shelf)
{
    LIST_FOR_EACH(struct slot, slot, &shelf->slots, link)
        if (slot->entry->failure)
            return slot->entry->failure;
    return NULL;
}

void shelf_retry(struct shelf *shelf)
{
    LIST_FOR_EACH(struct slot, slot, &shelf->slots, link)
        if (slot->entry->failure)
            slot_make_stale(slot);
}

void shelf_request(struct shelf *shelf)
{
    LIST_FOR_EACH(struct slot, slot, &shelf->slots, link) {
        if (slot->entry->origin != MODEL_FROM_REPOSITORY) {
            slot->entry->origin = MODEL_FROM_REPOSITORY;
            slot->holds_client_model = true;
            slot_make_stale(slot);
        }
        slot->is_requested = true;
    }
    shelf_retry(shelf);
    shelf->is_withdrawn = false;
    shelf->is_requested = true;
}

void shelf_end_request(struct shelf *shelf)
{
    shelf->is_requested = false;
    LIST_FOR_EACH(struct slot, slot, &shelf->slots, link)
        slot->is_requested = false;
}

void shelf_unload(struct shelf *shelf, struct task *done)
{
    shelf->is_withdrawn = true;
    shelf_end_request(shelf);
    LIST_FOR_EACH_SAFE(struct slot, slot, &shelf->slots, link) {
        if (!slot_is_ours(slot))
            continue;
        if (slot->entry->served)
            log_info("unloaded model \"%s\" version %" PRId64, shelf->name, slot->entry->version);
        model_entry_unload(slot->entry, slot->entry->served ? TAKE(done) : NULL);
        if (slot->load)
            slot_retire(slot, true);
    }
    if (done)
        loop_defer(shelf->env->loop, done);
}
