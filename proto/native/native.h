/* Frames of the native protocol, as docs/contributing/protocol.md specifies them: bytes to structs and back,
 * for both directions. Pure: no sockets and no state. A zero or NULL member is a field that is absent. */
#pragma once

#include "base/shape.h"

enum {
    NATIVE_MAGIC = 0xf9, /* Starts no HTTP request, no TLS record and no UTF-8 text. */
    NATIVE_PROTOCOL = 2,
    NATIVE_OLDEST_PROTOCOL = 1, /* It has no packed values. */
    NATIVE_HEADER_BYTES = 16,
    NATIVE_ALIGNMENT = 64, /* Of a frame's length, and of inline data within its frame. */
    NATIVE_IDENTITY_BYTES = 32,
    NATIVE_MAX_DESCRIPTORS = 250,   /* In one frame. Linux passes at most 253 at once. */
    NATIVE_MAX_FILES = 64,          /* Asked for in one NATIVE_NEED_FILES. */
    NATIVE_MAX_TENSORS = 4096,      /* In each of a frame's two lists. */
    NATIVE_MAX_NAME_BYTES = 4096,   /* Of a model, a tensor or a file, with its terminator. */
    NATIVE_INLINE_BYTES = 32 << 10, /* Both sides put a larger tensor in shared memory. */
    NATIVE_MAX_REQUEST_BYTES = 64 << 20,
};

#define NATIVE_MAX_REPLY_BYTES ((size_t)UINT32_MAX - NATIVE_ALIGNMENT + 1)

enum native_type {
    NATIVE_HELLO = 1,
    NATIVE_READY = 2,
    NATIVE_LIST = 3,
    NATIVE_INFO = 4,
    NATIVE_STATS = 5,
    NATIVE_LOAD = 6,
    NATIVE_FILES = 7,
    NATIVE_UNLOAD = 8,
    NATIVE_INFER = 9,
    NATIVE_CANCEL = 10,
    NATIVE_TENSOR_CREATE = 11,
    NATIVE_TENSOR_RESHAPE = 12,
    NATIVE_RELEASE = 13,
    NATIVE_DUMP = 14,
    NATIVE_EMBED = 15,
    NATIVE_RERANK = 16,
    /* From the daemon. */
    NATIVE_REPLY = 128,
    NATIVE_NEED_FILES = 129,
    NATIVE_NOTICE = 130,
};

enum native_flag {
    NATIVE_FLAG_KEEP = 1,
    NATIVE_FLAG_TRACE = 2,
    NATIVE_FLAG_FEED_DEFAULTS = 4, /* Of a load. */
};

enum native_text_flag {
    NATIVE_TEXT_WHOLE = 1, /* A text that is too long is an error, and is not cut. */
    NATIVE_TEXT_NORMALIZE = 2,
    NATIVE_TEXT_RAW_SCORES = 4,
};

/* How users spell the values of the next four enums, from 1 on. */
#define NATIVE_PRECISION_CHOICES "f32|bf16|int8"
#define NATIVE_OPTIMIZE_CHOICES "all|none"
#define NATIVE_KERNELS_CHOICES "auto|onednn|own"
#define NATIVE_PADDING_CHOICES "keep|skip"

enum native_precision {
    NATIVE_PRECISION_DEFAULT,
    NATIVE_PRECISION_F32,
    NATIVE_PRECISION_BF16,
    NATIVE_PRECISION_INT8,
};

enum native_optimize {
    NATIVE_OPTIMIZE_DEFAULT,
    NATIVE_OPTIMIZE_ALL,
    NATIVE_OPTIMIZE_NONE,
};

enum native_kernels {
    NATIVE_KERNELS_DEFAULT,
    NATIVE_KERNELS_AUTO,
    NATIVE_KERNELS_ONEDNN,
    NATIVE_KERNELS_OWN,
};

enum native_padding {
    NATIVE_PADDING_DEFAULT,
    NATIVE_PADDING_KEEP,
    NATIVE_PADDING_SKIP,
};

enum native_place {
    NATIVE_PLACE_NONE,   /* Only a name, or only a type and a shape. */
    NATIVE_PLACE_INLINE, /* At `data`. */
    NATIVE_PLACE_HANDLE, /* A handle that the client has: whole with DTYPE_NONE, else from `offset_bytes`. */
    NATIVE_PLACE_SHARED, /* A new handle, on `offset_bytes` of `buffer`. Only the daemon sends this. */
    NATIVE_PLACE_SLAB,   /* The same, for a decoder's caches. */
};

struct native_tensor {
    const char *name; /* Decoded, it is never NULL. */
    enum native_place place;
    enum dtype dtype;
    struct shape shape;
    const void *data;
    uint64_t handle;
    uint64_t offset_bytes;
    uint64_t buffer;
    uint64_t buffer_bytes; /* Not 0 when this tensor brings the buffer's descriptor: the bytes to map. */
};

struct native_tensors {
    const struct native_tensor *items;
    size_t count;
};

struct native_numbers {
    const uint64_t *items;
    size_t count;
};

struct native_names {
    const char *const *items;
    size_t count;
};

struct native_header {
    enum native_type type; /* May be none of the known ones. */
    enum status_code code;
    size_t descriptor_count;
    size_t frame_bytes; /* With the header. The encoder ignores it. */
    uint64_t id;
};

struct native_message {
    struct native_header header;

    uint64_t protocol;
    uint64_t version; /* Of the model. */
    uint64_t session;
    uint64_t flags;      /* enum native_flag */
    uint64_t precision;  /* enum native_precision */
    uint64_t optimize;   /* enum native_optimize */
    uint64_t kernels;    /* enum native_kernels */
    uint64_t padding;    /* enum native_padding */
    uint64_t text_flags; /* enum native_text_flag */
    uint64_t dimensions;
    uint64_t priority;
    uint64_t timeout_ns;
    uint64_t queue_ns;
    uint64_t compute_ns;
    uint64_t takes_slab;
    uint64_t past; /* The handle of a slab. */
    uint64_t cache_length;

    const char *name; /* Of the model. */
    const char *text;
    const char *json;
    const char *caches;
    const char *prompt_name;
    const uint8_t *identity; /* NATIVE_IDENTITY_BYTES */

    struct native_tensors tensors;
    struct native_tensors outputs;
    struct native_names files;
    struct native_numbers release;
    struct native_numbers discard;
    struct native_numbers retired;

    void *storage; /* The lists of a decoded message. */
};

/* Reads NATIVE_HEADER_BYTES. After a failure the stream has lost its framing and must be closed;
 * `out_header->id` is still set, for a last reply. */
status *native_decode_header(const void *bytes, size_t max_frame_bytes, struct native_header *out_header);

/* Decodes a whole frame, which lies at a multiple of 8 and must outlive the message: strings, numbers and
 * inline data point into it. An inline tensor's type, shape, alignment and bounds have been checked. Of any
 * other tensor only the rank has: a reshape holds a -1. The options of a load, `priority` and `flags` are
 * in range, and `timeout_ns` is below 2^62. A failure spoils only this frame: the header is still set, and
 * there is nothing to free. */
status *native_decode(const void *frame, size_t frame_bytes, struct native_message *out_message);
void native_message_fini(struct native_message *message);

/* The length of the message's frame. Fails if it would pass a limit. Inline tensors have checked shapes. */
status *native_measure(const struct native_message *message, size_t max_frame_bytes, size_t *out_frame_bytes);

/* Writes every one of the `frame_bytes` that native_measure() gave, copying inline data. Only the place
 * of an inline tensor without `data` is left as it is, for a caller that sends the tensor from where it lies.
 */
void native_encode(const struct native_message *message, void *frame, size_t frame_bytes);
