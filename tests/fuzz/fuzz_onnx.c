/* Takes a model from its bytes through loading, planning and running, with and without optimisation.
 * Any error is fine but an internal one. A step that never yields shows as a time-out. */
#include "base/clock.h"
#include "base/half.h"
#include "base/packed.h"
#include "engine/engine.h"
#include "tests/fuzz/onnx_mutator.h"

#include <stdio.h>

#define MEMORY_LIMIT_BYTES (48 * MIB)
#define RUN_LIMIT_NS 30000000

enum {
    MAX_INPUT_ELEMENTS = 1 << 16
};

size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t capacity);

static struct engine *engine;

/* Consumes `outcome`, and says whether it was a success. */
static bool succeeded(status *outcome)
{
    if (status_code(outcome) == STATUS_INTERNAL) {
        fprintf(stderr, "internal error: %s\n", status_message(outcome));
        abort();
    }
    return status_consume(outcome);
}

/* Small numbers, most of which are valid as indices, axes and sizes. */
static void fill(const struct view *view, size_t salt)
{
    static const int64_t numbers[] = { 1, 0, 2, 1, 1, 0, 3, 1, -1, 2, 0 };

    for (size_t index = 0; index < (size_t)shape_count(&view->shape); index++) {
        int64_t bits = numbers[(index + salt) % ARRAY_COUNT(numbers)];

        if (view->dtype == DTYPE_F64)
            memcpy(&bits, &(double){ (double)bits }, sizeof bits);
        else if (view->dtype == DTYPE_F32)
            bits = f32_bits((float)bits);
        else if (view->dtype == DTYPE_F16)
            bits = f32_to_f16((float)bits);
        memcpy((char *)view_data(view) + index * dtype_size(view->dtype), &bits, dtype_size(view->dtype));
    }
}

/* The pool would round the size up, and hide an access past the end. */
static status *make_tensor(void *context, size_t index, enum dtype dtype, const struct shape *shape,
                           struct view *out_view)
{
    SCOPED(buffer_unref) struct buffer *buffer = NULL;

    TRY(buffer_new(MEMORY_TENSORS, shape_bytes(shape, dtype), &buffer));
    return view_init(out_view, buffer, 0, dtype, shape);
}

static void pack_tensor(struct packed_writer *writer, enum dtype dtype, const struct shape *shape,
                        size_t salt)
{
    static const char *const strings[] = { "1", "", "-2.5", "a b", "1", "\xc3\xa9\xff" };

    packed_write_head(writer, PACKED_TENSOR, dtype, shape);
    for (size_t index = 0; index < (size_t)shape_count(shape); index++) {
        const char *string = strings[(index + salt) % ARRAY_COUNT(strings)];

        if (dtype == DTYPE_STRING)
            packed_write_string(writer, string, strlen(string));
        else
            packed_write_bytes(writer, &(uint64_t){ index % 2 }, dtype_size(dtype));
    }
}

static void pack_value(struct packed_writer *writer, const struct port *port, const struct shape *shape,
                       size_t salt)
{
    if (port->kind == PORT_TENSOR) {
        pack_tensor(writer, port->dtype, shape, salt);
    } else if (port->kind == PORT_SEQUENCE) {
        packed_write_head(writer, PACKED_SEQUENCE, port->dtype, &SHAPE(salt % 3));
        for (size_t index = 0; index < salt % 3; index++)
            pack_tensor(writer, port->dtype, shape, salt + index);
    } else {
        packed_write_head(writer, PACKED_MAP, DTYPE_NONE, &(struct shape){ 0 });
        pack_tensor(writer, port->key_dtype, &SHAPE(3), salt);
        pack_tensor(writer, port->dtype, port->kind == PORT_MAP ? &SHAPE(3) : &SHAPE(2, 3), salt);
    }
}

/* One in three has a byte spoilt, as a client could. */
static status *make_packed(const struct port *port, const struct shape *shape, size_t salt,
                           struct view *out_view)
{
    struct packed_writer counter = { 0 };

    pack_value(&counter, port, shape, salt);
    TRY(make_tensor(NULL, 0, DTYPE_PACKED, &SHAPE((int64_t)counter.position), out_view));
    pack_value(&(struct packed_writer){ view_data(out_view) }, port, shape, salt);
    if (salt % 3 == 0)
        ((uint8_t *)view_data(out_view))[salt / 3 % counter.position] ^= (uint8_t)(1 << salt / 7 % 8);
    return NULL;
}

static status *make_input(const struct port *port, size_t salt, struct view *out_view)
{
    struct shape shape = port->has_shape ? port->shape : SHAPE(2, 3);

    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] < 0)
            shape.dims[axis] = (int64_t)(salt % 4);
    }
    TRY(shape_check(&shape));
    REQUIRE(shape_count(&shape) <= MAX_INPUT_ELEMENTS, "the input is too large to be worth running");
    if (port_may_be_omitted(port) && salt % 5 == 0)
        return NULL;
    if (!port_is_plain(port))
        return make_packed(port, &shape, salt, out_view);
    TRY(make_tensor(NULL, 0, port->dtype, &shape, out_view));
    fill(out_view, salt);
    return NULL;
}

static bool is_overdue(void *deadline_ns)
{
    return clock_now_ns() > *(int64_t *)deadline_ns;
}

static status *run_on(struct model *model, const struct view *inputs)
{
    SCOPED(run_free) struct run *run = NULL;
    SCOPED_FINI(text_fini) struct text trace = { 0 };
    int64_t deadline_ns = clock_now_ns() + RUN_LIMIT_NS;

    TRY(run_new(model, &(struct run_options){ .inputs = inputs, .place_output = make_tensor, .trace = true },
                &run));
    run_advance(&run, 1, &(struct run_turn){ 1, is_overdue, &deadline_ns });
    return run_state(run) == RUN_FAILED ? status_clone(run_error(run)) : run_trace_json(run, &trace);
}

static status *run_model(struct model *model, size_t salt)
{
    const struct model_info *info = model_info(model);
    SCOPED(free) struct view *inputs = calloc(info->input_count + 1, sizeof *inputs);
    status *outcome = NULL;

    TRY_ALLOC(inputs);
    for (size_t index = 0; !outcome && index < info->input_count; index++)
        outcome = make_input(&info->inputs[index], salt, &inputs[index]);
    if (!outcome)
        outcome = run_on(model, inputs);
    for (size_t index = 0; index < info->input_count; index++)
        view_fini(&inputs[index]);
    return outcome;
}

static status *load_and_run(const uint8_t *data, size_t bytes, bool optimize)
{
    SCOPED(model_unref) struct model *model = NULL;
    SCOPED_FINI(text_fini) struct text dump = { 0 };
    uint8_t identity[MODEL_IDENTITY_BYTES];
    struct model_source *source;

    TRY(model_source_open_bytes(data, bytes, &source));
    succeeded(model_source_identity(source, identity));
    TRY(model_load_take(engine, source,
                        &(struct model_options){ .optimize = optimize, .feeds_defaults = bytes % 2 },
                        &model));
    model_infer_outputs(model);
    TRY(model_dump(model, &dump));
    succeeded(run_model(model, bytes));
    return NULL;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    engine_thread_init(1);
    budget_set_limit(MEMORY_LIMIT_BYTES);
    if (!succeeded(engine_new(&(struct engine_options){ 0 }, &engine)))
        abort();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    if (succeeded(load_and_run(data, bytes, true)))
        succeeded(load_and_run(data, bytes, false));
    if (budget_stats().bytes[MEMORY_MODEL] > 0) {
        fprintf(stderr, "the budget is still charged for a model that is gone\n");
        abort();
    }
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t capacity, unsigned seed)
{
    size_t mutated = seed % 8 ? onnx_mutate(data, bytes, capacity, seed) : 0;

    return mutated ?: LLVMFuzzerMutate(data, bytes, capacity);
}
