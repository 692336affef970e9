#include "mem/buffer.h"
#include "mem/offsets.h"
#include "tests/support/unit.h"

enum {
    COUNT = 200
};

static void live_blocks_never_overlap(void **state)
{
    for (int round = 0; round < 200; round++) {
        struct lifetime blocks[COUNT];
        size_t longest = (size_t)random_between(0, COUNT);
        size_t total_bytes = 0;

        for (size_t index = 0, step = 0; index < COUNT; index++, step += random_bits() % 2)
            blocks[index] = (struct lifetime){ (size_t)random_between(1, 1 << random_between(0, 20)), step,
                                               step + (size_t)random_between(0, (int64_t)longest) };
        assert_ok(offsets_plan(blocks, COUNT, COUNT + longest + 1, &total_bytes));
        for (const struct lifetime *a = blocks; a < blocks + COUNT; a++) {
            assert_true(a->offset_bytes % BUFFER_ALIGNMENT == 0 && a->offset_bytes + a->bytes <= total_bytes);
            for (const struct lifetime *b = a + 1; b < blocks + COUNT && b->first_step <= a->last_step; b++)
                assert_true(a->offset_bytes + a->bytes <= b->offset_bytes ||
                            b->offset_bytes + b->bytes <= a->offset_bytes);
        }
    }
}

static void a_chain_needs_room_for_two(void **state)
{
    struct lifetime blocks[COUNT];
    size_t total_bytes = 0;

    for (size_t step = 0; step < COUNT; step++)
        blocks[step] = (struct lifetime){ MIB, step, step + 1 };
    assert_ok(offsets_plan(blocks, COUNT, COUNT + 1, &total_bytes));
    assert_in_range(total_bytes, 2 * MIB, 2 * MIB + 16 * KIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(live_blocks_never_overlap),
        cmocka_unit_test(a_chain_needs_room_for_two),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
