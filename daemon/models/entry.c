/* An entry's life from load to unload, and the requests that wait for it. */
#include "base/clock.h"
#include "daemon/models/eviction.h"
#include "daemon/models/text_model.h"

#include <stdarg.h>
#include <stdio.h>

const char *model_state_name(enum model_state state)
{
    static const char *const names[] = { "unloaded", "loading", "ready", "failed" };

    return names[state];
}

enum model_state model_entry_state(const struct model_entry *entry)
{
    if (entry->served)
        return MODEL_READY;
    if (entry->loads > 0 && !entry->is_removed)
        return MODEL_LOADING;
    return entry->failure ? MODEL_FAILED : MODEL_UNLOADED;
}

struct model_entry *model_entry_ref(struct model_entry *entry)
{
    entry->references++;
    return entry;
}

void model_entry_unref(struct model_entry *entry)
{
    if (!entry || --entry->references > 0)
        return;
    status_free(entry->failure);
    user_unref(entry->owner);
    free(entry->source);
    free(entry->name);
    free(entry);
}

void model_entry_set_source(struct model_entry *entry, const char *format, ...)
{
    va_list arguments;

    free(entry->source);
    va_start(arguments, format);
    if (vasprintf(&entry->source, format, arguments) < 0)
        entry->source = NULL;
    va_end(arguments);
}

static void notify(struct registry *registry)
{
    if (registry->on_change)
        loop_defer(registry->loop, registry->on_change);
}

static void announce_change(struct model_entry *entry)
{
    notify(entry->registry);
    model_entry_review_evictable(entry);
    if (model_entry_state(entry) == MODEL_LOADING)
        return;
    LIST_FOR_EACH_SAFE(struct model_wait, wait, &entry->waits, link) {
        list_remove(&wait->link);
        loop_defer(entry->registry->loop, &wait->task);
    }
}

void model_entry_begin_load(struct model_entry *entry)
{
    model_entry_ref(entry)->loads++;
    notify(entry->registry);
}

static void end_load(struct model_entry *entry, status *failure)
{
    status_free(entry->failure);
    entry->failure = failure;
    entry->loads--;
    announce_change(entry);
    model_entry_unref(entry);
}

/* Its memory comes back with its last request. */
static struct served_model *retire(struct model_entry *entry)
{
    if (entry->served)
        served_model_set_evictable(entry->served, true);
    return TAKE(entry->served);
}

void model_entry_publish_take(struct model_entry *entry, struct served_model *served)
{
    if (entry->is_removed) {
        served_model_unref(served);
    } else {
        served_model_unref(retire(entry));
        served->entry = model_entry_ref(entry);
        entry->served = served;
        entry->footprint_bytes = served->footprint_bytes;
        entry->text_kinds = text_model_kinds(served->text);
        served_model_account(served);
        entry->last_used_ns = clock_now_ns();
    }
    end_load(entry, NULL);
}

void model_entry_fail_take(struct model_entry *entry, status *failure)
{
    end_load(entry, failure);
}

void model_entry_unload(struct model_entry *entry, struct task *done)
{
    status_free(TAKE(entry->failure));
    served_model_unref_then(entry->registry, retire(entry), done);
    announce_change(entry);
}

static status *absence(const struct model_entry *entry)
{
    if (!entry->failure)
        return status_new(STATUS_NOT_FOUND, "model \"%s\" is not loaded: it has been unloaded", entry->name);
    return status_new(STATUS_UNAVAILABLE, "model \"%s\" failed to load: %s", entry->name,
                      status_message(entry->failure));
}

/* Its load is a part of the request, whose caller needs to know whether to try again. */
static status *refuse_request(const struct model_entry *entry)
{
    SCOPED(status_free) status *failure = absence(entry);
    enum status_code cause = status_code(entry->failure);

    if (entry->demand && (cause == STATUS_TOO_LARGE || cause == STATUS_OVERLOADED))
        return status_new(cause, "%s", status_message(failure));
    return TAKE(failure);
}

bool model_entry_is_available(const struct model_entry *entry)
{
    return entry->served || (entry->demand && !entry->failure);
}

status *model_entry_check_ready(const struct model_entry *entry)
{
    if (model_entry_is_available(entry))
        return NULL;
    if (model_entry_state(entry) == MODEL_FAILED)
        return absence(entry);
    return status_new(STATUS_UNAVAILABLE, "model \"%s\" is %s", entry->name,
                      model_state_name(model_entry_state(entry)));
}

void model_wait_cancel(struct model_wait *wait)
{
    if (!wait->entry)
        return;
    list_remove(&wait->link);
    task_cancel(&wait->task);
    timer_stop(&wait->timer);
    wait->entry->waiters--;
    model_entry_unref(TAKE(wait->entry));
}

/* When the newest version proves broken or is overtaken, its name passes to another. */
static struct model_entry *heir_of(struct model_entry *entry)
{
    struct model_entry *heir = entry;

    if (!entry->served && !entry->owner)
        status_free(registry_find(entry->registry, NULL, entry->name, MODEL_VERSION_LATEST, &heir));
    return heir;
}

static status *acquire(struct model_entry *entry, struct model_wait *wait, struct served_model **out_served);

static void resume_wait(struct task *task)
{
    struct model_wait *wait = CONTAINER_OF(task, struct model_wait, task);
    struct model_entry *entry = model_entry_ref(wait->takes_any_version ? heir_of(wait->entry) : wait->entry);
    struct served_model *served = NULL;

    model_wait_cancel(wait);
    status *failure = acquire(entry, wait, &served);
    model_entry_unref(entry);
    if (served || failure)
        wait->done(wait, served, failure);
}

static void expire_wait(struct timer *timer)
{
    struct model_wait *wait = CONTAINER_OF(timer, struct model_wait, timer);
    status *failure = status_new(STATUS_DEADLINE_EXCEEDED,
                                 "model \"%s\": the deadline passed while it was loading", wait->entry->name);

    wait->entry->stats.outcomes[STATUS_DEADLINE_EXCEEDED]++;
    model_wait_cancel(wait);
    wait->done(wait, NULL, failure);
}

static status *acquire(struct model_entry *entry, struct model_wait *wait, struct served_model **out_served)
{
    *out_served = NULL;
    entry->last_used_ns = clock_now_ns();
    if (model_entry_state(entry) == MODEL_UNLOADED && entry->demand && !entry->is_removed)
        entry->demand(entry);
    if (entry->served) {
        *out_served = served_model_ref(entry->served);
        return NULL;
    }
    if (model_entry_state(entry) != MODEL_LOADING)
        return refuse_request(entry);

    wait->entry = model_entry_ref(entry);
    entry->waiters++;
    wait->task.run = resume_wait;
    wait->timer.fire = expire_wait;
    list_append(&entry->waits, &wait->link);
    if (wait->deadline_ns)
        timer_start(entry->registry->loop, &wait->timer, wait->deadline_ns);
    return NULL;
}

status *model_entry_acquire(struct model_entry *entry, struct model_wait *wait,
                            struct served_model **out_served)
{
    /* The memory that the last load lacked may be there for this request. */
    if (entry->demand && model_entry_state(entry) == MODEL_FAILED && !entry->waiters &&
        status_code(entry->failure) == STATUS_OVERLOADED)
        status_free(TAKE(entry->failure));
    return acquire(entry, wait, out_served);
}
