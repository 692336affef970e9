/* POST .../infer: decode the body, find the model, run, encode. */
#include "daemon/api/http/work.h"
#include "daemon/api/kserve/routes.h"
#include "daemon/api/triton/inference.h"
#include "proto/triton/datatypes.h"

struct inference {
    struct exchange *exchange;
    size_t max_body_bytes; /* The config is the loop's. */
    struct triton_inference triton;
};

static void done(struct triton_inference *triton, status *failure)
{
    struct inference *inference = CONTAINER_OF(triton, struct inference, triton);
    struct exchange *exchange = inference->exchange;

    triton_inference_fini(triton);
    free(inference);
    exchange_finish_take(exchange, failure);
}

static status *encode(struct triton_inference *triton)
{
    struct inference *inference = CONTAINER_OF(triton, struct inference, triton);
    const struct kserve_reply *results = &triton->reply;
    struct reply *reply = &inference->exchange->reply;

    TRY_ALLOC(reply->tail = calloc(results->result_count + 1, sizeof *reply->tail));
    reply->tail_count = results->result_count;
    TRY_CONTEXT(exchange_reserve(inference->exchange, kserve_reply_bytes(results)), "the reply as JSON");
    TRY(kserve_reply_write(results, &reply->body, reply->tail));
    return exchange_charge_reply(inference->exchange, reply->body.length + reply_tail_bytes(reply));
}

/* Whether the body is nothing but the bytes of the model's one input. */
static bool is_raw(const struct http_head *head)
{
    return head->has_json_bytes && head->json_bytes == 0;
}

static status *read_raw(const struct signature *signature, const struct payload *body,
                        struct kserve_request *request)
{
    const struct port *port = signature->inputs.ports;

    REQUIRE(signature->inputs.count == 1, "the model must have one input, and has %zu",
            signature->inputs.count);

    struct shape shape = port->shape;
    size_t element_bytes = port_is_plain(port) ? dtype_size(port->dtype) : 0;

    REQUIRE(body->length > 0 && element_bytes && body->length % element_bytes == 0,
            "%zu bytes are not a tensor of %s", body->length, kserve_type_name(port->dtype));
    if (signature->max_batch_size > 0)
        shape.dims[0] = 1;
    TRY(shape_resolve(&shape, (int64_t)(body->length / element_bytes)));
    TRY_ALLOC(request->inputs = calloc(1, sizeof *request->inputs));
    request->input_count = 1;
    request->binary_outputs = true;
    request->inputs->name = port->name;
    return view_init(&request->inputs->view, body->buffer, body->offset_bytes, port->dtype, &shape);
}

static status *found(struct triton_inference *triton)
{
    struct exchange *exchange = CONTAINER_OF(triton, struct inference, triton)->exchange;

    if (is_raw(exchange->head))
        TRY_CONTEXT(read_raw(triton->call.served->signature, &exchange->body, &triton->request),
                    "a raw request (Inference-Header-Content-Length: 0)");
    payload_fini(&exchange->body);
    return NULL;
}

static status *decode(struct triton_inference *triton)
{
    struct inference *inference = CONTAINER_OF(triton, struct inference, triton);
    const struct http_head *head = inference->exchange->head;
    struct payload *body = &inference->exchange->body;

    TRY(exchange_inflate(inference->exchange, inference->max_body_bytes));
    return is_raw(head) ? NULL
                        : kserve_request_parse(body, head->has_json_bytes ? head->json_bytes : body->length,
                                               &triton->request);
}

static void cancel(struct exchange *exchange)
{
    triton_inference_cancel(exchange->context);
}

static status *start(struct exchange *exchange)
{
    static const struct triton_codec codec = { decode, found, encode, done };
    struct inference *inference;
    struct model_entry *entry;

    TRY(lookup_entry(exchange, &entry));
    TRY_ALLOC(inference = calloc(1, sizeof *inference));
    inference->exchange = exchange;
    inference->max_body_bytes = exchange_max_body_bytes(exchange);
    triton_inference_init(&inference->triton, exchange->api, exchange->peer, &codec, &exchange->record);
    inference->triton.model = exchange->model;
    inference->triton.version = exchange->version;
    exchange->context = &inference->triton;
    exchange->cancel = cancel;
    triton_inference_start(&inference->triton, exchange_decoding_work(exchange));
    return NULL;
}

void serve_infer(struct exchange *exchange)
{
    status *failure = in_tritons_words(start(exchange));

    if (failure)
        exchange_finish_take(exchange, failure);
}
