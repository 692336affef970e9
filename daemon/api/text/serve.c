/* A route that takes text: decode the body, find the model, run, encode. */
#include "daemon/api/http/work.h"
#include "daemon/api/text/routes.h"
#include "daemon/call/text_call.h"
#include "daemon/call/text_lookup.h"
#include "proto/text/reply.h"

#define TOKENIZE_WORK_PER_BYTE 32

struct text_exchange {
    struct exchange *exchange;
    size_t max_body_bytes; /* The config is the loop's. */
    size_t body_bytes;
    int64_t arrived_ns;
    atomic_bool is_cancelled;
    bool is_wrong_model;
    struct work_item work;
    status *failure; /* Of the work item. */

    struct text_request request;
    struct text_lookup lookup;
    struct served_model *served;
    struct text_call text_call;
};

static void finish_take(struct text_exchange *self, status *failure)
{
    struct exchange *exchange = self->exchange;
    bool is_wrong_model = self->is_wrong_model;

    text_call_fini(&self->text_call);
    served_model_unref(self->served);
    text_request_fini(&self->request);
    free(self);
    text_finish_take(exchange, failure, is_wrong_model);
}

static struct text_exchange *owner_of(struct work_item *work)
{
    return CONTAINER_OF(work, struct text_exchange, work);
}

static status *check_wanted(const struct text_exchange *self)
{
    return self->is_cancelled ? status_new(STATUS_CANCELLED, "the client is gone") : NULL;
}

/* ---- The reply ---- */

static status *encode_reply(struct text_exchange *self)
{
    struct exchange *exchange = self->exchange;

    TRY(check_wanted(self));
    if (self->request.route == TEXT_ROUTE_TOKENIZE)
        return write_tokens(exchange, self->served->text, &self->request);

    struct text_results results = {
        .model = self->served->entry->name,
        .values = view_data(&self->text_call.results),
        .width = (size_t)self->text_call.results.shape.dims[1],
        .token_count = self->text_call.token_count,
        .labels = self->served->text->description->labels,
    };

    TRY_CONTEXT(exchange_reserve(exchange, text_reply_bytes(&self->request, &results)), "the reply as JSON");
    TRY(text_reply_write(&self->request, &results, &exchange->reply.body));
    return exchange_charge_reply(exchange, exchange->reply.body.length);
}

static void encode(struct work_item *work)
{
    owner_of(work)->failure = encode_reply(owner_of(work));
}

static void encoded(struct work_item *work)
{
    struct text_exchange *self = owner_of(work);

    finish_take(self, status_context(self->failure, "model \"%s\"", self->served->entry->name));
}

static void start_encoding(struct text_exchange *self, size_t amount)
{
    self->work = (struct work_item){ .run = encode, .done = encoded };
    exchange_run_work(self->exchange, &self->work, amount);
}

static void ran_take(struct text_call *text_call, status *failure)
{
    struct text_exchange *self = CONTAINER_OF(text_call, struct text_exchange, text_call);
    size_t work_per_element = self->request.wants_base64 ? 2 : REQUEST_WORK_PER_ELEMENT;

    if (failure)
        finish_take(self, failure);
    else
        start_encoding(self, (size_t)shape_count(&text_call->results.shape) * work_per_element +
                                 (self->request.returns_documents ? self->body_bytes : 0));
}

/* ---- The model ---- */

static unsigned wanted_kinds(const struct text_request *request)
{
    bool takes_any = request->route == TEXT_ROUTE_TOKENIZE || request->route == TEXT_ROUTE_BY_MODEL;

    return takes_any ? TEXT_KINDS_ANY : text_task_kinds(request->job.task);
}

static void start_call(struct text_exchange *self)
{
    const struct api *api = self->exchange->api;

    if (self->request.route == TEXT_ROUTE_BY_MODEL && self->served->text->description->kind != TEXT_EMBEDDER)
        self->request.job.task = TEXT_TASK_CLASSIFY;
    text_call_init(&self->text_call, api->calls, api->offload, self->exchange->peer);
    self->text_call.call.arrived_ns = self->arrived_ns;
    self->text_call.call.record = &self->exchange->record;
    self->text_call.job = &self->request.job;
    self->text_call.done = ran_take;
    call_start_on(&self->text_call.call, self->served);
}

static void found_take(struct text_lookup *lookup, struct served_model *served, status *failure)
{
    struct text_exchange *self = CONTAINER_OF(lookup, struct text_exchange, lookup);

    if (!failure && (failure = text_model_check(served->text, lookup->kinds))) {
        self->is_wrong_model = true;
        failure = calls_refuse(lookup->calls, served->entry, failure);
    }
    if (failure) {
        finish_take(self, failure);
        return;
    }
    self->served = served_model_ref(served);
    /* Tokenising never stays on the loop: a regular expression can take long over a short text. */
    if (self->request.route == TEXT_ROUTE_TOKENIZE)
        start_encoding(self, REQUEST_LOOP_WORK + self->body_bytes * TOKENIZE_WORK_PER_BYTE);
    else
        start_call(self);
}

/* ---- The request ---- */

static status *decode_body(struct text_exchange *self)
{
    struct exchange *exchange = self->exchange;

    TRY(check_wanted(self));
    TRY(exchange_inflate(exchange, self->max_body_bytes));
    self->body_bytes = exchange->body.length;
    TRY(exchange_reserve(exchange, self->body_bytes));
    return text_request_parse(self->request.route, payload_data(&exchange->body), self->body_bytes,
                              &self->request);
}

static void decode(struct work_item *work)
{
    owner_of(work)->failure = decode_body(owner_of(work));
}

static void decoded(struct work_item *work)
{
    struct text_exchange *self = owner_of(work);
    struct exchange *exchange = self->exchange;
    status *failure = TAKE(self->failure) ?: check_wanted(self);
    const char *name = *exchange->model ? exchange->model : self->request.model;

    payload_fini(&exchange->body);
    record_set_model(&exchange->record, name);
    if (failure) {
        finish_take(self, exchange_refuse_body(exchange, name, failure));
        return;
    }
    self->lookup = (struct text_lookup){
        .calls = exchange->api->calls,
        .registry = exchange->api->registry,
        .peer = exchange->peer,
        .name = name && *name ? name : NULL,
        .version = exchange->version,
        .kinds = wanted_kinds(&self->request),
        .arrived_ns = self->arrived_ns,
        .record = &exchange->record,
        .done = found_take,
    };
    text_lookup_start(&self->lookup);
}

static void cancel(struct exchange *exchange)
{
    struct text_exchange *self = exchange->context;

    self->is_cancelled = true;
    call_cancel(&self->lookup.call);
    call_cancel(&self->text_call.call);
}

void serve_text(struct exchange *exchange, enum text_route route)
{
    struct text_exchange *self = calloc(1, sizeof *self);

    if (!self) {
        text_finish_take(exchange, status_no_memory(), false);
        return;
    }
    self->exchange = exchange;
    self->arrived_ns = clock_now_ns();
    self->max_body_bytes = exchange_max_body_bytes(exchange);
    self->request.route = route;
    self->work = (struct work_item){ .run = decode, .done = decoded };
    exchange->context = self;
    exchange->cancel = cancel;
    exchange_run_work(exchange, &self->work, exchange_decoding_work(exchange));
}
