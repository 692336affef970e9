/* LIST, INFO, DUMP, and LOAD of a model that the repository has. */
#include "daemon/api/native/handlers.h"
#include "daemon/models/describe.h"
#include "daemon/models/warning.h"
#include "daemon/repository/repository.h"

#include <stdio.h>

/* A question about a model, which may have to wait for its load. */
struct enquiry {
    struct native_request request;
    struct repository_wait repository_wait;
    char name[MODEL_NAME_MAX_BYTES + 1];
    struct call call;
    struct chore chore;
    struct text dump;
    status *failure;
};

status *handle_list(struct native_client *client, struct native_frame *frame)
{
    SCOPED_FINI(text_fini) struct text json = { 0 };

    describe_all(client->api->registry, client->peer, &json);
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
    call_fini(&enquiry->call);
    text_fini(&enquiry->dump);
    if (failure)
        request_finish_take(&enquiry->request, failure);
    else
        request_free(&enquiry->request);
}

static void write_dump(struct chore *chore)
{
    struct enquiry *enquiry = CONTAINER_OF(chore, struct enquiry, chore);

    enquiry->failure = model_dump(enquiry->call.served->model, &enquiry->dump);
}

static void send_dump(struct chore *chore)
{
    struct enquiry *enquiry = CONTAINER_OF(chore, struct enquiry, chore);

    if (!enquiry->failure)
        output_reply(enquiry->request.client, enquiry->request.id,
                     &(struct native_message){ .text = text_string(&enquiry->dump) });
    end_take(enquiry, enquiry->failure);
}

static void answer_take(struct call *call, status *failure)
{
    struct enquiry *enquiry = CONTAINER_OF(call, struct enquiry, call);
    struct native_client *client = enquiry->request.client;

    if (failure || enquiry->request.type != NATIVE_DUMP) {
        end_take(enquiry, failure ? failure : reply_with_info(client, enquiry->request.id, call->served, 0));
        return;
    }
    enquiry->chore = (struct chore){ .work = write_dump, .done = send_dump, .owner = client->peer->user };
    offload_submit(client->api->offload, OFFLOAD_QUICK, &enquiry->chore);
}

static void cancel(struct native_request *request)
{
    call_cancel(&CONTAINER_OF(request, struct enquiry, request)->call);
}

static void ask_about(struct enquiry *enquiry, struct model_entry *entry, bool takes_any_version)
{
    static const struct call_ops ops = { .done = answer_take };
    const struct native_client *client = enquiry->request.client;

    enquiry->request.cancel = cancel;
    call_init(&enquiry->call, client->api->calls, client->peer, &ops);
    call_start_at(&enquiry->call, entry, takes_any_version);
}

/* A dump's text is counted before it exists, which bounds how many of them one user can have in hand. */
static status *enquiry_new(struct native_client *client, const struct native_header *header,
                           struct enquiry **out_enquiry)
{
    struct native_request *request;

    TRY(request_new(client, header, sizeof(struct enquiry), header->type == NATIVE_DUMP ? 4 * MIB : 0, &request));
    *out_enquiry = CONTAINER_OF(request, struct enquiry, request);
    return NULL;
}

status *handle_info_or_dump(struct native_client *client, struct native_frame *frame)
{
    struct model_entry *entry;
    struct enquiry *enquiry;

    TRY(client_find_entry(client, &frame->message, &entry));
    TRY(enquiry_new(client, &frame->message.header, &enquiry));
    ask_about(enquiry, entry, !frame->message.version);
    return NULL;
}

static void repository_answered_take(struct repository_wait *wait, status *failure)
{
    struct enquiry *enquiry = CONTAINER_OF(wait, struct enquiry, repository_wait);
    struct model_entry *entry = NULL;

    if (!failure)
        failure = registry_find(enquiry->request.client->api->registry, NULL, enquiry->name,
                                MODEL_VERSION_LATEST, &entry);
    if (failure)
        end_take(enquiry, failure);
    else
        ask_about(enquiry, entry, false);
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
    repository_load(client->api->repository, message->name, &enquiry->repository_wait);
    return NULL;
}
