/* Reads a request to the method that the first byte picks. An inference that is accepted is written back as a
 * reply, whose fields have other numbers but must hold the same tensors. The same bytes are also read as the
 * values of gRPC's headers. */
#include "proto/grpc/query.h"
#include "proto/grpc/reader.h"
#include "proto/grpc/reflection.h"
#include "proto/grpc/reply.h"
#include "proto/grpc/request.h"
#include "proto/grpc/transport.h"
#include "proto/kserve/strings.h"

#include <string.h>

/* Not from the pool, whose slack would hide a read past the end. The caller frees the buffer's data. */
static struct payload payload_in(struct buffer *buffer, size_t bytes)
{
    buffer_init(buffer, MEMORY_MESSAGES, malloc(bytes), bytes, NULL);
    return (struct payload){ buffer, 0, bytes };
}

static status *check_raw_output(struct reader *reader, const struct wire_field *field, void *target)
{
    const struct kserve_result **next = target;

    if (field->number != 6)
        return NULL;

    const struct view *view = &(*next)++->view;

    if (field->value != view_bytes(view) ||
        memcmp(payload_data(reader->payload) + reader->wire.position, view_data(view), field->value) != 0)
        abort();
    return NULL;
}

/* Reads the message in pieces, as frames would. */
static void check_message(struct message *message, const struct kserve_reply *reply, size_t piece_bytes)
{
    uint8_t head[GRPC_PREFIX_BYTES];
    struct grpc_prefix prefix;
    struct buffer buffer;
    const struct kserve_result *next = reply->results;

    if (message_seal(message) || message_read(message, head, sizeof head) != sizeof head ||
        grpc_read_prefix(head, &prefix) || prefix.bytes + sizeof head != message_bytes(message))
        abort();

    struct payload content = payload_in(&buffer, prefix.bytes);

    for (size_t done = 0; done < prefix.bytes;)
        done += message_read(message, (uint8_t *)buffer.data + done, piece_bytes);
    if (reader_run(&content, "reply", NULL, check_raw_output, &next) ||
        next != reply->results + reply->result_count)
        abort();
    free(buffer.data);
}

static void echo(const struct kserve_request *request, const char *model, size_t piece_bytes)
{
    SCOPED(free) struct kserve_result *results = calloc(request->input_count + 1, sizeof *results);
    SCOPED_FINI(message_fini) struct message message = { 0 };
    struct kserve_reply reply = { model, 1, request->id, results, request->input_count };

    for (size_t i = 0; i < request->input_count; i++) {
        const struct kserve_input *input = &request->inputs[i];

        results[i] = (struct kserve_result){ input->name, input->view, input->view.dtype == DTYPE_PACKED };
        if (results[i].is_strings && strings_open(&input->view, &results[i].strings_shape, &results[i].view))
            abort();
    }
    if (grpc_reply_write(&reply, (struct grpc_timing){ 1, 2 }, false, &message))
        abort();
    check_message(&message, &reply, piece_bytes);
}

static void read_inference(const struct payload *payload)
{
    SCOPED_FINI(kserve_request_fini) struct kserve_request request = { 0 };
    struct grpc_target target;

    if (grpc_request_raw_bytes(payload) > payload->length)
        abort();
    if (status_consume(grpc_request_parse(payload, &request, &target)))
        echo(&request, target.model, 1 + payload->length % 23);
}

static void read_as_header(const char *value)
{
    struct grpc_error_text error;
    int64_t timeout_ns;

    if (status_consume(grpc_parse_timeout(value, &timeout_ns)) &&
        (timeout_ns < 0 || timeout_ns > INT64_MAX / 2))
        abort();
    if (schema_find_method(value) != METHOD_COUNT && grpc_is_content_type(value))
        abort();
    grpc_escape_error(value, &error);
    for (const char *cursor = error.text; *cursor; cursor++)
        if (*cursor < ' ' || *cursor > '~')
            abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    if (bytes-- == 0)
        return 0;

    enum method method = *data++ % METHOD_COUNT;
    SCOPED(free) char *text = strndup((const char *)data, bytes);
    SCOPED_FINI(message_fini) struct message reply = { 0 };
    struct buffer buffer;
    struct payload payload = payload_in(&buffer, bytes);
    struct grpc_query query;

    memcpy(buffer.data, data, bytes);
    read_as_header(text);
    if (method <= METHOD_MODEL_STREAM_INFER)
        read_inference(&payload);
    else if (method < METHOD_REFLECTION)
        status_free(grpc_query_parse(&payload, schema_methods[method].request, &query));
    else if (status_consume(grpc_reflect(&payload, &reply)) && message_seal(&reply))
        abort();
    free(buffer.data);
    return 0;
}
