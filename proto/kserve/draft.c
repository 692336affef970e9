#include "proto/kserve/draft.h"

#include "base/array.h"
#include "base/clock.h"
#include "proto/kserve/strings.h"

#include <string.h>

#define MAX_TIMEOUT_US (INT64_MAX / 4 / NS_PER_US)

enum {
    LOWEST_PRIORITY = 9
};

status *kserve_refuse_strings(void)
{
    return TOO_LARGE("the request's keys and names are over the limit of %s",
                     bytes_text(KSERVE_MAX_STRINGS_BYTES).text);
}

status *kserve_name_tensor(status *failure, const char *role, const char *name, size_t index)
{
    return name ? status_context(failure, "%s \"%.255s\"", role, name)
                : status_context(failure, "%ss[%zu]", role, index);
}

status *kserve_request_add_input(struct kserve_request *request, struct kserve_input **out_input)
{
    if (request->input_count == KSERVE_MAX_TENSORS)
        return TOO_LARGE("a request may have at most %d inputs", KSERVE_MAX_TENSORS);
    TRY(ARRAY_RESERVE(request->inputs, request->input_capacity, request->input_count + 1));
    *out_input = &request->inputs[request->input_count++];
    **out_input = (struct kserve_input){ 0 };
    return NULL;
}

status *kserve_request_add_output_take(struct kserve_request *request, const struct kserve_output *output,
                                       status *outcome)
{
    if (outcome || !output->name)
        return kserve_name_tensor(outcome ?: INVALID("it has no \"name\""), "output", output->name,
                                  request->output_count);
    if (request->output_count == KSERVE_MAX_TENSORS)
        return TOO_LARGE("a request may have at most %d outputs", KSERVE_MAX_TENSORS);
    TRY(ARRAY_RESERVE(request->outputs, request->output_capacity, request->output_count + 1));
    request->outputs[request->output_count++] = *output;
    return NULL;
}

status *kserve_view_binary(const struct payload *body, size_t position, size_t bytes, enum dtype dtype,
                           const struct shape *shape, struct view *out_view)
{
    if (dtype == DTYPE_STRING)
        return strings_from_binary(payload_data(body) + position, bytes, shape, out_view);
    if ((body->offset_bytes + position) % dtype_size(dtype) == 0)
        return view_init(out_view, body->buffer, body->offset_bytes + position, dtype, shape);
    TRY(view_init_pooled(out_view, dtype, shape));
    memcpy(view_data(out_view), payload_data(body) + position, bytes);
    buffer_count_copy(bytes);
    return NULL;
}

bool kserve_is_schedule_parameter(const char *key)
{
    return strcmp(key, "priority") == 0 || strcmp(key, "timeout") == 0;
}

void kserve_request_schedule(struct kserve_request *request, const char *key, uint64_t value)
{
    if (strcmp(key, "priority") == 0)
        request->priority = (int)MIN(value, (uint64_t)LOWEST_PRIORITY);
    else
        request->timeout_ns = (int64_t)MIN(value, (uint64_t)MAX_TIMEOUT_US) * NS_PER_US;
}

bool kserve_is_sequence_parameter(const char *key)
{
    return strcmp(key, "sequence_id") == 0 || strcmp(key, "sequence_start") == 0 ||
           strcmp(key, "sequence_end") == 0;
}

status *kserve_refuse_sequence(const char *key)
{
    return UNSUPPORTED(
        "%s: the sequence extension is not supported; pass a model's state as inputs and outputs", key);
}

status *kserve_check_tensor_parameter(const char *key)
{
    if (strcmp(key, "shared_memory_region") == 0)
        return UNSUPPORTED(
            "the shared-memory extensions are not supported; send the tensor in the request, or use the "
            "native client, which shares memory by itself");
    return NULL;
}
