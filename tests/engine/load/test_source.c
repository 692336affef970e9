/* A model's identity, files that change while they are read, and loads that are cancelled. */
/* LDFLAGS: -Wl,--wrap=pread,--wrap=__pread_chk */
#include "engine/engine.h"
#include "tests/support/unit.h"

#include <sys/mman.h>
#include <sys/stat.h>

enum {
    /* Several of the reader's chunks. */
    WEIGHT_BYTES = 1 << 20
};

/* ---- y = Add(x, w), with float weights whose bytes are all equal ---- */

static void put_varint(struct text *out, uint64_t value)
{
    for (; value > 0x7f; value >>= 7)
        text_append(out, &(uint8_t){ (value & 0x7f) | 0x80 }, 1);
    text_append(out, &(uint8_t){ (uint8_t)value }, 1);
}

static void put_number(struct text *out, uint64_t field, uint64_t value)
{
    put_varint(out, field << 3);
    put_varint(out, value);
}

static void put_bytes(struct text *out, uint64_t field, const void *data, size_t bytes)
{
    put_varint(out, field << 3 | 2);
    put_varint(out, bytes);
    text_append(out, data, bytes);
}

#define PUT_LITERAL(out, field, literal) put_bytes(out, field, literal, sizeof(literal) - 1)

static const char *weights_of(uint8_t fill)
{
    static char weights[WEIGHT_BYTES];

    return memset(weights, fill, sizeof weights);
}

static void put_weights(struct text *graph, uint8_t fill, bool external)
{
    SCOPED_FINI(text_fini) struct text tensor = { 0 };

    put_number(&tensor, 1, WEIGHT_BYTES / sizeof(float));
    put_number(&tensor, 2, DTYPE_F32);
    PUT_LITERAL(&tensor, 8, "w");
    if (external) {
        PUT_LITERAL(&tensor, 13, "\n\10location\22\4data");
        put_number(&tensor, 14, 1);
    } else {
        put_bytes(&tensor, 9, weights_of(fill), WEIGHT_BYTES);
    }
    put_bytes(graph, 5, tensor.data, tensor.length);
}

static struct text model_bytes(uint8_t fill, bool external)
{
    SCOPED_FINI(text_fini) struct text graph = { 0 };
    struct text model = { 0 };

    PUT_LITERAL(&graph, 1, "\n\1x\n\1w\22\1y\42\3Add");
    put_weights(&graph, fill, external);
    PUT_LITERAL(&graph, 11, "\n\1x\22\4\n\2\10\1");
    PUT_LITERAL(&graph, 12, "\n\1y\22\4\n\2\10\1");
    put_bytes(&model, 7, graph.data, graph.length);
    PUT_LITERAL(&model, 8, "\20\21");
    return model;
}

static int file_of(const void *data, size_t bytes)
{
    int fd = memfd_create("model", MFD_CLOEXEC);

    assert_int_equal(write(fd, data, bytes), bytes);
    /* Long ago, so that a write shows whatever the clock's resolution. */
    assert_int_equal(futimens(fd, (struct timespec[]){ { .tv_sec = 1 }, { .tv_sec = 1 } }), 0);
    return fd;
}

static struct model_source *source_of(uint8_t fill, bool external)
{
    SCOPED_FINI(text_fini) struct text model = model_bytes(fill, external);
    struct model_source *source = NULL;

    assert_ok(model_source_open_bytes(model.data, model.length, &source));
    return source;
}

/* ---- Another process that edits the file between two reads ---- */

static void (*edit)(int fd);
static int reads_before_edit;

/* NOLINTBEGIN(bugprone-reserved-identifier) */
ssize_t __real_pread(int fd, void *data, size_t bytes, off_t offset);

ssize_t __wrap_pread(int fd, void *data, size_t bytes, off_t offset)
{
    if (edit && reads_before_edit-- == 0)
        TAKE(edit)(fd);
    return __real_pread(fd, data, bytes, offset);
}

ssize_t __wrap___pread_chk(int fd, void *data, size_t bytes, off_t offset, size_t capacity)
{
    return __wrap_pread(fd, data, bytes, offset);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void cut_short(int fd)
{
    assert_int_equal(ftruncate(fd, WEIGHT_BYTES / 2), 0);
}

static void overwrite(int fd)
{
    assert_int_equal(pwrite(fd, "edit", 4, WEIGHT_BYTES / 2), 4);
}

static void test_a_file_that_changes_while_it_is_read_is_refused(void **state)
{
    SCOPED_FINI(text_fini) struct text model = model_bytes(1, false);

    for (int round = 0; round < 16; round++) {
        bool external = round & 1;
        SCOPED(model_source_free) struct model_source *source = external ? source_of(0, true) : NULL;
        SCOPED(close)
        int fd = external ? file_of(weights_of(1), WEIGHT_BYTES) : file_of(model.data, model.length);

        edit = round & 2 ? cut_short : overwrite;
        reads_before_edit = round / 4;
        assert_fails(external ? model_source_read_external(source, 0, fd) : model_source_open(fd, &source),
                     STATUS_INVALID_ARGUMENT, "changed while it was being read");
    }
    assert_int_equal(budget_stats().bytes[MEMORY_MODEL], 0);
}

/* ---- Identity ---- */

struct identity {
    uint8_t bytes[MODEL_IDENTITY_BYTES];
};

static struct identity identity_take(struct model_source *source)
{
    struct identity identity;

    assert_ok(model_source_identity(source, identity.bytes));
    model_source_free(source);
    return identity;
}

static void test_identity_follows_every_byte_and_not_the_way_in(void **state)
{
    SCOPED_FINI(text_fini) struct text model = model_bytes(1, false);
    SCOPED(close) int fd = file_of(model.data, model.length);
    struct identity original = identity_take(source_of(1, false));
    struct model_source *source = NULL;

    assert_ok(model_source_open(fd, &source));
    assert_memory_equal(identity_take(source).bytes, original.bytes, MODEL_IDENTITY_BYTES);
    /* The graph around the weights, with both of their ends. */
    for (size_t step = 0; step < 128; step++) {
        size_t position = step < 64 ? step : model.length - 128 + step;

        model.data[position] ^= 1;
        if (status_consume(model_source_open_bytes(model.data, model.length, &source)))
            assert_memory_not_equal(identity_take(source).bytes, original.bytes, MODEL_IDENTITY_BYTES);
        model.data[position] ^= 1;
    }
}

static struct identity identity_with_external(uint8_t fill)
{
    struct model_source *source = source_of(0, true);
    SCOPED(close) int fd = file_of(weights_of(fill), WEIGHT_BYTES);
    struct identity unread;

    assert_string_equal(model_source_external_name(source, 0), "data");
    assert_fails(model_source_identity(source, unread.bytes), STATUS_INVALID_ARGUMENT, "\"data\"");
    assert_ok(model_source_read_external(source, 0, fd));
    return identity_take(source);
}

static void test_identity_covers_external_data(void **state)
{
    struct identity first = identity_with_external(1);

    assert_memory_equal(identity_with_external(1).bytes, first.bytes, MODEL_IDENTITY_BYTES);
    assert_memory_not_equal(identity_with_external(2).bytes, first.bytes, MODEL_IDENTITY_BYTES);
}

/* ---- Loading ---- */

static void test_equal_constants_are_held_once(void **state)
{
    SCOPED(engine_free) struct engine *engine = NULL;
    struct model *models[3];

    assert_ok(engine_new(&(struct engine_options){ 0 }, &engine));
    for (size_t index = 0; index < ARRAY_COUNT(models); index++)
        assert_ok(model_load_take(engine, source_of(index == 2, false), &(struct model_options){ 0 },
                                  &models[index]));
    assert_int_equal(budget_stats().bytes[MEMORY_WEIGHTS], 2 * WEIGHT_BYTES);
    assert_true(budget_stats().bytes[MEMORY_MODEL] < WEIGHT_BYTES / 4);
    for (size_t index = 0; index < ARRAY_COUNT(models); index++) {
        assert_int_equal(model_weight_bytes(models[index]), WEIGHT_BYTES);
        model_unref(models[index]);
    }
    assert_int_equal(budget_stats().bytes[MEMORY_WEIGHTS] + budget_stats().bytes[MEMORY_MODEL], 0);
}

static void test_a_cancelled_load_leaves_nothing(void **state)
{
    SCOPED(engine_free) struct engine *engine = NULL;
    atomic_bool cancel = true;
    struct model *model = NULL;

    assert_ok(engine_new(&(struct engine_options){ 0 }, &engine));
    assert_fails(
        model_load_take(engine, source_of(1, false), &(struct model_options){ .cancel = &cancel }, &model),
        STATUS_CANCELLED, "cancelled");
    assert_int_equal(budget_stats().bytes[MEMORY_MODEL], 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_file_that_changes_while_it_is_read_is_refused),
        cmocka_unit_test(test_identity_follows_every_byte_and_not_the_way_in),
        cmocka_unit_test(test_identity_covers_external_data),
        cmocka_unit_test(test_equal_constants_are_held_once),
        cmocka_unit_test(test_a_cancelled_load_leaves_nothing),
    };

    engine_thread_init(1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
