#include "proto/kserve/reply.h"

#include "proto/kserve/json_tensor.h"
#include "proto/kserve/strings.h"
#include "proto/triton/datatypes.h"

#include <inttypes.h>
#include <string.h>

size_t kserve_reply_bytes(const struct kserve_reply *reply)
{
    size_t bytes = 0;

    for (const struct kserve_result *result = reply->results; result < reply->results + reply->result_count;
         result++) {
        if (result->classification.count)
            bytes += classification_bytes(&result->classification, &result->view.shape);
        else if (!result->is_binary)
            bytes += json_tensor_bound_bytes(&result->view);
    }
    return bytes;
}

int64_t kserve_reply_elements(const struct kserve_reply *reply)
{
    int64_t elements = 0;

    for (const struct kserve_result *result = reply->results; result < reply->results + reply->result_count;
         result++)
        if (result->classification.count || !result->is_binary)
            elements += shape_count(&result->view.shape);
    return elements;
}

void kserve_append_shape(struct text *json, const struct shape *shape)
{
    text_append_string(json, "[");
    for (int axis = 0; axis < shape->rank; axis++)
        text_printf(json, "%s%" PRId64, axis ? "," : "", shape->dims[axis]);
    text_append_string(json, "]");
}

void kserve_open_tensor(struct text *json, const char *name, const char *type_name, const struct shape *shape)
{
    text_append_string(json, "{\"name\":");
    text_append_json(json, name);
    text_printf(json, ",\"datatype\":\"%s\",\"shape\":", type_name);
    kserve_append_shape(json, shape);
}

const char *kserve_result_type_name(const struct kserve_result *result)
{
    return kserve_type_name(result->is_strings || result->classification.count ? DTYPE_STRING
                                                                               : result->view.dtype);
}

struct shape kserve_result_shape(const struct kserve_result *result)
{
    if (result->classification.count)
        return classification_shape(&result->classification, &result->view.shape);
    return result->is_strings ? result->strings_shape : result->view.shape;
}

status *kserve_result_binary(const struct kserve_result *result, struct view *out_view)
{
    SCOPED_FINI(text_fini) struct text classes = { 0 };

    if (!result->classification.count) {
        *out_view = view_clone(&result->view);
        return NULL;
    }
    TRY(classify(&result->classification, &result->view, true, &classes));
    TRY(view_init_pooled(out_view, DTYPE_U8, &SHAPE((int64_t)classes.length)));
    memcpy(view_data(out_view), text_string(&classes), classes.length);
    return NULL;
}

static status *write_result(const struct kserve_result *result, struct text *json, struct view *out_tail)
{
    struct shape shape = kserve_result_shape(result);

    kserve_open_tensor(json, result->name, kserve_result_type_name(result), &shape);
    if (result->is_binary) {
        TRY(kserve_result_binary(result, out_tail));
        text_printf(json, ",\"parameters\":{\"binary_data_size\":%zu}}", view_bytes(out_tail));
        return NULL;
    }
    text_append_string(json, ",\"data\":");
    if (result->is_strings)
        TRY_CONTEXT(strings_append_json(json, &result->view), "output \"%s\"", result->name);
    else if (result->classification.count)
        TRY(classify(&result->classification, &result->view, false, json));
    else
        json_append_tensor(json, &result->view);
    text_append_string(json, "}");
    return NULL;
}

status *kserve_reply_write(const struct kserve_reply *reply, struct text *out_json, struct view *out_tail)
{
    text_append_string(out_json, "{\"model_name\":");
    text_append_json(out_json, reply->model_name);
    text_printf(out_json, ",\"model_version\":\"%" PRId64 "\"", reply->model_version);
    if (reply->id) {
        text_append_string(out_json, ",\"id\":");
        text_append_json(out_json, reply->id);
    }
    text_append_string(out_json, ",\"outputs\":[");
    for (size_t i = 0; i < reply->result_count; i++) {
        text_append_string(out_json, i ? "," : "");
        TRY(write_result(&reply->results[i], out_json, &out_tail[i]));
    }
    text_append_string(out_json, "]}");
    return text_status(out_json);
}
