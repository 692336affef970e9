/* The files that people mistake for ONNX models. */
#include "engine/onnx/file.h"

#include <string.h>

#define EXPORT_ADVICE ", not an ONNX model; export the model with "
#define PYTORCH_ADVICE EXPORT_ADVICE "torch.onnx.export() or `optimum-cli export onnx`"

struct signature {
    size_t offset;
    const char *magic;
    const char *message;
};

static const struct signature signatures[] = {
    { 8, "{\"", "it is a safetensors file, which holds only weights" PYTORCH_ADVICE },
    { 0, "PK\x03\x04", "it is a PyTorch checkpoint or another zip archive" PYTORCH_ADVICE },
    { 0, "\x80\x02", "it is a PyTorch checkpoint or another Python pickle" PYTORCH_ADVICE },
    { 0, "\x80\x03", "it is a PyTorch checkpoint or another Python pickle" PYTORCH_ADVICE },
    { 0, "\x80\x04", "it is a PyTorch checkpoint or another Python pickle" PYTORCH_ADVICE },
    { 0, "\x80\x05", "it is a PyTorch checkpoint or another Python pickle" PYTORCH_ADVICE },
    { 0, "GGUF", "it is a GGUF file" EXPORT_ADVICE "`optimum-cli export onnx` from its original weights" },
    { 0, "\x89HDF", "it is a Keras or other HDF5 file" EXPORT_ADVICE "tf2onnx" },
    { 4, "TFL3", "it is a TensorFlow Lite file" EXPORT_ADVICE "tf2onnx" },
    { 4, "ORTM", "it is in ONNX Runtime's own format; use the .onnx file that it was converted from" },
    { 0, "\x1f\x8b", "it is compressed with gzip; unpack it first" },
    { 0, "\x93NUMPY", "it is a NumPy array, not an ONNX model" },
};

enum {
    HEAD_BYTES = 256
};

/* The start of the file, padded with zeroes. */
static bool read_head(const struct wire_input *input, char out_head[HEAD_BYTES])
{
    memset(out_head, 0, HEAD_BYTES);
    return status_consume(wire_input_read(input, 0, out_head, MIN(input->bytes, HEAD_BYTES - 1), NULL));
}

/* A binary file can start with any byte, but soon has a zero. */
static bool is_text_starting_with(const char *head, char first)
{
    const char *text = head + strspn(head, "\xef\xbb\xbf \t\r\n");

    return text[0] == first && strlen(text) >= 6;
}

const char *onnx_recognize_stand_in(const struct wire_input *input)
{
    static const char pointer_start[] = "version https://git-lfs";
    char head[HEAD_BYTES];

    if (!read_head(input, head))
        return NULL;
    if (strncmp(head, pointer_start, strlen(pointer_start)) == 0)
        return "it is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository";
    if (is_text_starting_with(head, '<'))
        return "it is an HTML page, not the file itself; download the raw file, not the page that shows it";
    return NULL;
}

const char *onnx_recognize_other(const struct wire_input *input)
{
    char head[HEAD_BYTES];

    if (!read_head(input, head))
        return NULL;
    if (is_text_starting_with(head, '{'))
        return "it is a JSON file, not an ONNX model";
    for (size_t index = 0; index < ARRAY_COUNT(signatures); index++) {
        const struct signature *signature = &signatures[index];

        if (memcmp(head + signature->offset, signature->magic, strlen(signature->magic)) == 0)
            return signature->message;
    }
    return onnx_recognize_stand_in(input);
}
