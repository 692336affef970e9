/* UNLOAD. Its reply waits until the memory of each version is back, unless requests still use it. */
#include "daemon/api/native/handlers.h"
#include "daemon/api/native/sessions.h"
#include "daemon/repository/repository.h"

#include <inttypes.h>

struct removal {
    struct task task;
    struct unload *unload;
};

struct unload {
    struct native_request request;
    size_t pending;
    status *failure;
    struct repository_wait repository_wait;
    struct removal removals[];
};

static void end_one(struct unload *unload)
{
    if (--unload->pending == 0)
        request_finish_take(&unload->request, unload->failure);
}

static void removed(struct task *task)
{
    end_one(CONTAINER_OF(task, struct removal, task)->unload);
}

static void repository_answered_take(struct repository_wait *wait, status *failure)
{
    struct unload *unload = CONTAINER_OF(wait, struct unload, repository_wait);

    unload->failure = failure;
    end_one(unload);
}

static struct task *next_removal(struct unload *unload)
{
    struct removal *removal = &unload->removals[unload->pending++];

    *removal = (struct removal){ .task.run = removed, .unload = unload };
    return &removal->task;
}

static status *unload_new(struct native_client *client, const struct native_header *header, size_t removals,
                          struct unload **out_unload)
{
    struct native_request *request;

    TRY(request_new(client, header, sizeof(struct unload) + removals * sizeof(struct removal), 0, &request));
    *out_unload = CONTAINER_OF(request, struct unload, request);
    return NULL;
}

static status *end_session(struct native_client *client, const struct native_message *message)
{
    struct session *session;
    struct unload *unload;

    TRY(session_find(client, message->session, &session));
    TRY(unload_new(client, &message->header, 1, &unload));
    session_close(session, next_removal(unload));
    return NULL;
}

static bool is_chosen(const struct model_entry *entry, const struct native_message *message)
{
    return model_entry_state(entry) != MODEL_UNLOADED &&
           (!message->version || entry->version == (int64_t)message->version);
}

status *handle_unload(struct native_client *client, struct native_frame *frame)
{
    const struct native_message *message = &frame->message;
    struct model_entry *found;
    struct unload *unload;
    size_t count = 0;
    bool has_repository_version = false;

    if (message->session)
        return end_session(client, message);
    TRY(client_find_entry(client, message, &found));
    REQUIRE(found->origin != MODEL_FROM_SESSION, "model \"%s\" goes when its last session ends", found->name);
    if (!found->owner)
        TRY(peer_require_admin(client->peer, "unload a model that everyone sees"));

    struct model_entry *highest = registry_versions(client->api->registry, found->owner, found->name);
    for (const struct model_entry *entry = highest; entry; entry = entry->next_version) {
        count += is_chosen(entry, message);
        has_repository_version |= is_chosen(entry, message) && entry->origin == MODEL_FROM_REPOSITORY;
    }
    if (count == 0)
        return status_new(STATUS_NOT_FOUND, "model \"%s\" is not loaded", found->name);
    REQUIRE(
        !has_repository_version || !message->version,
        "the versions of model \"%s\" follow its folder; unload all of them, or remove that version's files",
        found->name);
    TRY(unload_new(client, &message->header, count, &unload));

    for (struct model_entry *entry = highest, *next; entry; entry = next) {
        next = entry->next_version;
        if (!is_chosen(entry, message) || entry->origin == MODEL_FROM_REPOSITORY)
            continue;
        log_info("unloaded model \"%s\" version %" PRId64 " for user %u", entry->name, entry->version,
                 (unsigned)client->peer->user->uid);
        model_entry_remove(entry, next_removal(unload));
    }
    if (has_repository_version) {
        unload->pending++;
        unload->repository_wait.done = repository_answered_take;
        repository_unload(client->api->repository, message->name, &unload->repository_wait);
    }
    return NULL;
}
