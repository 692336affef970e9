/* NumPy's .npy files, format versions 1 to 3. Pure: bytes to an array and back. */
#pragma once

#include "base/shape.h"
#include "base/text.h"

/* Dense, row-major and in this machine's byte order. Zeroed storage is empty. */
struct npy_array {
    enum dtype dtype;
    struct shape shape;
    void *data;
};

/* Whether a .npy file can start with these bytes. */
bool npy_may_start(const void *start, size_t bytes);

/* Copies the array out of a whole file, of either byte order and either of C's and Fortran's layouts. */
status *npy_decode(const void *file, size_t file_bytes, struct npy_array *out_array);
void npy_array_fini(struct npy_array *array);

/* Appends what comes before the data. NumPy has no bfloat16, and stores that of ml_dtypes as "<V2". */
void npy_append_header(struct text *text, enum dtype dtype, const struct shape *shape);
