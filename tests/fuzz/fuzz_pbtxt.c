/* Reads a file as config.pbtxt and as labels. A reshape that is accepted must keep the
 * count of elements, or the engine would read past a tensor. */
#include "base/text_file.h"
#include "proto/triton_config.h"

static void check_reshapes(const struct triton_tensors *tensors)
{
    for (size_t i = 0; i < tensors->count; i++) {
        const struct triton_tensor *tensor = &tensors->items[i];
        struct shape given = { 1 + tensor->dims.rank, { 2 } };

        for (int axis = 0; axis < tensor->dims.rank; axis++)
            given.dims[1 + axis] = tensor->dims.dims[axis] < 0 ? 3 + axis : tensor->dims.dims[axis];

        struct shape reshaped = given;

        if (tensor->has_reshape && status_consume(shape_check(&given)) &&
            (triton_reshape(&tensor->dims, &tensor->reshape, 1, &reshaped) ||
             shape_count(&reshaped) != shape_count(&given)))
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    SCOPED_FINI(triton_config_fini) struct triton_config config = { 0 };
    SCOPED_FINI(text_fini) struct text text = { 0 };

    if (!status_consume(text_file_decode(data, bytes, &text)))
        return 0;
    if (status_consume(triton_config_parse(text_string(&text), &config))) {
        check_reshapes(&config.inputs);
        check_reshapes(&config.outputs);
    }
    status_free(label_file_parse(text_string(&text), &config.arena, &(struct label_file){ 0 }));
    return 0;
}
