#include "tests/support/unit.h"

#include <errno.h>

static status *inner(int rows)
{
    REQUIRE(rows == 64, "inner dimensions differ, 64 and %d", rows);
    return NULL;
}

static status *outer(int rows)
{
    TRY_CONTEXT(inner(rows), "node \"%s\"", "100%s");
    return NULL;
}

static void each_layer_adds_its_part_in_front(void **state)
{
    SCOPED(status_free) status *failure = status_context(outer(48), "model \"bert\"");

    assert_ok(status_context(outer(64), "model \"bert\""));
    assert_int_equal(status_code(failure), STATUS_INVALID_ARGUMENT);
    assert_string_equal(status_message(failure),
                        "model \"bert\": node \"100%s\": inner dimensions differ, 64 and 48");
}

static void a_message_stays_bounded_and_keeps_its_cause(void **state)
{
    static char name[100000];
    status *failure = inner(1);

    memset(name, 'n', sizeof name - 1);
    for (int depth = 0; depth < 100; depth++)
        failure = status_context(failure, "node \"%s\"", name);
    assert_true(strlen(status_message(failure)) < 16 * KIB);
    assert_fails(failure, STATUS_INVALID_ARGUMENT, "64 and 1");
}

static void a_clone_outlives_its_original(void **state)
{
    status *original = outer(2);
    status *clone = status_clone(original);

    status_free(original);
    assert_fails(clone, STATUS_INVALID_ARGUMENT, "64 and 2");
}

static void a_lack_of_memory_can_be_passed_on_like_any_failure(void **state)
{
    assert_fails(status_context(status_no_memory(), "loading"), STATUS_OVERLOADED, "memory");
    assert_fails(status_clone(status_no_memory()), STATUS_OVERLOADED, "memory");
}

static void errno_picks_the_code(void **state)
{
    assert_fails(status_from_errno(ENOENT, "cannot open %s", "a"), STATUS_NOT_FOUND,
                 "cannot open a: No such file");
    assert_fails(status_from_errno(EACCES, "cannot open"), STATUS_PERMISSION_DENIED, "Permission denied");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_layer_adds_its_part_in_front),
        cmocka_unit_test(a_message_stays_bounded_and_keeps_its_cause),
        cmocka_unit_test(a_clone_outlives_its_original),
        cmocka_unit_test(a_lack_of_memory_can_be_passed_on_like_any_failure),
        cmocka_unit_test(errno_picks_the_code),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
