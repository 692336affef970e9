#include "base/arithmetic.h"
#include "client/inferctl/bench/transport.h"
#include "client/inferctl/output.h"

struct native_transport {
    struct transport base;
    const char *socket;
};

struct native_link {
    struct link base;
    inferd_client *client;
    int priority;
};

static status *connect_to(struct transport *transport, inferd_client **out_client)
{
    return as_status(
        inferd_connect(CONTAINER_OF(transport, struct native_transport, base)->socket, out_client));
}

static status *describe(struct transport *transport, const char *model, cJSON **out_info)
{
    SCOPED(inferd_close) inferd_client *client = NULL;

    TRY(connect_to(transport, &client));
    return json_fetch_info(client, model, 0, out_info);
}

static status *open_link(struct transport *transport, struct link **out_link)
{
    SCOPED(inferd_close) inferd_client *client = NULL;
    struct native_link *link;
    int fd;

    TRY(connect_to(transport, &client));
    TRY_CLIENT(inferd_poll_fd(client, &fd));
    TRY_ALLOC(link = malloc(sizeof *link));
    *link = (struct native_link){ { fd }, TAKE(client), transport->priority };
    *out_link = &link->base;
    return NULL;
}

static void close_link(struct link *base)
{
    struct native_link *link = CONTAINER_OF(base, struct native_link, base);

    inferd_close(link->client);
    free(link);
}

static status *send_request(struct link *base, const struct sample *sample, int64_t timeout_ns)
{
    struct native_link *link = CONTAINER_OF(base, struct native_link, base);
    struct inferd_request request = {
        .size = sizeof request,
        .model = sample->model,
        .inputs = sample->inputs.values,
        .input_count = sample->inputs.count,
        .priority = (uint32_t)link->priority,
        .timeout_ns = (uint64_t)timeout_ns,
    };

    if (sample->text.count) {
        struct inferd_text_request text = sample->text;

        text.priority = request.priority;
        text.timeout_ns = request.timeout_ns;
        return as_status(inferd_submit_text(link->client, &text, NULL));
    }
    return as_status(inferd_submit(link->client, &request, NULL));
}

static status *receive(struct link *base, bool *out_is_answered)
{
    SCOPED(inferd_result_free) inferd_result *result = NULL;
    status *failure =
        as_status(inferd_collect(CONTAINER_OF(base, struct native_link, base)->client, 0, &result));

    base->is_spent = failure != NULL;
    *out_is_answered = result != NULL;
    if (result && inferd_result_error(result))
        return status_clone((const status *)inferd_result_error(result));
    return failure;
}

static void free_transport(struct transport *transport)
{
    free(CONTAINER_OF(transport, struct native_transport, base));
}

status *native_transport_new(const struct arguments *arguments, struct transport **out_transport)
{
    struct native_transport *transport;

    TRY_ALLOC(transport = malloc(sizeof *transport));
    *transport = (struct native_transport){
        { .describe = describe,
          .open = open_link,
          .close = close_link,
          .send = send_request,
          .receive = receive,
          .free = free_transport },
        arguments->socket,
    };
    *out_transport = &transport->base;
    return NULL;
}
