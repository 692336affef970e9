/* Reads an inference body, whose JSON ends at the first zero byte. What is accepted is written back as a
 * reply in each form, which must be JSON, and its tensors must survive printing and reading. */
#include "proto/kserve/json_tensor.h"
#include "proto/kserve/reply.h"
#include "proto/kserve/request.h"
#include "proto/kserve/strings.h"

#include <math.h>
#include <string.h>

static void check_round_trip(const struct view *view)
{
    SCOPED_FINI(text_fini) struct text json = { 0 };
    SCOPED_FINI(view_fini) struct view again = { 0 };

    json_append_tensor(&json, view);

    struct json_reader reader = json_reader_over(json.data, json.length, NULL);

    if (json.length > json_tensor_bound_bytes(view) ||
        json_read_tensor(&reader, view->dtype, &view->shape, &again))
        abort();
    for (int64_t i = 0; i < shape_count(&view->shape); i++) {
        bool is_nan = dtype_is_float(view->dtype) && isnan(tensor_float_at(view_data(view), view->dtype, i));

        if (!is_nan && tensor_integer_at(view_data(view), view->dtype, i) !=
                           tensor_integer_at(view_data(&again), view->dtype, i))
            abort();
    }
}

static void check_strings(const struct view *packed)
{
    SCOPED_FINI(text_fini) struct text json = { 0 };
    SCOPED_FINI(view_fini) struct view again = { 0 };
    struct view elements;
    struct shape shape;

    if (strings_open(packed, &shape, &elements))
        abort();
    if (!status_consume(strings_append_json(&json, &elements)))
        return;

    struct json_reader reader = json_reader_over(json.data, json.length, NULL);

    if (json.length > json_tensor_bound_bytes(&elements) ||
        json_read_tensor(&reader, DTYPE_STRING, &shape, &again) || view_bytes(&again) != view_bytes(packed) ||
        memcmp(view_data(&again), view_data(packed), view_bytes(packed)) != 0)
        abort();
}

static void check_reply(const struct kserve_request *request, const struct kserve_input *input,
                        const struct kserve_output *output)
{
    const struct labels labels = { (const char *[]){ "a\"", "\xff" }, 2 };
    struct kserve_result result = { input->name,
                                    input->view,
                                    .is_binary = output->is_binary,
                                    { output->class_count, request->binary_outputs, &labels } };
    SCOPED_FINI(text_fini) struct text json = { 0 };
    SCOPED_FINI(view_fini) struct view tail = { 0 };

    if (kserve_reply_write(&(struct kserve_reply){ output->name, 1, request->id, &result, 1 }, &json, &tail))
        abort();

    struct json_reader reader = json_reader_over(json.data, json.length, NULL);

    if (json_skip_value(&reader) || json_expect_end(&reader))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    const uint8_t *zero = memchr(data, 0, bytes);
    size_t json_bytes = zero ? (size_t)(zero - data) : bytes;
    size_t body_bytes = bytes - (zero != NULL);
    /* Not from the pool, whose slack would hide a read past the end. */
    SCOPED(free) char *storage = malloc(body_bytes);
    struct buffer buffer;
    struct kserve_request request = { 0 };

    memcpy(mempcpy(storage, data, json_bytes), data + bytes - (body_bytes - json_bytes),
           body_bytes - json_bytes);
    buffer_init(&buffer, MEMORY_MESSAGES, storage, body_bytes, NULL);
    if (status_consume(
            kserve_request_parse(&(struct payload){ &buffer, 0, body_bytes }, json_bytes, &request))) {
        for (const struct kserve_input *input = request.inputs;
             input && input < request.inputs + request.input_count; input++) {
            if (input->view.dtype == DTYPE_PACKED) {
                check_strings(&input->view);
                continue;
            }
            check_round_trip(&input->view);
            for (size_t i = 0; i < MIN(request.output_count, 4); i++)
                check_reply(&request, input, &request.outputs[i]);
        }
    }
    kserve_request_fini(&request);
    return 0;
}
