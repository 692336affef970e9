/* LDFLAGS: -Wl,--wrap=calloc */
#include "base/arena.h"
#include "base/array.h"
#include "base/table.h"
#include "tests/support/unit.h"

static size_t allocations;

/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__real_calloc(size_t count, size_t bytes);

void *__wrap_calloc(size_t count, size_t bytes)
{
    allocations++;
    return __real_calloc(count, bytes);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static bool same_number(const void *entry, const void *key)
{
    return *(const int *)entry == *(const int *)key;
}

static void check_against_flags(uint64_t distinct_hashes)
{
    enum {
        COUNT = 300
    };
    static int numbers[COUNT];
    bool present[COUNT] = { 0 };
    SCOPED_FINI(table_fini) struct table table = { 0 };

    for (int round = 0; round < 20000; round++) {
        int key = (int)random_between(0, COUNT - 1);
        uint64_t hash = ((uint64_t)key % distinct_hashes + 1) * 0x9e3779b97f4a7c15;

        numbers[key] = key;
        assert_ptr_equal(table_find(&table, hash, same_number, &key), present[key] ? &numbers[key] : NULL);
        if (present[key])
            table_remove(&table, hash, &numbers[key]);
        else
            assert_ok(table_insert(&table, hash, &numbers[key]));
        present[key] = !present[key];
    }
    size_t cursor = 0;
    for (const int *entry; (entry = table_next(&table, &cursor)); present[*entry] = false)
        assert_true(present[*entry]);
    assert_null(memchr(present, true, sizeof present));
}

static void a_table_holds_what_was_put_in(void **state)
{
    check_against_flags(UINT64_MAX);
}

static void keys_with_equal_hashes_stay_apart(void **state)
{
    check_against_flags(1);
    check_against_flags(7);
}

static void a_growing_table_allocates_only_its_buckets(void **state)
{
    static int numbers[100000];
    SCOPED_FINI(table_fini) struct table table = { 0 };
    size_t before = allocations;

    for (size_t index = 0; index < ARRAY_COUNT(numbers); index++)
        assert_ok(table_insert(&table, random_bits(), &numbers[index]));
    assert_in_range(allocations - before, 1, 18);
}

static void an_arena_gives_zeroed_aligned_memory_up_to_its_limit(void **state)
{
    SCOPED_FINI(arena_fini) struct arena arena = { .limit_bytes = MIB };
    size_t total = 0;

    for (;;) {
        size_t bytes = (size_t)random_between(1, 3000);
        char *piece = arena_alloc(&arena, bytes, 1);

        if (!piece)
            break;
        assert_int_equal((uintptr_t)piece % 16, 0);
        assert_null(memchr(piece, 1, bytes));
        memset(piece, 1, bytes);
        total += bytes;
    }
    assert_in_range(total, MIB / 4, MIB);
}

static void count_release(void *count)
{
    ++*(int *)count;
}

static void an_arena_releases_each_object_once_also_when_it_is_full(void **state)
{
    struct arena arena = { .limit_bytes = 4 * KIB };
    int held = 0;
    int released = 0;

    while (arena_defer(&arena, count_release, &released))
        held++;
    assert_true(held > 0);
    assert_int_equal(released, 1);
    arena_fini(&arena);
    assert_int_equal(released, held + 1);
}

static void sizes_that_overflow_fail(void **state)
{
    SCOPED_FINI(arena_fini) struct arena arena = { 0 };
    int64_t *items = NULL;
    size_t capacity = 0;

    assert_null(arena_alloc(&arena, SIZE_MAX / 4 + 2, 4));
    assert_false(status_consume(ARRAY_RESERVE(items, capacity, SIZE_MAX / 8 + 2)));
    assert_true(!items && capacity == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_holds_what_was_put_in),
        cmocka_unit_test(keys_with_equal_hashes_stay_apart),
        cmocka_unit_test(a_growing_table_allocates_only_its_buckets),
        cmocka_unit_test(an_arena_gives_zeroed_aligned_memory_up_to_its_limit),
        cmocka_unit_test(an_arena_releases_each_object_once_also_when_it_is_full),
        cmocka_unit_test(sizes_that_overflow_fail),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
