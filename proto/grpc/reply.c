/* schema.c names the fields' numbers. */
#include "proto/grpc/reply.h"

#include "base/clock.h"

#include <inttypes.h>

enum parameter_field {
    BOOL_PARAM = 1,
    INT64_PARAM = 2,
};

static void add_parameter(struct message *message, const char *key, enum parameter_field field, int64_t value)
{
    struct message_mark entry = message_open(message, 4);

    message_add_string(message, 1, key);

    struct message_mark parameter = message_open(message, 2);

    message_add_integer(message, field, (uint64_t)value);
    message_close(message, parameter);
    message_close(message, entry);
}

/* Triton's models may answer a request several times, so its streaming clients look for this mark. */
static void mark_final(struct message *message)
{
    add_parameter(message, "triton_final_response", BOOL_PARAM, true);
}

static void add_output(struct message *message, const struct kserve_result *result)
{
    struct message_mark output = message_open(message, 5);
    struct shape shape = kserve_result_shape(result);

    message_add_string(message, 1, result->name);
    message_add_string(message, 2, kserve_result_type_name(result));
    for (int axis = 0; axis < shape.rank; axis++)
        message_add_integer(message, 3, (uint64_t)shape.dims[axis]);
    message_close(message, output);
}

static status *add_fields(const struct kserve_reply *reply, struct grpc_timing timing,
                          struct message *message)
{
    message_add_string(message, 1, reply->model_name);

    struct message_mark version = message_open(message, 2);

    text_printf(&message->text, "%" PRId64, reply->model_version);
    message_close(message, version);
    if (reply->id)
        message_add_string(message, 3, reply->id);
    add_parameter(message, "queue_us", INT64_PARAM, timing.queue_ns / NS_PER_US);
    add_parameter(message, "compute_us", INT64_PARAM, timing.compute_ns / NS_PER_US);
    for (size_t i = 0; i < reply->result_count; i++)
        add_output(message, &reply->results[i]);
    for (size_t i = 0; i < reply->result_count; i++) {
        struct view bytes;

        TRY(kserve_result_binary(&reply->results[i], &bytes));
        message_add_view_take(message, 6, bytes);
    }
    return NULL;
}

status *grpc_reply_write(const struct kserve_reply *reply, struct grpc_timing timing, bool is_streamed,
                         struct message *message)
{
    if (!is_streamed)
        return add_fields(reply, timing, message);

    struct message_mark inner = message_open(message, 2);

    mark_final(message);
    TRY(add_fields(reply, timing, message));
    message_close(message, inner);
    return NULL;
}

void grpc_reply_write_error(const status *failure, const char *id, struct message *message)
{
    message_add_string(message, 1, status_message(failure));

    struct message_mark inner = message_open(message, 2);

    if (id)
        message_add_string(message, 3, id);
    mark_final(message);
    message_close(message, inner);
}
