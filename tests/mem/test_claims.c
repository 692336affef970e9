/* Who may take how much of the budget. */
#include "mem/claim.h"
#include "mem/deferred.h"
#include "mem/unmap.h"
#include "tests/support/unit.h"

#include <stdlib.h>

#define LIMIT_BYTES (64 * MIB)
#define RESERVE_BYTES (8 * MIB)

static status *charge(struct claim *claim, size_t bytes)
{
    claim_enter(claim);

    status *failure = budget_charge(claim->is_load ? MEMORY_MODEL : MEMORY_WORKSPACE, bytes);
    claim_enter(NULL);
    return failure;
}

static void release(struct claim *claim)
{
    budget_release(claim->is_load ? MEMORY_MODEL : MEMORY_WORKSPACE, claim->held_bytes);
    claim_fini(claim);
}

static void an_owner_leaves_the_reserve_to_the_others(void **state)
{
    struct account users[2] = { 0 };
    struct account processes[] = { { &users[0] }, { &users[0] }, { &users[1] } };
    struct claim hog = { &processes[0] };
    struct claim sibling = { &processes[1] };
    struct claim stranger = { &processes[2] };

    assert_fails(charge(&hog, LIMIT_BYTES - RESERVE_BYTES + MIB), STATUS_TOO_LARGE,
                 "kept for other requests");
    assert_ok(charge(&hog, LIMIT_BYTES - RESERVE_BYTES));
    assert_fails(charge(&sibling, RESERVE_BYTES / 2), STATUS_OVERLOADED, "memory limit");
    assert_ok(charge(&sibling, 3 * MIB));
    assert_ok(charge(&stranger, 4 * MIB));
    release(&hog);
    release(&sibling);
    release(&stranger);
    assert_int_equal(users[0].bytes + users[1].bytes + budget_passing_bytes(), 0);
}

static void a_run_that_was_let_in_gets_its_scratch_but_cannot_grow_into_the_reserve(void **state)
{
    struct account users[2] = { 0 };
    struct account processes[] = { { &users[0] }, { &users[1] } };
    struct claim large = { &processes[0] };
    struct claim small = { &processes[1] };

    assert_ok(charge(&large, LIMIT_BYTES - RESERVE_BYTES));
    large.is_committed = true;
    assert_ok(charge(&small, 4 * MIB));
    assert_ok(charge(&large, 2 * MIB));
    assert_fails(charge(&large, MIB), STATUS_TOO_LARGE, "kept for other requests");
    release(&large);
    release(&small);
}

static void a_waiter_holds_back_only_the_work_whose_end_would_let_it_in(void **state)
{
    struct account account = { 0 };
    struct claim running = { &account };
    struct claim next = { &account, .held_back_bytes = 50 * MIB };

    assert_ok(charge(&running, 20 * MIB));
    assert_fails(charge(&next, 10 * MIB), STATUS_OVERLOADED, "kept for other requests");
    assert_ok(charge(&next, MIB));
    release(&next);
    release(&running);

    /* No run's end frees a client's tensor. */
    assert_ok(budget_charge(MEMORY_TENSORS, 20 * MIB));
    assert_ok(charge(&next, 10 * MIB));
    release(&next);
    budget_release(MEMORY_TENSORS, 20 * MIB);
}

static void only_a_model_that_stays_makes_a_refusal_final(void **state)
{
    struct claim load = { .is_load = true };

    assert_ok(budget_charge(MEMORY_WEIGHTS, 30 * MIB));
    assert_fails(charge(&load, 30 * MIB), STATUS_TOO_LARGE, "memory limit");
    budget_add_evictable(30 * MIB);
    assert_fails(charge(&load, 30 * MIB), STATUS_OVERLOADED, "memory limit");
    budget_subtract_evictable(30 * MIB);
    budget_release(MEMORY_WEIGHTS, 30 * MIB);
}

static status *fill_with_sevens(void *context, void *destination, size_t bytes)
{
    memset(destination, 7, bytes);
    return NULL;
}

static void a_deferred_buffer_costs_nothing_until_it_is_read_and_a_failure_sticks(void **state)
{
    static const struct filler filler = { fill_with_sevens };
    struct deferral deferral = { 0 };
    struct buffer *buffers[3];

    deferral_enter(&deferral);
    for (size_t i = 0; i < ARRAY_COUNT(buffers); i++)
        assert_ok(buffer_new_deferred(i == 1 ? LIMIT_BYTES : MIB, &filler, &i, sizeof i, &buffers[i]));
    assert_int_equal(budget_stats().used_bytes, 0);
    assert_int_equal(((char *)buffer_data(buffers[0]))[MIB - 1], 7);
    assert_ok(deferral_check());
    assert_int_equal(((char *)buffer_data(buffers[1]))[LIMIT_BYTES - 1], 0);
    assert_fails(deferral_complete(), STATUS_TOO_LARGE, "memory limit");
    for (size_t i = 0; i < ARRAY_COUNT(buffers); i++)
        buffer_unref(buffers[i]);
    deferral_enter(NULL);
    deferral_fini(&deferral);
    assert_int_equal(budget_stats().used_bytes, 0);
}

static void count_call(void *calls)
{
    ++*(int *)calls;
}

static void a_large_block_is_left_to_the_helper_but_goes_before_its_room_is_used(void **state)
{
    struct buffer *buffer;
    int calls = 0;

    unmap_set_helper(count_call, &calls);
    unmap(MAPPING_HEAP, malloc(KIB), KIB);
    unmap(MAPPING_HEAP, malloc(40 * MIB), 40 * MIB);
    unmap_set_helper(NULL, NULL);
    assert_int_equal(calls, 1);
    assert_int_equal(unmap_pending_bytes(), 40 * MIB);
    assert_ok(buffer_new(MEMORY_WORKSPACE, 30 * MIB, &buffer));
    assert_int_equal(unmap_pending_bytes(), 0);
    buffer_unref(buffer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_owner_leaves_the_reserve_to_the_others),
        cmocka_unit_test(a_run_that_was_let_in_gets_its_scratch_but_cannot_grow_into_the_reserve),
        cmocka_unit_test(a_waiter_holds_back_only_the_work_whose_end_would_let_it_in),
        cmocka_unit_test(only_a_model_that_stays_makes_a_refusal_final),
        cmocka_unit_test(a_deferred_buffer_costs_nothing_until_it_is_read_and_a_failure_sticks),
        cmocka_unit_test(a_large_block_is_left_to_the_helper_but_goes_before_its_room_is_used),
    };

    budget_set_limit(LIMIT_BYTES);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
