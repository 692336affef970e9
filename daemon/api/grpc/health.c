/* The protocol's own health methods, and gRPC's standard ones, which Kubernetes and balancers call. */
#include "daemon/api/grpc/channel.h"
#include "daemon/api/grpc/methods.h"
#include "daemon/api/triton/control.h"

/* Readiness has many causes and no one event, so the watches take turns to look again. */
#define WATCH_INTERVAL_NS (100 * NS_PER_MS)
#define WATCHES_PER_INTERVAL 256

enum serving {
    SERVING = 1,
    NOT_SERVING = 2,
    SERVICE_UNKNOWN = 3,
};

struct watch {
    struct rpc *rpc;
    enum serving told;
    struct list link;
};

/* Each of these replies has one field. */
static void tell(struct rpc *rpc, unsigned value)
{
    message_add_integer(&rpc->reply, 1, value);
    rpc_finish_take(rpc, NULL);
}

static status *check_model(const struct rpc *rpc)
{
    return triton_check_model_ready(rpc->api, rpc->peer, rpc->is_trusted, rpc->query.name,
                                    rpc->query.version);
}

void answer_live(struct rpc *rpc)
{
    tell(rpc, true);
}

void answer_ready(struct rpc *rpc)
{
    tell(rpc, status_consume(triton_check_ready(rpc->api)));
}

void answer_model_ready(struct rpc *rpc)
{
    tell(rpc, status_consume(check_model(rpc)));
}

/* The service is the whole daemon, or else a model. */
static enum serving serving_of(const struct rpc *rpc)
{
    const char *name = rpc->query.name;
    const char *rest = schema_skip_service(schema_methods[METHOD_MODEL_INFER].service, name) ?: name;
    SCOPED(status_free) status *failure = *rest ? check_model(rpc) : triton_check_ready(rpc->api);

    if (!failure)
        return SERVING;
    return status_code(failure) == STATUS_NOT_FOUND ? SERVICE_UNKNOWN : NOT_SERVING;
}

void answer_health_check(struct rpc *rpc)
{
    enum serving serving = serving_of(rpc);

    if (serving == SERVICE_UNKNOWN)
        rpc_finish_take(rpc, check_model(rpc));
    else
        tell(rpc, serving);
}

static void end_watch(struct rpc *rpc)
{
    struct grpc_service *service = rpc->channel->service;

    list_remove(&((struct watch *)rpc->context)->link);
    if (list_is_empty(&service->watches))
        timer_stop(&service->watch_timer);
    rpc_finish_take(rpc, status_new(STATUS_UNAVAILABLE, "the daemon is draining"));
}

static void look(struct watch *watch)
{
    enum serving serving = serving_of(watch->rpc);

    if (serving != watch->told) {
        watch->told = serving;
        list_remove(&watch->link);
        tell(watch->rpc, serving);
    } else if (watch->rpc->channel->is_leaving) {
        end_watch(watch->rpc);
    }
}

static void take_turns(struct timer *timer)
{
    struct grpc_service *service = CONTAINER_OF(timer, struct grpc_service, watch_timer);
    const struct watch *last = LIST_LAST(&service->watches, struct watch, link);
    bool is_round_over = !last;

    for (int turn = 0; turn < WATCHES_PER_INTERVAL && !is_round_over; turn++) {
        struct watch *watch = LIST_FIRST(&service->watches, struct watch, link);

        is_round_over = watch == last;
        list_remove(&watch->link);
        list_append(&service->watches, &watch->link);
        look(watch);
    }
    if (!list_is_empty(&service->watches))
        timer_start(service->api->loop, timer, clock_now_ns() + WATCH_INTERVAL_NS);
}

static void await_turn(struct rpc *rpc)
{
    struct grpc_service *service = rpc->channel->service;

    rpc->cancel = end_watch;
    list_append(&service->watches, &((struct watch *)rpc->context)->link);
    service->watch_timer.fire = take_turns;
    if (!timer_is_active(&service->watch_timer))
        timer_start(rpc->api->loop, &service->watch_timer, clock_now_ns() + WATCH_INTERVAL_NS);
}

void answer_health_watch(struct rpc *rpc)
{
    struct watch *watch = ARENA_NEW(&rpc->arena, struct watch, 1);

    if (!watch) {
        rpc_finish_take(rpc, status_no_memory());
        return;
    }
    watch->rpc = rpc;
    list_init(&watch->link);
    rpc->context = watch;
    rpc->repeat = await_turn;
    look(watch);
}
