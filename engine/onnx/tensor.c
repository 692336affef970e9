/* Tensors between the file and the graph: external data, sparse tensors, packed and 16-bit types. */
#include "base/arithmetic.h"
#include "base/half.h"
#include "base/sha256.h"
#include "engine/onnx/file.h"

#include <inttypes.h>

int onnx_elements_per_byte(enum dtype dtype)
{
    if (dtype == DTYPE_U2 || dtype == DTYPE_I2)
        return 4;
    return dtype == DTYPE_U4 || dtype == DTYPE_I4 || dtype == DTYPE_F4_E2M1 ? 2 : 1;
}

size_t onnx_packed_bytes(const struct onnx_tensor *tensor)
{
    return (size_t)divide_up((int64_t)shape_bytes(&tensor->shape, tensor->dtype),
                             onnx_elements_per_byte(tensor->dtype));
}

/* From the end, so that no byte is overwritten before it is read. */
void onnx_unpack(struct constant *constant)
{
    int shift = onnx_elements_per_byte(constant->view.dtype) / 2;
    int bits = 8 >> shift;
    uint8_t *bytes = constant_data(constant);

    if (shift == 0)
        return;
    for (int64_t at = shape_count(&constant->view.shape) - 1; at >= 0; at--)
        bytes[at] = (uint8_t)(bytes[at >> shift] >> (at * bits & 7) & ((1 << bits) - 1));
    constant->has_digest = false;
}

static status *defer_external_tensor(struct onnx_tensor *tensor, const struct wire_input *input)
{
    SCOPED_FINI(view_fini) struct view view = { .dtype = tensor->dtype, .shape = tensor->shape };
    struct sha256_ctx hash;
    uint8_t digest[DIGEST_BYTES];

    sha256_init(&hash);
    TRY(wire_input_read(input, tensor->external_offset, NULL, view_bytes(&view), &hash));
    sha256_finish(&hash, digest);
    TRY(wire_input_defer(input, tensor->external_offset, view_bytes(&view), digest, &view.buffer));
    constant_unref(TAKE(tensor->constant));
    TRY(constant_new_from_view(&view, &tensor->constant));
    memcpy(tensor->constant->digest, digest, DIGEST_BYTES);
    tensor->constant->has_digest = true;
    return NULL;
}

static status *read_external_tensor(struct onnx_tensor *tensor, const struct wire_input *input, bool defers)
{
    size_t bytes = onnx_packed_bytes(tensor);
    SCOPED(constant_unref) struct constant *constant = NULL;
    struct sha256_ctx digest;

    REQUIRE(tensor->external_offset <= input->bytes && bytes <= input->bytes - tensor->external_offset,
            "it needs %zu bytes at offset %" PRIu64 ", but the file has only %" PRIu64, bytes,
            tensor->external_offset, input->bytes);
    if (defers && bytes >= DEFERRED_FROM_BYTES && onnx_elements_per_byte(tensor->dtype) == 1)
        return defer_external_tensor(tensor, input);
    TRY(constant_new(tensor->dtype, &tensor->shape, &constant));
    sha256_init(&digest);
    TRY(wire_input_read(input, tensor->external_offset, constant_data(constant), bytes, &digest));
    sha256_finish(&digest, constant->digest);
    constant->has_digest = true;
    onnx_unpack(constant);
    constant_unref(tensor->constant);
    tensor->constant = TAKE(constant);
    return NULL;
}

static status *read_external_tensors(const struct onnx_external *external, const struct wire_input *input,
                                     bool defers)
{
    for (size_t index = 0; index < external->tensors.count; index++) {
        struct onnx_tensor *tensor = external->tensors.items[index];
        status *failure = read_external_tensor(tensor, input, defers);
        const char *other = failure ? onnx_recognize_stand_in(input) : NULL;

        if (other) {
            status_free(failure);
            return INVALID("%s", other);
        }
        TRY_CONTEXT(failure, "tensor \"%s\"", onnx_text(tensor->name));
    }
    return NULL;
}

status *onnx_read_external(const struct onnx_file *file, struct onnx_external *external, int fd)
{
    struct wire_input input;

    external->is_read = false;
    TRY(wire_input_of_file(fd, &input));
    TRY(wire_input_finish(&input, read_external_tensors(external, &input, file->defers)));
    external->is_read = true;
    return NULL;
}

/* A sparse tensor gives each position either as one number or as a row of coordinates. */
static status *sparse_position(const struct onnx_tensor *tensor, int64_t entry, int64_t *out_position)
{
    struct tensor indices = tensor_of_view(&tensor->indices->constant->view);
    struct shape shape =
        tensor->indices->shape.rank == 1 ? SHAPE(shape_count(&tensor->shape)) : tensor->shape;

    *out_position = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t index = tensor_int(&indices, entry * shape.rank + axis);

        REQUIRE(index >= 0 && index < shape.dims[axis], "sparse index %" PRId64 " is out of range", index);
        *out_position = *out_position * shape.dims[axis] + index;
    }
    return NULL;
}

static status *make_dense(struct onnx_tensor *tensor)
{
    int64_t count = shape_count(&tensor->values->shape);
    const struct shape *index_shape = &tensor->indices->shape;
    int64_t element_bytes = (int64_t)dtype_size(tensor->dtype);

    REQUIRE(tensor->values->shape.rank == 1 && dtype_is_integer(tensor->indices->dtype) &&
                !dtype_is_small(tensor->indices->dtype) &&
                (shape_equal(index_shape, &SHAPE(count)) ||
                 shape_equal(index_shape, &SHAPE(count, tensor->shape.rank))),
            "its sparse indices do not match its %" PRId64 " values", count);
    TRY(constant_new(tensor->dtype, &tensor->shape, &tensor->constant));

    char *dense = memset(constant_data(tensor->constant), 0, view_bytes(&tensor->constant->view));
    const char *values = constant_data(tensor->values->constant);

    for (int64_t entry = 0; entry < count; entry++) {
        int64_t position;

        TRY(sparse_position(tensor, entry, &position));
        memcpy(dense + position * element_bytes, values + entry * element_bytes, (size_t)element_bytes);
    }
    return NULL;
}

/* f16_to_f32() without branches, which lets the loop be vectorised. */
static void widen_f16(const uint16_t *restrict from, uint32_t *restrict to, int64_t count)
{
#pragma omp simd
    for (int64_t index = 0; index < count; index++) {
        int32_t magnitude = from[index] & 0x7fff;
        uint32_t is_special = -(uint32_t)(magnitude >= 0x7c00);
        uint32_t is_subnormal = -(uint32_t)(magnitude < 0x400);
        uint32_t normal = (((uint32_t)magnitude << 13) + ((127 - 15) << 23)) | (is_special & 0x7f800000);
        uint32_t subnormal = f32_bits((float)magnitude * 0x1p-24F);

        to[index] =
            (uint32_t)(from[index] & 0x8000) << 16 | (subnormal & is_subnormal) | (normal & ~is_subnormal);
    }
}

static void widen_bf16(const uint16_t *restrict from, uint32_t *restrict to, int64_t count)
{
#pragma omp simd
    for (int64_t index = 0; index < count; index++)
        to[index] = (uint32_t)from[index] << 16;
}

static status *fill_wide(void *context, void *destination, size_t bytes)
{
    const struct view *half = context;

    if (half->dtype == DTYPE_F16)
        widen_f16(view_data(half), destination, shape_count(&half->shape));
    else
        widen_bf16(view_data(half), destination, shape_count(&half->shape));
    return NULL;
}

static void release_half(void *view)
{
    view_fini(view);
}

static status *widen(struct onnx_tensor *tensor)
{
    static const struct filler filler = { fill_wide, release_half };
    struct constant *half = tensor->constant;
    struct view source = view_clone(&half->view);
    struct constant *wide;
    struct {
        char tag[7];
        uint8_t dtype;
        uint8_t digest[DIGEST_BYTES];
    } recipe = { "widen", (uint8_t)tensor->dtype };

    TRY(constant_new_deferred(DTYPE_F32, &tensor->shape, &filler, &source, sizeof source, &wide));
    memcpy(recipe.digest, constant_digest(half), DIGEST_BYTES);
    constant_name_after(wide, &recipe, sizeof recipe);
    constant_unref(half);
    tensor->constant = wide;
    return NULL;
}

status *onnx_tensor_constant(struct onnx_tensor *tensor, struct constant **out_constant)
{
    if (!tensor->constant)
        TRY_CONTEXT(make_dense(tensor), "tensor \"%s\"", onnx_text(tensor->name));
    if (dtype_is_half(tensor->constant->view.dtype))
        TRY(widen(tensor));
    *out_constant = tensor->constant;
    return NULL;
}
