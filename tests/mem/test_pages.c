#include "mem/pages.h"
#include "tests/support/unit.h"

#include <sys/mman.h>

enum {
    SLOTS = 40
};

static bool is_mapped(void *page)
{
    unsigned char resident;

    return mincore(page, 1, &resident) == 0;
}

static void a_recycler_reuses_blocks_and_gives_the_rest_back(void **state)
{
    struct page_recycler recycler;
    char *block = pages_map(MEMORY_MODEL, 4 * MIB);

    page_recycler_init(&recycler);
    pages_unmap(block, 4 * MIB);
    assert_ptr_equal(pages_map(MEMORY_WEIGHTS, MIB), block);
    page_recycler_fini(&recycler);
    assert_true(is_mapped(block) && !is_mapped(block + MIB));
    pages_unmap(block, MIB);
    assert_false(is_mapped(block));
}

static void recycled_blocks_never_overlap(void **state)
{
    SCOPED_FINI(page_recycler_fini) struct page_recycler recycler;
    struct page_span blocks[SLOTS] = { 0 };

    page_recycler_init(&recycler);
    for (int round = 0; round < 3000; round++) {
        struct page_span *block = &blocks[random_between(0, SLOTS - 1)];

        if (block->start)
            pages_unmap(block->start, block->bytes);
        block->bytes = (size_t)random_between(1, 6 << 20);
        block->start = pages_map(MEMORY_MODEL, block->bytes);
        assert_true(is_mapped(block->start));
        for (const struct page_span *other = blocks; other < blocks + SLOTS; other++)
            assert_true(other == block || !other->start || other->start + other->bytes <= block->start ||
                        block->start + block->bytes <= other->start);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_recycler_reuses_blocks_and_gives_the_rest_back),
        cmocka_unit_test(recycled_blocks_never_overlap),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
