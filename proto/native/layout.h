/* What the native encoder and decoder share: the structures on the wire, and the table of fields. */
#pragma once

#include "base/arithmetic.h"
#include "proto/native/native.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the structures below are little-endian");

enum {
    FIELD_ALIGNMENT = 8,
    TAG_END = 0,
};

struct wire_header {
    uint8_t magic;
    uint8_t type;
    uint8_t code;
    uint8_t descriptor_count;
    uint32_t frame_bytes;
    uint64_t id;
};

struct wire_field {
    uint32_t tag;
    uint32_t value_bytes;
};

/* Followed by the dimensions and the name. */
struct wire_tensor {
    uint8_t place;
    uint8_t dtype;
    uint16_t rank;
    uint32_t name_bytes;
    uint64_t handle;
    uint64_t offset_bytes;
    uint64_t buffer;
    uint64_t buffer_bytes;
};

/* Says which type the member of struct native_message has. */
enum field_kind {
    FIELD_UNKNOWN,
    FIELD_NUMBER,   /* uint64_t */
    FIELD_STRING,   /* const char * */
    FIELD_IDENTITY, /* const uint8_t * */
    FIELD_TENSORS,  /* struct native_tensors, a field for each */
    FIELD_NAMES,    /* struct native_names, a field for each */
    FIELD_NUMBERS,  /* struct native_numbers, one field for all */
};

struct field {
    const char *name;
    enum field_kind kind;
    size_t member_offset;
    uint64_t limit; /* The largest number, or the most bytes of a string, or the most items. */
};

#define FIELD(member, kind, limit)                                    \
    {                                                                 \
#member, kind, offsetof(struct native_message, member), limit \
    }

/* Indexed by tag. */
static const struct field native_fields[] = {
    [1] = FIELD(protocol, FIELD_NUMBER, UINT64_MAX),
    [2] = FIELD(name, FIELD_STRING, NATIVE_MAX_NAME_BYTES),
    [3] = FIELD(version, FIELD_NUMBER, INT64_MAX),
    [4] = FIELD(session, FIELD_NUMBER, UINT64_MAX),
    [5] = FIELD(flags, FIELD_NUMBER, NATIVE_FLAG_KEEP | NATIVE_FLAG_TRACE | NATIVE_FLAG_FEED_DEFAULTS),
    [6] = FIELD(precision, FIELD_NUMBER, NATIVE_PRECISION_INT8),
    [7] = FIELD(optimize, FIELD_NUMBER, NATIVE_OPTIMIZE_NONE),
    [8] = FIELD(priority, FIELD_NUMBER, 9),
    [9] = FIELD(timeout_ns, FIELD_NUMBER, INT64_MAX / 2),
    [10] = FIELD(queue_ns, FIELD_NUMBER, UINT64_MAX),
    [11] = FIELD(compute_ns, FIELD_NUMBER, UINT64_MAX),
    [12] = FIELD(text, FIELD_STRING, UINT32_MAX),
    [13] = FIELD(json, FIELD_STRING, UINT32_MAX),
    [14] = FIELD(identity, FIELD_IDENTITY, 0),
    [15] = FIELD(tensors, FIELD_TENSORS, NATIVE_MAX_TENSORS),
    [16] = FIELD(outputs, FIELD_TENSORS, NATIVE_MAX_TENSORS),
    [17] = FIELD(files, FIELD_NAMES, NATIVE_MAX_FILES),
    [18] = FIELD(release, FIELD_NUMBERS, 65536),
    [19] = FIELD(discard, FIELD_NUMBERS, 65536),
    [20] = FIELD(retired, FIELD_NUMBERS, UINT32_MAX),
    [21] = FIELD(kernels, FIELD_NUMBER, NATIVE_KERNELS_OWN),
    [22] = FIELD(padding, FIELD_NUMBER, NATIVE_PADDING_SKIP),
    [23] = FIELD(takes_slab, FIELD_NUMBER, 1),
    [24] = FIELD(past, FIELD_NUMBER, UINT64_MAX),
    [25] = FIELD(cache_length, FIELD_NUMBER, INT64_MAX),
    [26] = FIELD(caches, FIELD_STRING, UINT32_MAX),
    [27] =
        FIELD(text_flags, FIELD_NUMBER, NATIVE_TEXT_WHOLE | NATIVE_TEXT_NORMALIZE | NATIVE_TEXT_RAW_SCORES),
    [28] = FIELD(dimensions, FIELD_NUMBER, INT32_MAX),
    [29] = FIELD(prompt_name, FIELD_STRING, NATIVE_MAX_NAME_BYTES),
};

#undef FIELD
