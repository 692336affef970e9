/* LIST, INFO, DUMP, and LOAD of a model that the repository has. */
#include "daemon/api/native/handlers.h"
#include "daemon/models/describe.h"
#include "daemon/models/warning.h"
#include "daemon/repository/repository.h"

#include <stdio.h>

/* A question about a model, which may have to wait for its load. */
struct query {
    struct native_request request;
    struct repository_wait repository_wait;
    char name[MODEL_NAME_MAX_BYTES + 1];
    struct call call;
    struct work_item work;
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
static void end_take(struct query *query, status *failure)
{
    call_fini(&query->call);
    text_fini(&query->dump);
    if (failure)
        request_finish_take(&query->request, failure);
    else
        request_free(&query->request);
}

static void write_dump(struct work_item *work)
{
    struct query *query = CONTAINER_OF(work, struct query, work);

    query->failure = model_dump(query->call.served->model, &query->dump);
}

static void send_dump(struct work_item *work)
{
    struct query *query = CONTAINER_OF(work, struct query, work);

    if (!query->failure)
        output_reply(query->request.client, query->request.id,
                     &(struct native_message){ .text = text_string(&query->dump) });
    end_take(query, query->failure);
}

static void answer_take(struct call *call, status *failure)
{
    struct query *query = CONTAINER_OF(call, struct query, call);
    struct native_client *client = query->request.client;

    if (failure || query->request.type != NATIVE_DUMP) {
        end_take(query, failure ? failure : reply_with_info(client, query->request.id, call->served, 0));
        return;
    }
    query->work = (struct work_item){ .run = write_dump, .done = send_dump, .owner = client->peer->user };
    offload_submit(client->api->offload, OFFLOAD_QUICK, &query->work);
}

static void cancel(struct native_request *request)
{
    call_cancel(&CONTAINER_OF(request, struct query, request)->call);
}

static void ask_about(struct query *query, struct model_entry *entry, bool takes_any_version)
{
    static const struct call_ops ops = { .done = answer_take };
    const struct native_client *client = query->request.client;

    query->request.cancel = cancel;
    call_init(&query->call, client->api->calls, client->peer, &ops);
    call_start_at(&query->call, entry, takes_any_version);
}

/* A dump's text is counted before it exists, which bounds how many of them one user can have in hand. */
static status *query_new(struct native_client *client, const struct native_header *header,
                         struct query **out_query)
{
    struct native_request *request;

    TRY(request_new(client, header, sizeof(struct query), header->type == NATIVE_DUMP ? 4 * MIB : 0,
                    &request));
    *out_query = CONTAINER_OF(request, struct query, request);
    return NULL;
}

status *handle_info_or_dump(struct native_client *client, struct native_frame *frame)
{
    struct model_entry *entry;
    struct query *query;

    TRY(client_find_entry(client, &frame->message, &entry));
    TRY(query_new(client, &frame->message.header, &query));
    ask_about(query, entry, !frame->message.version);
    return NULL;
}

static void repository_answered_take(struct repository_wait *wait, status *failure)
{
    struct query *query = CONTAINER_OF(wait, struct query, repository_wait);
    struct model_entry *entry = NULL;

    if (!failure)
        failure = registry_find(query->request.client->api->registry, NULL, query->name, MODEL_VERSION_LATEST,
                                &entry);
    if (failure)
        end_take(query, failure);
    else
        ask_about(query, entry, false);
}

status *handle_repository_load(struct native_client *client, struct native_frame *frame)
{
    const struct native_message *message = &frame->message;
    struct query *query;

    TRY(peer_require_admin(client->peer, "load a model of the repository"));
    REQUIRE(!message->precision && !message->optimize && !message->kernels && !message->padding &&
                !message->flags && !message->version,
            "a model of the repository takes its version and options from the daemon's config");
    TRY(query_new(client, &message->header, &query));
    snprintf(query->name, sizeof query->name, "%s", message->name);
    query->repository_wait.done = repository_answered_take;
    repository_load(client->api->repository, message->name, &query->repository_wait);
    return NULL;
}
