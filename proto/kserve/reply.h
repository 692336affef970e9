/* The body of an inference reply in the Open Inference Protocol: JSON, then the binary outputs. */
#pragma once

#include "proto/kserve/classify.h"

struct kserve_result {
    const char *name;
    struct view view;
    bool is_strings; /* The view is then the elements that strings_open() gave, of this shape. */
    struct shape strings_shape;
    bool is_binary;
    struct classification classification; /* With a count of 0 for the tensor itself. */
};

struct kserve_reply {
    const char *model_name;
    int64_t model_version;
    const char *id; /* NULL for none. */
    struct kserve_result *results;
    size_t result_count;
};

/* What a result is sent as, and its bytes in binary form. */
const char *kserve_result_type_name(const struct kserve_result *result);
struct shape kserve_result_shape(const struct kserve_result *result);
status *kserve_result_binary(const struct kserve_result *result, struct view *out_view);

/* About the most that writing it allocates. */
size_t kserve_reply_bytes(const struct kserve_reply *reply);

/* How many elements writing it has to look at. */
int64_t kserve_reply_elements(const struct kserve_reply *reply);

/* Appends the JSON, and stores in `out_tail` a view of the bytes of each binary result, or none for the
 * others. */
status *kserve_reply_write(const struct kserve_reply *reply, struct text *out_json, struct view *out_tail);

/* "[1,3,224,224]". */
void kserve_append_shape(struct text *json, const struct shape *shape);

/* An object's opening brace, then its "name", "datatype" and "shape". */
void kserve_open_tensor(struct text *json, const char *name, const char *type_name,
                        const struct shape *shape);
