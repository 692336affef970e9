#include "daemon/models/registry.h"

#include "base/hash.h"
#include "base/suggest.h"
#include "base/table.h"
#include "base/utf8.h"

#include <inttypes.h>
#include <string.h>

/* One owner's name, with its chain of versions. */
struct model_name {
    struct model_entry *highest;
};

struct name_key {
    const struct user *owner;
    const char *name;
};

void registry_init(struct registry *registry)
{
    list_init(&registry->entries);
}

void registry_clear(struct registry *registry)
{
    LIST_FOR_EACH_SAFE(struct model_entry, entry, &registry->entries, link)
        model_entry_remove(entry, NULL);
}

void registry_fini(struct registry *registry)
{
    table_fini(&registry->names);
}

static bool has_name(const void *candidate, const void *wanted)
{
    const struct model_name *name = candidate;
    const struct name_key *key = wanted;

    return name->highest->owner == key->owner && strcmp(name->highest->name, key->name) == 0;
}

static struct model_name *find_name(const struct registry *registry, const struct user *owner,
                                    const char *name)
{
    return table_find(&registry->names, hash_string(name), has_name, &(struct name_key){ owner, name });
}

struct model_entry *registry_versions(const struct registry *registry, const struct user *owner,
                                      const char *name)
{
    const struct model_name *found = find_name(registry, owner, name);

    return found ? found->highest : NULL;
}

static status *link_version(struct registry *registry, struct model_entry *entry)
{
    struct model_name *name = find_name(registry, entry->owner, entry->name);

    if (!name) {
        SCOPED(free) struct model_name *added = calloc(1, sizeof *added);

        TRY_ALLOC(added);
        TRY(table_insert(&registry->names, hash_string(entry->name), added));
        name = TAKE(added);
    }

    struct model_entry **position = &name->highest;
    while (*position && (*position)->version > entry->version)
        position = &(*position)->next_version;
    entry->next_version = *position;
    *position = entry;
    return NULL;
}

static void unlink_version(struct registry *registry, struct model_entry *entry)
{
    struct model_name *name = find_name(registry, entry->owner, entry->name);
    struct model_entry **position = &name->highest;

    while (*position != entry)
        position = &(*position)->next_version;
    *position = TAKE(entry->next_version);
    if (!name->highest) {
        table_remove(&registry->names, hash_string(entry->name), name);
        free(name);
    }
}

static status *check_name(const char *name)
{
    size_t bytes = strlen(name);

    REQUIRE(bytes > 0, "a model's name cannot be empty");
    if (bytes > MODEL_NAME_MAX_BYTES)
        return TOO_LARGE("a model's name of %zu bytes is over the limit of %d", bytes, MODEL_NAME_MAX_BYTES);
    REQUIRE(utf8_is_valid(name, bytes), "a model's name must be UTF-8");
    return NULL;
}

DEFINE_SCOPED(struct model_entry *, model_entry_unref)

static status *add_entry(struct registry *registry, struct user *owner, const char *name, int64_t version,
                         struct model_entry **out_entry)
{
    SCOPED(model_entry_unref) struct model_entry *entry = malloc(sizeof *entry);

    TRY_ALLOC(entry);
    *entry = (struct model_entry){
        .version = version, .owner = user_ref(owner), .registry = registry, .references = 1
    };
    list_init(&entry->waits);
    TRY_ALLOC(entry->name = strdup(name));
    TRY(link_version(registry, entry));
    list_append(&registry->entries, &entry->link);
    *out_entry = TAKE(entry);
    return NULL;
}

/* Names outlive their processes, so a user's full quota does not pass by itself, whoever has filled it. */
static status *charge_model(struct process *process)
{
    const struct user *user = process->user;

    if (user->held[QUOTA_MODELS] >= user->limits[QUOTA_MODELS])
        return user_refusal(user, QUOTA_MODELS, 1, STATUS_TOO_LARGE, false);
    return process_charge(process, QUOTA_MODELS, 1);
}

status *registry_declare(struct registry *registry, struct process *creator, const char *name,
                         int64_t version, struct model_entry **out_entry)
{
    struct user *owner = creator ? creator->user : NULL;

    TRY(check_name(name));
    for (struct model_entry *entry = registry_versions(registry, owner, name); entry;
         entry = entry->next_version) {
        if (entry->version == version) {
            *out_entry = entry;
            return NULL;
        }
    }
    if (creator)
        TRY(charge_model(creator));

    status *failure = add_entry(registry, owner, name, version, out_entry);
    if (!failure)
        (*out_entry)->creator = creator;
    else if (creator)
        process_release(creator, QUOTA_MODELS, 1);
    return failure;
}

void model_entry_remove(struct model_entry *entry, struct task *done)
{
    if (entry->is_removed) {
        served_model_unref_then(entry->registry, NULL, done);
        return;
    }
    entry->is_removed = true;
    unlink_version(entry->registry, entry);
    list_remove(&entry->link);
    if (entry->creator)
        process_release(TAKE(entry->creator), QUOTA_MODELS, 1);
    model_entry_unload(entry, done);
    model_entry_unref(entry);
}

struct model_entry *registry_next(const struct registry *registry, const struct peer *peer,
                                  const struct model_entry *previous)
{
    struct list *link = previous ? previous->link.next : registry->entries.next;

    for (; link != &registry->entries; link = link->next) {
        struct model_entry *entry = CONTAINER_OF(link, struct model_entry, link);

        if (peer_may_see(peer, entry->owner))
            return entry;
    }
    return NULL;
}

struct served_model *registry_find_session(const struct registry *registry, const uint8_t *identity,
                                           const struct model_options *options)
{
    LIST_FOR_EACH(struct model_entry, entry, &registry->entries, link) {
        struct served_model *served = entry->served;

        if (entry->origin == MODEL_FROM_SESSION && served && model_options_equal(&served->options, options) &&
            memcmp(served->identity, identity, MODEL_IDENTITY_BYTES) == 0)
            return served;
    }
    return NULL;
}

static status *unknown_name(const struct registry *registry, const struct peer *peer, const char *name)
{
    struct suggestion suggestion = { .given = name };

    for (const struct model_entry *entry = NULL; (entry = registry_next(registry, peer, entry));)
        suggestion_offer(&suggestion, entry->name);
    return status_new(STATUS_NOT_FOUND, "model \"%.*s\" is not loaded%s", MODEL_NAME_MAX_BYTES, name,
                      suggestion_text(&suggestion).text);
}

/* The highest version that can answer now, else the highest that soon may, else the highest. */
static struct model_entry *latest(struct model_entry *highest)
{
    struct model_entry *promising = NULL;

    for (struct model_entry *entry = highest; entry; entry = entry->next_version) {
        if (entry->served)
            return entry;
        if (!promising && model_entry_state(entry) != MODEL_FAILED)
            promising = entry;
    }
    return promising ? promising : highest;
}

status *registry_find(const struct registry *registry, const struct peer *peer, const char *name,
                      int64_t version, struct model_entry **out_entry)
{
    struct model_entry *highest = peer ? registry_versions(registry, peer->user, name) : NULL;

    if (!highest)
        highest = registry_versions(registry, NULL, name);
    if (!highest)
        return unknown_name(registry, peer, name);

    struct model_entry *entry = version == MODEL_VERSION_LATEST ? latest(highest) : highest;
    while (version != MODEL_VERSION_LATEST && entry && entry->version != version)
        entry = entry->next_version;
    if (!entry)
        return status_new(STATUS_NOT_FOUND,
                          "model \"%s\" has no version %" PRId64 "; its highest is %" PRId64, name, version,
                          highest->version);
    *out_entry = entry;
    return NULL;
}
