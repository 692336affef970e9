/* ModelInfer, and each message of ModelStreamInfer: decode, run, encode. */
#include "daemon/api/grpc/methods.h"
#include "daemon/api/requests.h"
#include "daemon/api/triton/inference.h"
#include "proto/grpc/reply.h"
#include "proto/grpc/request.h"

struct inference {
    struct rpc *rpc;
    size_t max_bytes; /* The config is the loop's. */
    struct triton_inference triton;
};

static struct inference *owner_of(struct triton_inference *triton)
{
    return CONTAINER_OF(triton, struct inference, triton);
}

static bool is_streamed(const struct rpc *rpc)
{
    return rpc->method == METHOD_MODEL_STREAM_INFER;
}

static status *decode(struct triton_inference *triton)
{
    struct inference *inference = owner_of(triton);
    struct rpc *rpc = inference->rpc;
    struct grpc_target target;

    TRY(rpc_inflate(rpc, inference->max_bytes));

    status *failure = grpc_request_parse(&rpc->request, &triton->request, &target);

    triton->model = target.model;
    triton->version = target.version;
    payload_fini(&rpc->request);
    /* Many short names take several times the bytes that brought them. */
    return failure ?: rpc_hold(rpc, triton->request.arena.bytes);
}

static status *encode(struct triton_inference *triton)
{
    struct rpc *rpc = owner_of(triton)->rpc;
    struct grpc_timing timing = { triton->call.queue_ns, triton->call.compute_ns };
    size_t text_bytes = kserve_reply_bytes(&triton->reply);

    TRY_CONTEXT(budget_charge(MEMORY_MESSAGES, text_bytes), "the reply's classes");

    status *failure = grpc_reply_write(&triton->reply, timing, is_streamed(rpc), &rpc->reply);

    budget_release(MEMORY_MESSAGES, text_bytes);
    return failure;
}

static void finish_take(struct rpc *rpc, const char *id, status *failure)
{
    failure = failure ?: in_tritons_words(rpc_seal(rpc));
    request_log_add(&rpc->api->calls->log, &rpc->record, status_code(failure));
    if (failure)
        message_fini(&rpc->reply);
    if (failure && is_streamed(rpc)) {
        grpc_reply_write_error(failure, id, &rpc->reply);
        status_free(TAKE(failure));
    }
    rpc_finish_take(rpc, failure);
}

static void done(struct triton_inference *triton, status *failure)
{
    SCOPED(free) struct inference *inference = owner_of(triton);

    finish_take(inference->rpc, triton->request.id, failure);
    triton_inference_fini(triton);
}

static void cancel(struct rpc *rpc)
{
    triton_inference_cancel(rpc->context);
}

void answer_inference(struct rpc *rpc)
{
    static const struct triton_codec codec = { .decode = decode, .encode = encode, .done = done };
    struct inference *inference = malloc(sizeof *inference);

    if (!inference) {
        finish_take(rpc, NULL, status_no_memory());
        return;
    }
    inference->rpc = rpc;
    inference->max_bytes = request_max_bytes(rpc->api, rpc->peer);
    rpc->context = &inference->triton;
    rpc->cancel = cancel;
    rpc->heeds_deadline = true;
    triton_inference_init(&inference->triton, rpc->api, rpc->peer, &codec, &rpc->record);
    inference->triton.call.deadline_ns = rpc->deadline_ns;
    triton_inference_start(
        &inference->triton,
        request_decoding_work(rpc->request.length, rpc->is_compressed,
                              rpc->is_compressed ? 0 : grpc_request_raw_bytes(&rpc->request)));
}
