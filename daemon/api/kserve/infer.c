/* POST .../infer: decode the body, find the model, run, encode. Decoding and encoding leave the loop unless
 * they take less time than the hand-over would. */
#include "base/clock.h"
#include "daemon/api/http/routes.h"
#include "daemon/api/kserve/binding.h"
#include "daemon/api/kserve/lookup.h"
#include "daemon/call/request.h"
#include "proto/http/inflate.h"

/* Work is counted in bytes of JSON, which take a few nanoseconds each. */
#define LOOP_WORK (4 * KIB)
#define QUICK_WORK (4 * MIB)
#define WORK_PER_ELEMENT 8
#define COPIED_BYTES_PER_WORK 256 /* Of binary tensors, which are copied only if they are misaligned. */
#define MOST_INFLATION 1032

struct inference {
    struct exchange *exchange;
    size_t max_body_bytes; /* The config is the loop's. */
    atomic_bool is_cancelled;
    struct chore chore;
    status *failure; /* Of the chore. */

    struct kserve_request decoded;
    struct lookup lookup;
    struct served_model *served;
    struct binding binding;
    struct request request;
};

/* Applications that were written for Triton look for these. */
static status *in_tritons_words(status *failure)
{
    if (status_code(failure) == STATUS_NOT_FOUND)
        return status_context(failure, "Request for unknown model");
    if (status_code(failure) == STATUS_DEADLINE_EXCEEDED)
        return status_context(failure, "Request timeout expired");
    if (status_code(failure) == STATUS_OVERLOADED)
        return status_context(failure, "Exceeds maximum queue size or memory");
    return failure;
}

static void finish_take(struct inference *inference, status *failure)
{
    struct exchange *exchange = inference->exchange;

    binding_fini(&inference->binding);
    kserve_request_fini(&inference->decoded);
    served_model_unref(inference->served);
    free(inference);
    exchange_finish_take(exchange, in_tritons_words(failure));
}

static void run_chore(struct inference *inference, size_t amount, void (*work)(struct chore *chore),
                      void (*done)(struct chore *chore))
{
    const struct exchange *exchange = inference->exchange;

    inference->chore = (struct chore){ .work = work, .done = done, .owner = exchange->peer->user };
    if (amount <= LOOP_WORK) {
        work(&inference->chore);
        done(&inference->chore);
    } else {
        offload_submit(exchange->server->offload, amount <= QUICK_WORK ? OFFLOAD_QUICK : OFFLOAD_BULK,
                       &inference->chore);
    }
}

static status *check_wanted(const struct inference *inference)
{
    return inference->is_cancelled ? status_new(STATUS_CANCELLED, "the client is gone") : NULL;
}

static status *encode_reply(struct inference *inference)
{
    const struct kserve_reply *results = &inference->binding.reply;
    struct reply *reply = &inference->exchange->reply;

    TRY(check_wanted(inference));
    TRY_ALLOC(reply->tail = calloc(results->result_count + 1, sizeof *reply->tail));
    reply->tail_count = results->result_count;
    TRY_CONTEXT(exchange_reserve(inference->exchange, kserve_reply_bytes(results)), "the reply as JSON");
    TRY(kserve_reply_write(results, &reply->body, reply->tail));
    return exchange_charge(inference->exchange, reply->body.length + reply_tail_bytes(reply));
}

static void encode(struct chore *chore)
{
    struct inference *inference = CONTAINER_OF(chore, struct inference, chore);

    inference->failure = encode_reply(inference);
}

static void encoded(struct chore *chore)
{
    struct inference *inference = CONTAINER_OF(chore, struct inference, chore);

    finish_take(inference, status_context(inference->failure, "model \"%s\"", inference->exchange->model));
}

static void ran(struct request *request)
{
    struct inference *inference = CONTAINER_OF(request, struct inference, request);
    status *failure = TAKE(request->failure)
                          ?: status_context(binding_collect(&inference->binding, request->run),
                                            "model \"%s\"", inference->exchange->model);

    request_fini(request);
    if (failure)
        finish_take(inference, failure);
    else
        run_chore(inference, (size_t)kserve_reply_elements(&inference->binding.reply) * WORK_PER_ELEMENT,
                  encode, encoded);
}

static bool is_raw(const struct http_head *head)
{
    return head->has_json_bytes && head->json_bytes == 0;
}

static status *prepare_run(struct inference *inference)
{
    struct exchange *exchange = inference->exchange;

    if (is_raw(exchange->head))
        TRY(binding_read_raw(inference->served, &exchange->body, &inference->decoded));
    payload_fini(&exchange->body);
    return binding_init(&inference->binding, inference->served, &inference->decoded);
}

static status *submit(struct inference *inference)
{
    status *failure = prepare_run(inference);

    if (failure)
        return request_refuse(inference->served, failure);
    inference->request.priority = inference->decoded.priority;
    inference->request.done = ran;
    return request_submit(
        &inference->request, inference->exchange->peer, inference->served,
        &(struct run_options){ .inputs = inference->binding.inputs, .wanted = inference->binding.wanted });
}

static void found(struct lookup *lookup, struct served_model *served, status *failure)
{
    struct inference *inference = CONTAINER_OF(lookup, struct inference, lookup);

    inference->served = served;
    if (failure || (failure = submit(inference)))
        finish_take(inference, failure);
}

static status *decode_body(struct inference *inference)
{
    const struct http_head *head = inference->exchange->head;
    struct payload *body = &inference->exchange->body;

    TRY(check_wanted(inference));
    if (head->is_compressed) {
        SCOPED_FINI(payload_fini) struct payload compressed = *body;

        *body = payload_aligned_at(head->json_bytes);
        TRY(inflate_payload(&compressed, inference->max_body_bytes, body));
        TRY(exchange_charge(inference->exchange, body->length));
    }
    return is_raw(head) ? NULL
                        : kserve_request_parse(body, head->has_json_bytes ? head->json_bytes : body->length,
                                               &inference->decoded);
}

static void decode(struct chore *chore)
{
    struct inference *inference = CONTAINER_OF(chore, struct inference, chore);

    inference->failure = decode_body(inference);
}

/* Counts a bad body against its model, if that is being served. */
static status *refuse_body(const struct exchange *exchange, status *failure)
{
    struct model_entry *entry;

    return status_consume(lookup_entry(exchange, &entry)) && entry->served
               ? request_refuse(entry->served, failure)
               : failure;
}

static void decoded(struct chore *chore)
{
    struct inference *inference = CONTAINER_OF(chore, struct inference, chore);
    struct request *request = &inference->request;
    status *failure = TAKE(inference->failure) ?: check_wanted(inference);

    if (failure) {
        finish_take(inference, refuse_body(inference->exchange, failure));
        return;
    }
    if (inference->decoded.timeout_ns)
        request->deadline_ns = request->arrived_ns + inference->decoded.timeout_ns;
    inference->lookup =
        (struct lookup){ inference->exchange, found, .wait.deadline_ns = request->deadline_ns };
    lookup_start(&inference->lookup);
}

static void cancel(struct exchange *exchange)
{
    struct inference *inference = exchange->context;

    inference->is_cancelled = true;
    request_cancel(&inference->request);
    lookup_cancel(&inference->lookup);
}

static size_t decoding_work(const struct exchange *exchange)
{
    const struct http_head *head = exchange->head;
    size_t body_bytes = exchange->body.length;

    if (head->is_compressed)
        return body_bytes * MOST_INFLATION;
    return head->has_json_bytes ? MIN(head->json_bytes, body_bytes) + body_bytes / COPIED_BYTES_PER_WORK
                                : body_bytes;
}

static status *start(struct exchange *exchange)
{
    struct inference *inference;
    struct model_entry *entry;

    TRY(lookup_entry(exchange, &entry));
    TRY_ALLOC(inference = calloc(1, sizeof *inference));
    inference->exchange = exchange;
    inference->max_body_bytes = exchange_max_body_bytes(exchange);
    inference->request.arrived_ns = clock_now_ns();
    exchange->context = inference;
    exchange->cancel = cancel;
    run_chore(inference, decoding_work(exchange), decode, decoded);
    return NULL;
}

void serve_infer(struct exchange *exchange)
{
    status *failure = in_tritons_words(start(exchange));

    if (failure)
        exchange_finish_take(exchange, failure);
}
