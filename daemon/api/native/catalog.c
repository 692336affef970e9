/* LIST, INFO, DUMP, and LOAD of a model that the repository has. */
#include "daemon/api/native/handlers.h"
#include "daemon/models/describe.h"
#include "daemon/models/warning.h"
#include "daemon/repository/repository.h"

#include <stdio.h>

/* A question about a model, which may have to wait for its load. */
struct enquiry {
    struct native_call call;
    struct repository_wait repository_wait;
    char name[MODEL_NAME_MAX_BYTES + 1];
    struct model_wait wait;
    struct served_model *served;
    struct chore chore;
    struct text dump;
    status *failure;
};

status *handle_list(struct native_client *client, struct native_frame *frame)
{
    SCOPED_FINI(text_fini) struct text json = { 0 };

    describe_all(client->server->registry, client->peer, &json);
    TRY(text_status(&json));
    output_reply(client, frame->message.header.id, &(struct native_message){ .json = json.data });
    return NULL;
}

status *reply_with_info(struct native_client *client, uint64_t id, const struct served_model *served,
                        uint64_t session)
{
    SCOPED_FINI(text_fini) struct text json = { 0 };
    SCOPED_FINI(text_fini) struct text warnings = { 0 };

    describe_model(served, &json);
    warning_append_all(&warnings, served->entry, served);
    TRY(text_status(&json));
    TRY(text_status(&warnings));
    return output_send(client,
                       &(struct native_message){ .header = { .type = NATIVE_REPLY, .id = id },
                                                 .json = json.data,
                                                 .text = warnings.data,
                                                 .identity = served->identity,
                                                 .session = session },
                       NULL);
}

/* After a success the reply has been sent. */
static void end_take(struct enquiry *enquiry, status *failure)
{
    served_model_unref(enquiry->served);
    text_fini(&enquiry->dump);
    if (failure)
        call_finish_take(&enquiry->call, failure);
    else
        call_free(&enquiry->call);
}

static void write_dump(struct chore *chore)
{
    struct enquiry *enquiry = CONTAINER_OF(chore, struct enquiry, chore);

    enquiry->failure = model_dump(enquiry->served->model, &enquiry->dump);
}

static void send_dump(struct chore *chore)
{
    struct enquiry *enquiry = CONTAINER_OF(chore, struct enquiry, chore);

    if (!enquiry->failure)
        output_reply(enquiry->call.client, enquiry->call.id,
                     &(struct native_message){ .text = text_string(&enquiry->dump) });
    end_take(enquiry, enquiry->failure);
}

static void answer_take(struct model_wait *wait, struct served_model *served, status *failure)
{
    struct enquiry *enquiry = CONTAINER_OF(wait, struct enquiry, wait);
    struct native_client *client = enquiry->call.client;

    enquiry->call.cancel = NULL;
    enquiry->served = served;
    if (failure || enquiry->call.type != NATIVE_DUMP) {
        end_take(enquiry, failure ? failure : reply_with_info(client, enquiry->call.id, served, 0));
        return;
    }
    enquiry->chore = (struct chore){ .work = write_dump, .done = send_dump, .owner = client->peer->user };
    offload_submit(client->server->offload, OFFLOAD_QUICK, &enquiry->chore);
}

static void cancel_wait(struct native_call *call)
{
    struct enquiry *enquiry = CONTAINER_OF(call, struct enquiry, call);

    model_wait_cancel(&enquiry->wait);
    end_take(enquiry, status_new(STATUS_CANCELLED, "the request was cancelled while its model was loading"));
}

static void ask_about(struct enquiry *enquiry, struct model_entry *entry)
{
    struct served_model *served;

    enquiry->call.cancel = cancel_wait;
    enquiry->wait.done = answer_take;

    status *failure = model_entry_acquire(entry, &enquiry->wait, &served);
    if (served || failure)
        answer_take(&enquiry->wait, served, failure);
}

/* A dump's text is counted before it exists, which bounds how many of them one user can have in hand. */
static status *enquiry_new(struct native_client *client, const struct native_header *header,
                           struct enquiry **out_enquiry)
{
    struct native_call *call;

    TRY(call_new(client, header, sizeof(struct enquiry), header->type == NATIVE_DUMP ? 4 * MIB : 0, &call));
    *out_enquiry = CONTAINER_OF(call, struct enquiry, call);
    return NULL;
}

status *handle_info_or_dump(struct native_client *client, struct native_frame *frame)
{
    struct model_entry *entry;
    struct enquiry *enquiry;

    TRY(client_find_entry(client, &frame->message, &entry));
    TRY(enquiry_new(client, &frame->message.header, &enquiry));
    enquiry->wait.takes_any_version = !frame->message.version;
    ask_about(enquiry, entry);
    return NULL;
}

static void repository_answered_take(struct repository_wait *wait, status *failure)
{
    struct enquiry *enquiry = CONTAINER_OF(wait, struct enquiry, repository_wait);
    struct model_entry *entry = NULL;

    if (!failure)
        failure = registry_find(enquiry->call.client->server->registry, NULL, enquiry->name,
                                MODEL_VERSION_LATEST, &entry);
    if (failure)
        end_take(enquiry, failure);
    else
        ask_about(enquiry, entry);
}

status *handle_repository_load(struct native_client *client, struct native_frame *frame)
{
    const struct native_message *message = &frame->message;
    struct enquiry *enquiry;

    TRY(peer_require_admin(client->peer, "load a model of the repository"));
    REQUIRE(!message->precision && !message->optimize && !message->kernels && !message->padding &&
                !message->version,
            "a model of the repository takes its version and options from the daemon's config");
    TRY(enquiry_new(client, &message->header, &enquiry));
    snprintf(enquiry->name, sizeof enquiry->name, "%s", message->name);
    enquiry->repository_wait.done = repository_answered_take;
    repository_load(client->server->repository, message->name, &enquiry->repository_wait);
    return NULL;
}
