/* Frames of the native protocol, against bytes spelt out from docs/contributing/protocol.md. */
#include "proto/native/native.h"
#include "tests/support/unit.h"

#define PAIR(low, high) ((uint64_t)(high) << 32 | (low))

enum {
    HEADER_WORD = 0,
    NAME_WORD = 2,
    PRIORITY_WORD = 4,
    TENSOR_WORD = 6,
    OFFSET_WORD = TENSOR_WORD + 3,
    DIMENSION_WORD = TENSOR_WORD + 6,
    FRAME_WORDS = 24,
};

/* An INFER with id 7 of the model "m" at priority 3, whose input "x" is the int64 pair {11, 22}. */
/* clang-format off */
static const uint64_t example[FRAME_WORDS] = {
    [HEADER_WORD] = PAIR(0xf9 | 9 << 8, 192), 7,
    [NAME_WORD] = PAIR(2, 2), 'm',
    [PRIORITY_WORD] = PAIR(8, 8), 3,
    [TENSOR_WORD] = PAIR(15, 50), PAIR(1 | 7 << 8 | 1 << 16, 2), 0, 128, 0, 0, 2, 'x',
    [16] = 11, 22,
};
/* clang-format on */

static void a_message_is_encoded_as_specified(void **state)
{
    struct native_tensor x = { "x", NATIVE_PLACE_INLINE, DTYPE_I64, SHAPE(2), (int64_t[]){ 11, 22 } };
    struct native_message message = {
        { NATIVE_INFER, .id = 7 }, .name = "m", .priority = 3, .tensors = { &x, 1 }
    };
    uint64_t frame[FRAME_WORDS];
    size_t bytes;

    memset(frame, 0xff, sizeof frame);
    assert_ok(native_measure(&message, sizeof frame, &bytes));
    assert_int_equal(bytes, sizeof frame);
    native_encode(&message, frame, bytes);
    assert_memory_equal(frame, example, sizeof frame);
    assert_fails(native_measure(&message, sizeof frame - 1, &bytes), STATUS_TOO_LARGE, "192 bytes");
}

static void a_field_of_a_later_protocol_is_skipped(void **state)
{
    uint64_t frame[FRAME_WORDS];
    struct native_message message;

    memcpy(frame, example, sizeof frame);
    frame[PRIORITY_WORD] = PAIR(1000, 5);
    assert_ok(native_decode(frame, sizeof frame, &message));
    assert_int_equal(message.header.id, 7);
    assert_int_equal(message.priority, 0);
    assert_string_equal(message.name, "m");
    assert_int_equal(message.tensors.count, 1);
    assert_ptr_equal(message.tensors.items[0].data, &frame[16]);
    assert_true(shape_equal(&message.tensors.items[0].shape, &SHAPE(2)));
    native_message_fini(&message);
}

static void each_kind_of_damage_is_named(void **state)
{
    static const struct {
        size_t word;
        uint64_t value;
        const char *words;
    } cases[] = {
        { HEADER_WORD, PAIR('G', 192), "0xf9" },
        { HEADER_WORD, PAIR(0xf9, 0), "multiple of 64" },
        { HEADER_WORD, PAIR(0xf9, 100), "multiple of 64" },
        { HEADER_WORD, PAIR(0xf9, 256), "over the limit" },
        { HEADER_WORD, PAIR(0xf9 | 251U << 24, 192), "250 descriptors" },
        { NAME_WORD, PAIR(2, 1), "zero byte" },
        { NAME_WORD, PAIR(2, 3), "zero byte" },
        { NAME_WORD, PAIR(2, UINT32_MAX), "past the end" },
        { NAME_WORD, PAIR(14, 2), "32 bytes" },
        { NAME_WORD, PAIR(18, 2), "no list of numbers" },
        { PRIORITY_WORD, PAIR(8, 4), "8 bytes" },
        { PRIORITY_WORD + 1, 10, "priority: expected at most 9" },
        { TENSOR_WORD, PAIR(15, 49), "cut short" },
        { TENSOR_WORD + 1, PAIR(NATIVE_PLACE_SLAB + 1, 2), "not a place" },
        { TENSOR_WORD + 1, PAIR(1 | 8 << 8 | 1 << 16, 2), "not supported" },
        { TENSOR_WORD + 1, PAIR(1 | 7 << 8 | 0xffffU << 16, 2), "cut short" },
        { OFFSET_WORD, 136, "multiple of 64" },
        { OFFSET_WORD, -(uint64_t)64, "do not fit" },
        { DIMENSION_WORD, 9, "do not fit" },
        { DIMENSION_WORD, UINT64_MAX, "-1" },
        { DIMENSION_WORD, UINT64_C(1) << 61, "limit" },
    };

    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        uint64_t frame[FRAME_WORDS];
        struct native_message message;

        memcpy(frame, example, sizeof frame);
        frame[cases[i].word] = cases[i].value;

        status *failure = native_decode(frame, sizeof frame, &message);

        if (!failure || !strstr(status_message(failure), cases[i].words))
            fail_msg("case %zu: expected \"%s\", got \"%s\"", i, cases[i].words, status_message(failure));
        status_free(failure);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_is_encoded_as_specified),
        cmocka_unit_test(a_field_of_a_later_protocol_is_skipped),
        cmocka_unit_test(each_kind_of_damage_is_named),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
