#include "daemon/api/native/sessions.h"

#include <inttypes.h>

/* Names are per user, so whoever contrives a collision of this many bytes confuses only themselves. */
enum {
    NAMED_IDENTITY_BYTES = 8
};

static void append_name(struct text *name, const uint8_t *identity, const struct model_options *options)
{
    text_append_string(name, SESSION_NAME_PREFIX);
    for (size_t i = 0; i < NAMED_IDENTITY_BYTES; i++)
        text_printf(name, "%02x", identity[i]);
    if (options->precision != PRECISION_F32)
        text_printf(name, "-%s", precision_name(options->precision));
    if (options->kernels != KERNELS_AUTO)
        text_printf(name, "-%s", kernels_name(options->kernels));
    if (options->padding != PADDING_KEEP)
        text_printf(name, "-%s", padding_name(options->padding));
    text_append_string(name, options->feeds_defaults ? "-defaults" : "");
    text_append_string(name, options->optimize ? "" : "-unoptimized");
}

status *session_open(struct native_client *client, const uint8_t *identity,
                     const struct model_options *options, bool only_existing, struct session **out_session)
{
    SCOPED(free) struct session *session = calloc(1, sizeof *session);
    SCOPED_FINI(text_fini) struct text name = { 0 };
    struct registry *registry = client->api->registry;
    struct process *process = client->peer->process;
    struct user *user = process->user;

    TRY_ALLOC(session);
    append_name(&name, identity, options);
    TRY(text_status(&name));
    if (only_existing && !registry_versions(registry, user, name.data))
        return status_new(STATUS_NOT_FOUND, "this user has no session on that content with those options");
    TRY(process_charge(process, QUOTA_HANDLES, 1));

    status *failure = registry_declare(registry, process, name.data, MODEL_VERSION_DEFAULT, &session->entry);
    if (failure) {
        process_release(process, QUOTA_HANDLES, 1);
        return failure;
    }
    session->entry->origin = MODEL_FROM_SESSION;
    model_entry_ref(session->entry)->sessions++;
    session->process = process;
    list_init(&session->link);
    *out_session = TAKE(session);
    return NULL;
}

void session_publish(struct native_client *client, struct session *session)
{
    session->number = ++client->last_session;
    list_append(&client->sessions, &session->link);
}

void session_close(struct session *session, struct task *done)
{
    struct model_entry *entry = session->entry;

    process_release(session->process, QUOTA_HANDLES, 1);
    if (--entry->sessions == 0)
        model_entry_remove(entry, done);
    else if (done)
        loop_defer(entry->registry->loop, done);
    model_entry_unref(entry);
    list_remove(&session->link);
    free(session);
}

status *session_find(const struct native_client *client, uint64_t number, struct session **out_session)
{
    LIST_FOR_EACH(struct session, session, &client->sessions, link) {
        if (session->number == number) {
            *out_session = session;
            return NULL;
        }
    }
    return status_new(STATUS_NOT_FOUND, "session %" PRIu64 " is not open on this connection", number);
}

void sessions_close_all(struct native_client *client)
{
    LIST_FOR_EACH_SAFE(struct session, session, &client->sessions, link)
        session_close(session, NULL);
}
