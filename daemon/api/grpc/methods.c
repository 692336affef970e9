/* The table of methods, and those that only hand a query to daemon/api/triton. */
#include "daemon/api/grpc/methods.h"

#include "daemon/api/triton/control.h"
#include "daemon/api/triton/describe.h"
#include "proto/grpc/reflection.h"

#include <string.h>

_Static_assert(MODEL_VERSION_LATEST == -1, "proto/grpc gives -1 where a request names no version");
_Static_assert((int)MODEL_NAME_MAX_BYTES < GRPC_QUERY_NAME_BYTES, "a name that was cut must match no model");

static void answer_server_metadata(struct rpc *rpc)
{
    rpc_finish_json_take(rpc, triton_server_metadata());
}

static cJSON *wrap_take(const char *key, cJSON *inner)
{
    cJSON *outer = cJSON_CreateObject();

    json_add_take(outer, key, inner);
    return outer;
}

struct lookup {
    struct call call;
    struct rpc *rpc;
};

static void describe(struct call *call, status *failure)
{
    SCOPED(free) struct lookup *lookup = CONTAINER_OF(call, struct lookup, call);
    struct rpc *rpc = lookup->rpc;

    if (failure)
        rpc_finish_take(rpc, failure);
    else if (rpc->method == METHOD_MODEL_CONFIG)
        rpc_finish_json_take(rpc, wrap_take("config", triton_model_config(call->served)));
    else
        rpc_finish_json_take(rpc, triton_model_metadata(call->served));
    call_fini(call);
}

static void cancel_lookup(struct rpc *rpc)
{
    call_cancel(rpc->context);
}

static void answer_description(struct rpc *rpc)
{
    static const struct call_ops ops = { .done = describe };
    struct lookup *lookup = malloc(sizeof *lookup);

    if (!lookup) {
        rpc_finish_take(rpc, status_no_memory());
        return;
    }
    lookup->rpc = rpc;
    rpc->context = &lookup->call;
    rpc->cancel = cancel_lookup;
    call_init(&lookup->call, rpc->api->calls, rpc->peer, &ops);
    call_start(&lookup->call, rpc->api->registry, rpc->query.name, rpc->query.version);
}

static void answer_statistics(struct rpc *rpc)
{
    cJSON *json;
    status *failure =
        triton_statistics(rpc->api->registry, rpc->peer, rpc->query.name, rpc->query.version, &json);

    if (failure)
        rpc_finish_take(rpc, failure);
    else
        rpc_finish_json_take(rpc, json);
}

static void answer_index(struct rpc *rpc)
{
    rpc_finish_json_take(rpc, wrap_take("models", triton_repository_index(rpc->api->registry, rpc->peer,
                                                                          rpc->query.only_ready)));
}

static void changed(void *rpc, status *failure)
{
    rpc_finish_take(rpc, failure);
}

static void abandon_change(struct rpc *rpc)
{
    triton_change_abandon(rpc->context);
}

static void answer_change(struct rpc *rpc)
{
    struct triton_change *change;
    const struct triton_control control = { .loads = rpc->method == METHOD_REPOSITORY_LOAD,
                                            .model = rpc->query.name,
                                            .version = rpc->query.version,
                                            .overrides_files = rpc->query.overrides_files,
                                            .done = changed,
                                            .context = rpc };
    status *failure = triton_change_start(rpc->api, rpc->peer, &control, &change);

    if (failure) {
        rpc_finish_take(rpc, failure);
        return;
    }
    rpc->context = change;
    rpc->cancel = abandon_change;
}

static void answer_nothing(struct rpc *rpc)
{
    rpc_finish_take(rpc, NULL);
}

static void answer_region_status(struct rpc *rpc)
{
    rpc_finish_take(rpc, *rpc->query.name ? triton_refuse_shared_memory() : NULL);
}

static void answer_reflection(struct rpc *rpc)
{
    rpc_finish_take(rpc, grpc_reflect(&rpc->request, &rpc->reply));
}

/* Stock tools clear shared-memory regions whether or not they use any. */
const struct method_handler methods[METHOD_COUNT] = {
    [METHOD_MODEL_INFER] = { answer_inference, .runs_model = true },
    [METHOD_MODEL_STREAM_INFER] = { answer_inference, .runs_model = true },
    [METHOD_SERVER_LIVE] = { answer_live, .is_health = true },
    [METHOD_SERVER_READY] = { answer_ready, .is_health = true },
    [METHOD_MODEL_READY] = { answer_model_ready, .takes_query = true, .is_health = true },
    [METHOD_SERVER_METADATA] = { answer_server_metadata },
    [METHOD_MODEL_METADATA] = { answer_description, .takes_query = true },
    [METHOD_MODEL_CONFIG] = { answer_description, .takes_query = true },
    [METHOD_MODEL_STATISTICS] = { answer_statistics, .takes_query = true },
    [METHOD_REPOSITORY_INDEX] = { answer_index, .takes_query = true },
    [METHOD_REPOSITORY_LOAD] = { answer_change, .takes_query = true },
    [METHOD_REPOSITORY_UNLOAD] = { answer_change, .takes_query = true },
    [METHOD_SYSTEM_MEMORY_STATUS] = { answer_region_status, .takes_query = true },
    [METHOD_SYSTEM_MEMORY_UNREGISTER] = { answer_nothing },
    [METHOD_CUDA_MEMORY_STATUS] = { answer_region_status, .takes_query = true },
    [METHOD_CUDA_MEMORY_UNREGISTER] = { answer_nothing },
    [METHOD_HEALTH_CHECK] = { answer_health_check, .takes_query = true, .is_health = true },
    [METHOD_HEALTH_WATCH] = { answer_health_watch, .takes_query = true, .is_health = true },
    [METHOD_REFLECTION] = { answer_reflection },
    [METHOD_REFLECTION_ALPHA] = { answer_reflection },
};

status *methods_refuse(const char *path)
{
    if (strstr(path, "SharedMemoryRegister"))
        return triton_refuse_shared_memory();
    if (strstr(path, "/TraceSetting"))
        return triton_refuse_trace();
    if (strstr(path, "/LogSettings"))
        return triton_refuse_logging();
    return UNSUPPORTED(
        "there is no method \"%.200s\"; inference is /inference.GRPCInferenceService/ModelInfer", path);
}
