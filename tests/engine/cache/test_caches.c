/* The code cache and the weights cache. Every key has the same hash here, so only its bytes tell it apart. */
/* LDFLAGS: -Wl,--wrap=hash_bytes */
#include "engine/cache/code_cache.h"
#include "engine/cache/weights_cache.h"
#include "tests/support/unit.h"

#include <pthread.h>
#include <sched.h>

enum {
    KEYS = 100,
    THREADS = 4,
    ENTRY_BYTES = 1000,
    FAILING_KEY = -1,
};

uint64_t colliding_hash(const void *data, size_t bytes) __asm__("__wrap_hash_bytes");
uint64_t colliding_hash(const void *data, size_t bytes)
{
    return 7;
}

static struct code_cache *codes;
static struct weights_cache *weights;
static atomic_int made;
static atomic_int destroyed;
static atomic_int racers_to_come;

struct numbered_code {
    struct code code;
    int number;
};

/* In a race, the maker waits until every other thread is on its way to the same key. */
static status *start_making(int key)
{
    while (racers_to_come > 0)
        sched_yield();
    made++;
    return key == FAILING_KEY ? INVALID("no such key") : NULL;
}

static void destroy_code(struct code *code)
{
    destroyed++;
    free(code);
}

static status *compile(const void *key, struct code **out_code)
{
    struct numbered_code *code;

    TRY(start_making(*(const int *)key));
    TRY_ALLOC(code = malloc(sizeof *code));
    *code = (struct numbered_code){ { .bytes = ENTRY_BYTES, .destroy = destroy_code }, *(const int *)key };
    *out_code = &code->code;
    return NULL;
}

static status *fill(void *key, void *destination)
{
    memcpy(destination, key, sizeof(int));
    return start_making(*(int *)key);
}

static struct code *acquire_code(int key)
{
    struct code *code = NULL;

    assert_ok(code_cache_acquire(codes, &key, sizeof key, compile, &code));
    assert_int_equal(CONTAINER_OF(code, struct numbered_code, code)->number, key);
    return code;
}

static struct buffer *acquire_weights(int key)
{
    struct buffer *buffer = NULL;

    assert_ok(weights_cache_acquire(weights, &key, sizeof key, ENTRY_BYTES, fill, &key, &buffer));
    assert_int_equal(*(int *)buffer->data, key);
    return buffer;
}

static int set_up(void **state)
{
    made = destroyed = 0;
    assert_ok(code_cache_new(KEYS, &codes));
    assert_ok(weights_cache_new(&weights));
    return 0;
}

static int tear_down(void **state)
{
    code_cache_free(codes);
    weights_cache_free(weights);
    return budget_stats().bytes[MEMORY_CODE] + budget_stats().bytes[MEMORY_WEIGHTS] != 0;
}

static void colliding_keys_keep_their_own_entries_in_place(void **state)
{
    struct code *first_codes[KEYS];
    struct buffer *first_weights[KEYS];

    for (int key = 0; key < KEYS; key++) {
        first_codes[key] = acquire_code(key);
        first_weights[key] = acquire_weights(key);
    }
    for (int key = 0; key < KEYS; key++) {
        assert_ptr_equal(acquire_code(key), first_codes[key]);
        assert_ptr_equal(acquire_weights(key), first_weights[key]);
        for (int reference = 0; reference < 2; reference++) {
            code_unref(first_codes[key]);
            buffer_unref(first_weights[key]);
        }
    }
    assert_int_equal(made, 2 * KEYS);
    assert_int_equal(code_cache_stats(codes).hits, KEYS);
    assert_int_equal(code_cache_stats(codes).bytes, KEYS * ENTRY_BYTES);
    assert_int_equal(weights_cache_stats(weights).misses, KEYS);
    assert_int_equal(weights_cache_stats(weights).entries, 0);
}

static void the_code_used_longest_ago_is_evicted(void **state)
{
    for (int key = 0; key < KEYS; key++)
        code_unref(acquire_code(key));
    code_unref(acquire_code(0));
    code_unref(acquire_code(KEYS));
    assert_int_equal(destroyed, 1);
    code_unref(acquire_code(0));
    assert_int_equal(made, KEYS + 1);
    code_unref(acquire_code(1));
    assert_int_equal(made, KEYS + 2);
    assert_int_equal(code_cache_stats(codes).entries, KEYS);
    assert_int_equal(code_cache_stats(codes).evictions, 2);
}

static void code_in_use_outlives_its_eviction(void **state)
{
    struct code *code = acquire_code(1);

    code_cache_clear(codes);
    assert_int_equal(destroyed, 0);
    code_unref(code);
    assert_int_equal(destroyed, 1);
}

static void a_short_budget_evicts_code(void **state)
{
    code_unref(acquire_code(1));
    budget_set_limit(budget_stats().used_bytes);
    code_unref(acquire_code(2));
    budget_set_limit(SIZE_MAX);
    assert_int_equal(destroyed, 1);
}

static void a_failure_is_not_remembered(void **state)
{
    int key = FAILING_KEY;
    struct code *code = NULL;
    struct buffer *buffer = NULL;

    for (int attempt = 0; attempt < 2; attempt++) {
        assert_fails(code_cache_acquire(codes, &key, sizeof key, compile, &code), STATUS_INVALID_ARGUMENT,
                     "key");
        assert_fails(weights_cache_acquire(weights, &key, sizeof key, ENTRY_BYTES, fill, &key, &buffer),
                     STATUS_INVALID_ARGUMENT, "key");
    }
    assert_int_equal(made, 4);
    assert_int_equal(code_cache_stats(codes).entries + weights_cache_stats(weights).entries, 0);
}

static void adopted_weights_are_not_copied(void **state)
{
    SCOPED(buffer_unref) struct buffer *filled = NULL;
    SCOPED(buffer_unref) struct buffer *shared = NULL;
    int key = 5;

    assert_ok(buffer_new(MEMORY_MODEL, ENTRY_BYTES, &filled));
    memcpy(filled->data, &key, sizeof key);
    assert_ok(weights_cache_adopt(weights, &key, sizeof key, filled, &shared));
    assert_ptr_equal(shared->data, filled->data);
    assert_int_equal(budget_stats().bytes[MEMORY_MODEL], 0);
    buffer_unref(acquire_weights(key));
    assert_int_equal(made, 0);
}

static void *race_for_code(void *unused)
{
    racers_to_come--;
    return acquire_code(1);
}

static void *race_for_weights(void *unused)
{
    racers_to_come--;
    return acquire_weights(1);
}

static void race(void *(*racer)(void *), void **out_entries)
{
    pthread_t threads[THREADS];

    racers_to_come = THREADS;
    for (int index = 0; index < THREADS; index++)
        assert_int_equal(pthread_create(&threads[index], NULL, racer, NULL), 0);
    for (int index = 0; index < THREADS; index++) {
        pthread_join(threads[index], &out_entries[index]);
        assert_ptr_equal(out_entries[index], out_entries[0]);
    }
}

static void threads_that_miss_together_make_one_entry(void **state)
{
    void *found_codes[THREADS];
    void *found_weights[THREADS];

    race(race_for_code, found_codes);
    race(race_for_weights, found_weights);
    assert_int_equal(made, 2);
    for (int index = 0; index < THREADS; index++) {
        code_unref(found_codes[index]);
        buffer_unref(found_weights[index]);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(colliding_keys_keep_their_own_entries_in_place),
        TEST(the_code_used_longest_ago_is_evicted),
        TEST(code_in_use_outlives_its_eviction),
        TEST(a_short_budget_evicts_code),
        TEST(a_failure_is_not_remembered),
        TEST(adopted_weights_are_not_copied),
        TEST(threads_that_miss_together_make_one_entry),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
