#include "mem/pool.h"
#include "mem/view.h"
#include "tests/support/unit.h"

static int nothing_is_left(void **state)
{
    pool_trim();
    budget_set_limit(SIZE_MAX);
    return buffer_stats().live != 0 || budget_stats().used_bytes != 0;
}

static void bytes_go_back_with_the_last_view_in_any_order(void **state)
{
    for (int round = 0; round < 100; round++) {
        struct view views[4];

        assert_ok(view_init_pooled(&views[0], DTYPE_F32, &SHAPE(2, 3, 4)));
        for (int index = 1; index < 4; index++) {
            assert_ok(view_reshape(&views[index - 1], &SHAPE(index + 1, -1), &views[index]));
            assert_ptr_equal(view_data(&views[index]), view_data(&views[0]));
        }
        for (int left = 4; left > 0; left--) {
            int64_t chosen = random_between(0, left - 1);

            assert_int_equal(buffer_stats().live, 1);
            view_fini(&views[chosen]);
            views[chosen] = views[left - 1];
        }
        assert_int_equal(buffer_stats().live, 0);
    }
}

static void a_view_stays_within_its_buffer(void **state)
{
    SCOPED(buffer_unref) struct buffer *buffer = NULL;
    SCOPED_FINI(view_fini) struct view view = { 0 };

    assert_ok(buffer_new(MEMORY_TENSORS, 64, &buffer));
    assert_false(status_consume(view_init(&view, buffer, 4, DTYPE_F32, &SHAPE(16))));
    assert_false(status_consume(view_init(&view, buffer, 2, DTYPE_F32, &SHAPE(1))));
    assert_false(status_consume(view_init(&view, buffer, SIZE_MAX - 3, DTYPE_F32, &SHAPE(2))));
    assert_ok(view_init(&view, buffer, 4, DTYPE_F32, &SHAPE(15)));
}

static void use_once(size_t bytes)
{
    SCOPED(buffer_unref) struct buffer *buffer = NULL;

    assert_ok(pool_acquire(MEMORY_WORKSPACE, bytes, &buffer));
    assert_true(buffer->bytes >= bytes);
}

static void a_warm_pool_allocates_nothing(void **state)
{
    use_once(100000);
    uint64_t before = buffer_stats().allocations;
    use_once(99999);
    assert_int_equal(buffer_stats().allocations, before);
}

static void the_pool_is_bounded(void **state)
{
    pool_set_limit(4 * MIB);
    for (int round = 0; round < 500; round++) {
        use_once((size_t)random_between(1, 6 << 20));
        assert_true(pool_stats().bytes <= 4 * MIB);
    }
}

static void the_pool_gives_way_before_the_budget_refuses(void **state)
{
    SCOPED(buffer_unref) struct buffer *held = NULL;
    struct buffer *refused = NULL;

    budget_set_limit(4 * MIB);
    use_once(2 * MIB);
    assert_ok(buffer_new(MEMORY_WORKSPACE, 3 * MIB, &held));
    assert_fails(buffer_new(MEMORY_WORKSPACE, 2 * MIB, &refused), STATUS_OVERLOADED, "2.0 MiB");
    assert_fails(buffer_new(MEMORY_WORKSPACE, 5 * MIB, &refused), STATUS_TOO_LARGE, "5.0 MiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(bytes_go_back_with_the_last_view_in_any_order, nothing_is_left),
        cmocka_unit_test_teardown(a_view_stays_within_its_buffer, nothing_is_left),
        cmocka_unit_test_teardown(a_warm_pool_allocates_nothing, nothing_is_left),
        cmocka_unit_test_teardown(the_pool_is_bounded, nothing_is_left),
        cmocka_unit_test_teardown(the_pool_gives_way_before_the_budget_refuses, nothing_is_left),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
