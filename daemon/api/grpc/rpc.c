#include "daemon/api/grpc/methods.h"
#include "daemon/api/grpc/stream.h"
#include "daemon/api/requests.h"
#include "proto/grpc/document.h"
#include "proto/http/inflate.h"

/* About what the daemon keeps for any request. It covers a short message or reply, so that an error can
 * always be told. */
#define RPC_OVERHEAD_BYTES (4 * KIB)
#define SHORT_BYTES KIB

/* A stream can have many small requests in hand. Other calls have one, and the quota of calls bounds them. So
 * a health check costs nothing here, and is answered when the quota of bytes is full. */
static size_t overhead_bytes(const struct rpc *rpc)
{
    return schema_methods[rpc->method].streams_requests ? RPC_OVERHEAD_BYTES : 0;
}

static status *charge(struct rpc *rpc, size_t bytes, bool may_overdraw)
{
    struct process *process = rpc->peer->process;

    TRY(may_overdraw ? process_charge_reply(process, bytes)
                     : process_charge(process, QUOTA_MESSAGE_BYTES, bytes));
    rpc->charged_bytes += bytes;
    rpc->channel->held_bytes += bytes;
    return NULL;
}

status *rpc_hold(struct rpc *rpc, size_t bytes)
{
    return bytes > SHORT_BYTES ? charge(rpc, bytes, false) : NULL;
}

static void release(struct rpc *rpc, size_t bytes)
{
    process_release(rpc->peer->process, QUOTA_MESSAGE_BYTES, bytes);
    rpc->charged_bytes -= bytes;
    rpc->channel->held_bytes -= bytes;
}

static void destroy(struct rpc *rpc)
{
    release(rpc, rpc->charged_bytes);
    payload_fini(&rpc->request);
    message_fini(&rpc->reply);
    arena_fini(&rpc->arena);
    status_free(rpc->failure);
    free(rpc);
}

DEFINE_SCOPED(struct rpc *, destroy)

status *rpc_new(struct stream *stream, struct grpc_prefix prefix, size_t paid_bytes, bool is_trusted,
                struct rpc **out_rpc)
{
    struct channel *channel = stream->channel;
    SCOPED(destroy) struct rpc *rpc = calloc(1, sizeof *rpc);

    TRY_ALLOC(rpc);
    rpc->api = channel->api;
    rpc->peer = &channel->connection->peer;
    rpc->method = stream->method;
    rpc->is_trusted = is_trusted;
    rpc->deadline_ns = stream->deadline_ns;
    rpc->is_compressed = prefix.is_compressed;
    rpc->channel = channel;
    rpc->stream = stream;
    /* Raw tensors come last, so aligning the end aligns the last of them, which is often the only one. */
    rpc->request = payload_aligned_at(prefix.bytes);
    TRY(rpc_hold(rpc, overhead_bytes(rpc) + prefix.bytes - paid_bytes));
    TRY(payload_reserve(&rpc->request, prefix.bytes));
    rpc->charged_bytes += paid_bytes;
    channel->held_bytes += paid_bytes;
    if (methods[rpc->method].runs_model)
        rpc->record = stream->record;
    list_init(&rpc->link);
    stream->rpc_count++;
    channel->rpc_count++;
    channel->inference_count += methods[rpc->method].runs_model;
    *out_rpc = TAKE(rpc);
    return NULL;
}

static void leave_stream(struct rpc *rpc)
{
    if (rpc->stream)
        TAKE(rpc->stream)->rpc_count--;
    list_remove(&rpc->link);
}

void rpc_free(struct rpc *rpc)
{
    struct channel *channel = rpc->channel;

    leave_stream(rpc);
    channel->rpc_count--;
    channel->unread_count -= rpc->is_ready;
    channel->inference_count -= methods[rpc->method].runs_model;
    channel->should_resume |= !list_is_empty(&channel->waiting);
    destroy(rpc);
}

status *rpc_inflate(struct rpc *rpc, size_t max_bytes)
{
    if (!rpc->is_compressed)
        return NULL;

    SCOPED_FINI(payload_fini) struct payload compressed = rpc->request;

    rpc->request = (struct payload){ 0 };
    TRY(inflate_payload(&compressed, max_bytes, &rpc->request));
    /* The content takes over the charge of the compressed message. */
    return rpc_hold(rpc, rpc->request.length - MIN(compressed.length, rpc->request.length));
}

static status *read_plain(struct rpc *rpc)
{
    TRY(rpc_inflate(rpc, REQUEST_MAX_PLAIN_BYTES));
    if (!methods[rpc->method].takes_query)
        return NULL;
    return grpc_query_parse(&rpc->request, schema_methods[rpc->method].request, &rpc->query);
}

void rpc_start(struct rpc *rpc)
{
    status *failure = methods[rpc->method].runs_model ? NULL : read_plain(rpc);

    list_append(&rpc->stream->rpcs, &rpc->link);
    if (failure)
        rpc_finish_take(rpc, failure);
    else
        methods[rpc->method].handle(rpc);
}

status *rpc_seal(struct rpc *rpc)
{
    payload_fini(&rpc->request);
    release(rpc, rpc->charged_bytes - overhead_bytes(rpc));

    status *failure = message_seal(&rpc->reply);
    size_t bytes = message_bytes(&rpc->reply);

    if (!failure && bytes > SHORT_BYTES)
        failure = charge(rpc, bytes, rpc->channel->unread_count == 0);
    if (failure)
        message_fini(&rpc->reply);
    rpc->is_sealed = !failure;
    return failure;
}

void rpc_finish_take(struct rpc *rpc, status *failure)
{
    if (!rpc->stream) {
        status_free(failure);
        channel_wake(rpc->channel);
        rpc_free(rpc);
        return;
    }
    rpc->failure = failure ?: rpc->is_sealed ? NULL : rpc_seal(rpc);
    rpc->is_ready = true;
    rpc->channel->unread_count++;
    rpc->cancel = NULL;
    if (rpc->method == METHOD_MODEL_INFER)
        rpc->stream->record = rpc->record;
    stream_wake(rpc->stream);
}

void rpc_finish_json_take(struct rpc *rpc, cJSON *document)
{
    message_add_document(&rpc->reply, schema_methods[rpc->method].reply, document);
    cJSON_Delete(document);
    rpc_finish_take(rpc, NULL);
}

void rpc_sent(struct rpc *rpc)
{
    if (!rpc->repeat) {
        rpc_free(rpc);
        return;
    }
    message_fini(&rpc->reply);
    rpc->is_sealed = false;
    rpc->is_ready = false;
    rpc->channel->unread_count--;
    rpc->repeat(rpc);
}

void rpc_abandon(struct rpc *rpc, bool lets_expire)
{
    leave_stream(rpc);
    if (rpc->is_ready)
        rpc_free(rpc);
    else if (rpc->cancel && !(lets_expire && rpc->heeds_deadline))
        rpc->cancel(rpc);
}
