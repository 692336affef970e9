/* Decodes a .npy file. Whatever is accepted must be written as a file that decodes to the same. */
#include "proto/npy/npy.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    SCOPED_FINI(npy_array_fini) struct npy_array first = { 0 };
    SCOPED_FINI(npy_array_fini) struct npy_array second = { 0 };
    SCOPED_FINI(text_fini) struct text file = { 0 };

    if (!status_consume(npy_decode(data, bytes, &first)))
        return 0;

    size_t data_bytes = shape_bytes(&first.shape, first.dtype);

    npy_append_header(&file, first.dtype, &first.shape);
    text_append(&file, first.data, data_bytes);
    if (npy_decode(file.data, file.length, &second) || second.dtype != first.dtype ||
        !shape_equal(&second.shape, &first.shape) || memcmp(second.data, first.data, data_bytes) != 0)
        abort();
    return 0;
}
