/* The protocol's own health methods, and gRPC's standard ones, which Kubernetes and balancers call. */
#include "daemon/api/grpc/methods.h"
#include "daemon/api/triton/control.h"

/* Readiness has many causes and no one event, so a watch looks again this often. */
#define WATCH_INTERVAL_NS (100 * NS_PER_MS)

enum serving {
    SERVING = 1,
    NOT_SERVING = 2,
    SERVICE_UNKNOWN = 3,
};

struct watch {
    struct rpc *rpc;
    enum serving told;
    struct timer timer;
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
    timer_stop(&((struct watch *)rpc->context)->timer);
    rpc_finish_take(rpc, status_new(STATUS_UNAVAILABLE, "the daemon is draining"));
}

static void look_later(struct rpc *rpc)
{
    rpc->cancel = end_watch;
    timer_start(rpc->api->loop, &((struct watch *)rpc->context)->timer, clock_now_ns() + WATCH_INTERVAL_NS);
}

static void look(struct timer *timer)
{
    struct watch *watch = CONTAINER_OF(timer, struct watch, timer);
    enum serving serving = serving_of(watch->rpc);

    if (serving != watch->told) {
        watch->told = serving;
        tell(watch->rpc, serving);
    } else if (rpc_should_leave(watch->rpc)) {
        end_watch(watch->rpc);
    } else {
        look_later(watch->rpc);
    }
}

void answer_health_watch(struct rpc *rpc)
{
    struct watch *watch = ARENA_NEW(&rpc->arena, struct watch, 1);

    if (!watch) {
        rpc_finish_take(rpc, status_no_memory());
        return;
    }
    *watch = (struct watch){ rpc, .timer.fire = look };
    rpc->context = watch;
    rpc->repeat = look_later;
    look(&watch->timer);
}
