/* Reads a file as config.pbtxt and as labels, and completes the config from a few models. A reshape that is
 * accepted must keep the count of elements, or the engine would read past a tensor. */
#include "base/text_file.h"
#include "daemon/models/signature.h"

static void check_reshapes(const struct signature *signature)
{
    for (size_t i = 0; i < signature->inputs.count; i++) {
        struct shape given = signature->inputs.ports[i].shape;

        for (int axis = 0; axis < given.rank; axis++)
            given.dims[axis] = given.dims[axis] < 0 ? 2 + axis : given.dims[axis];

        struct shape reshaped = given;

        if (status_consume(shape_check(&given)) && (signature_reshape_input(signature, i, &reshaped) ||
                                                    shape_count(&reshaped) != shape_count(&given)))
            abort();
    }
}

static void complete_from(const char *text, struct port port)
{
    SCOPED(signature_free) struct signature *signature = NULL;
    struct port input = port;
    struct port output = port;
    struct model_info info = { .inputs = &input, .input_count = 1, .outputs = &output, .output_count = 1 };

    input.name = "x";
    output.name = "y";
    if (status_consume(signature_new(&signature)) &&
        status_consume(label_file_parse(text, &signature->config.arena, &signature->labels)) &&
        status_consume(triton_config_parse(text, &signature->config)) &&
        status_consume(signature_complete(signature, &info)))
        check_reshapes(signature);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    const struct shape shapes[] = { { 0 }, SHAPE(-1), SHAPE(-1, 4), SHAPE(1, -1, 4) };
    SCOPED_FINI(text_fini) struct text text = { 0 };

    if (!status_consume(text_file_decode(data, bytes, &text)))
        return 0;
    complete_from(text_string(&text), (struct port){ .dtype = DTYPE_F32 });
    for (size_t i = 0; i < ARRAY_COUNT(shapes); i++)
        complete_from(text_string(&text),
                      (struct port){ .dtype = DTYPE_F32, .has_shape = true, .shape = shapes[i] });
    return 0;
}
