/* The model's edge, for the inputs and outputs that are no plain tensors. The importer puts Unpack after each
 * such input and Pack before each such output, so the rest of the engine sees only tensors of bytes there.
 * Both check the value against its port, and widen or narrow 16-bit floats. */
#include "base/packed.h"
#include "engine/kernels/map/convert.h"
#include "engine/ops/control/datum.h"
#include "engine/ops/control/slices.h"

/* Each of these takes about a millisecond. */
#define SLICE_BYTES (4 * MIB)
#define SLICE_ITEMS 32768

static status *parse_port(const struct node *node, void *params)
{
    const struct graph *graph = node->graph;
    const struct port *const *ports =
        node_is(node, "Unpack") ? graph->declared_inputs : graph->declared_outputs;

    *(const struct port **)params = ports[node_int(node, "port", 0)];
    return NULL;
}

static const struct port *port_of(const struct op_eval *eval)
{
    return *(const struct port *const *)eval->params;
}

/* Inside a graph, 16-bit floats are f32. */
static enum dtype inner_type(enum dtype dtype)
{
    return dtype == DTYPE_F16 || dtype == DTYPE_BF16 ? DTYPE_F32 : dtype;
}

static bool is_of_maps(const struct port *port)
{
    return port->kind == PORT_MAP || port->kind == PORT_MAP_SEQUENCE;
}

/* The type that the port declares for the `index`th tensor of its value. */
static enum dtype declared_type(const struct port *port, size_t index)
{
    return is_of_maps(port) && index == MAP_KEYS ? port->key_dtype : port->dtype;
}

static enum packed_kind packed_kind_of(const struct port *port)
{
    if (is_of_maps(port))
        return PACKED_MAP;
    return port->kind == PORT_SEQUENCE ? PACKED_SEQUENCE : PACKED_TENSOR;
}

/* ---- Unpack ---- */

struct unpacking {
    struct packed_reader reader;
    size_t tensor_count;
    size_t finished;    /* Tensors. */
    struct view tensor; /* The one in hand. */
    int64_t filled;     /* Its strings so far. */
};

static status *copy_numbers(const struct port *port, size_t index, const struct packed_head *head,
                            const void *data, struct view *out_view)
{
    TRY(view_init_pooled(out_view, inner_type(declared_type(port, index)), &head->shape));
    if (shape_count(&head->shape) > 0)
        convert_elements(view_data(out_view), out_view->dtype, data, head->dtype, shape_count(&head->shape));
    return NULL;
}

/* A client's maps and empty lists have no element type of their own. */
static bool is_convertible(const struct port *port, const struct packed_head *head, enum dtype expected)
{
    bool fits = dtype_is_float(expected) ? dtype_is_plain(head->dtype)
                                         : dtype_is_integer(expected) && dtype_is_integer(head->dtype);

    return shape_count(&head->shape) == 0 || (is_of_maps(port) && fits);
}

static status *begin_value(struct op_eval *eval, struct unpacking *state)
{
    static const char *const kinds[] = { "nothing", "a tensor", "a sequence", "a map" };
    const struct port *port = port_of(eval);
    const struct view *packed = &eval->inputs[0].view;
    struct packed_head head;

    TRY(packed_check_bytes(view_bytes(packed)));
    state->reader = (struct packed_reader){ view_data(packed), view_bytes(packed) };
    TRY(packed_read_head(&state->reader, &head));
    if (head.kind == PACKED_NONE && port_may_be_omitted(port))
        return NULL;
    REQUIRE(head.kind == packed_kind_of(port), "expected %s, got %s", port_type_text(port).text,
            kinds[head.kind]);
    if (head.kind == PACKED_TENSOR) {
        state->reader.position = 0;
        state->tensor_count = 1;
        return NULL;
    }
    state->tensor_count = head.kind == PACKED_MAP ? 2 : (size_t)head.shape.dims[0];
    return datum_init_sequence(&eval->outputs[0],
                               head.kind == PACKED_MAP ? DTYPE_NONE : inner_type(port->dtype));
}

static status *begin_tensor(const struct port *port, struct unpacking *state)
{
    enum dtype expected = declared_type(port, state->finished);
    struct packed_head head;

    TRY(packed_read_tensor_head(&state->reader, &head));
    REQUIRE(head.dtype == expected || is_convertible(port, &head, expected), "expected %s, got %s",
            dtype_name(expected), dtype_name(head.dtype));
    if (port->kind == PORT_TENSOR)
        TRY(port_check_shape(port, &head.shape));
    state->filled = 0;
    if (expected == DTYPE_STRING)
        return view_init_pooled(&state->tensor, DTYPE_STRING, &head.shape);
    state->filled = shape_count(&head.shape);
    return copy_numbers(port, state->finished, &head, packed_read_numbers(&state->reader, &head),
                        &state->tensor);
}

static status *end_tensor(struct op_eval *eval, struct unpacking *state)
{
    SCOPED_FINI(view_fini) struct view tensor = state->tensor;
    struct datum *output = &eval->outputs[0];
    size_t index = state->finished++;

    state->tensor = (struct view){ 0 };
    if (!output->sequence) {
        output->view = view_clone(&tensor);
        return NULL;
    }
    if (!is_of_maps(port_of(eval)) || index == MAP_KEYS)
        return sequence_insert(output->sequence, index, &tensor);

    SCOPED_FINI(datum_fini) struct datum keys = datum_take(output);

    return datum_init_map(output, &keys.sequence->items[MAP_KEYS], &tensor);
}

static status *unpack_slice(struct op_eval *eval, struct unpacking *state)
{
    if (!state->reader.data)
        TRY(begin_value(eval, state));

    size_t end = state->reader.position + SLICE_BYTES;

    for (int step = 0; state->finished < state->tensor_count; step++) {
        const char *bytes;
        size_t length;

        eval->again = step == SLICE_ITEMS || state->reader.position > end;
        if (eval->again)
            break;
        if (!state->tensor.buffer) {
            TRY(begin_tensor(port_of(eval), state));
        } else if (state->filled < shape_count(&state->tensor.shape)) {
            TRY(packed_read_string(&state->reader, &bytes, &length));
            TRY(string_store_add(eval->strings, bytes, length,
                                 (string_ref *)view_data(&state->tensor) + state->filled++));
        } else {
            TRY(end_tensor(eval, state));
        }
    }
    return NULL;
}

/* A plain tensor stands for itself, or for the sequence of its slices along the first axis. */
static status *unpack_plain(struct op_eval *eval, struct unpacking *state)
{
    const struct port *port = port_of(eval);
    const struct view *given = &eval->inputs[0].view;
    struct datum *output = &eval->outputs[0];

    if (!state->tensor.buffer && given->dtype != inner_type(port->dtype))
        TRY(copy_numbers(port, 0, &(struct packed_head){ PACKED_TENSOR, given->dtype, given->shape },
                         view_data(given), &state->tensor));
    else if (!state->tensor.buffer)
        state->tensor = view_clone(given);
    if (port->kind == PORT_TENSOR) {
        output->view = view_clone(&state->tensor);
        return NULL;
    }
    if (!output->sequence)
        TRY(datum_init_sequence(output, state->tensor.dtype));
    for (int step = 0; step < SLICE_ITEMS && state->filled < given->shape.dims[0]; step++) {
        SCOPED_FINI(view_fini) struct view item = { 0 };

        TRY(slice_out_one(&state->tensor, 0, state->filled++, &item));
        TRY(sequence_insert(output->sequence, output->sequence->count, &item));
    }
    eval->again = state->filled < given->shape.dims[0];
    return NULL;
}

/* The second input is the default, for an input that has one. */
static status *eval_unpack(struct op_eval *eval)
{
    const struct view *given = &eval->inputs[0].view;

    if (given->buffer)
        TRY_CONTEXT((given->dtype == DTYPE_PACKED ? unpack_slice : unpack_plain)(eval, eval->state),
                    "input \"%s\"", port_of(eval)->name);
    if (!eval->again && !datum_is_present(&eval->outputs[0]) && eval_input(eval, 1))
        eval->outputs[0] = datum_take(&eval->inputs[1]);
    return NULL;
}

static void release_unpacking(void *state)
{
    view_fini(&((struct unpacking *)state)->tensor);
}

/* ---- Pack ---- */

static status *pack_tensor(struct packed_writer *writer, const struct view *tensor, enum dtype declared)
{
    int64_t count = shape_count(&tensor->shape);

    REQUIRE(tensor->dtype == inner_type(declared), "it is declared as %s, but the graph computes %s",
            dtype_name(declared), dtype_name(tensor->dtype));
    packed_write_head(writer, PACKED_TENSOR, declared, &tensor->shape);
    if (declared != DTYPE_STRING) {
        if (writer->data)
            convert_elements(writer->data + writer->position, declared, view_data(tensor), tensor->dtype,
                             count);
        writer->position += shape_bytes(&tensor->shape, declared);
    }
    for (int64_t index = 0; declared == DTYPE_STRING && index < count && writer->position <= PACKED_MAX_BYTES;
         index++) {
        string_ref string = ((const string_ref *)view_data(tensor))[index];

        packed_write_string(writer, string_bytes(string), string_length(string));
    }
    return packed_check_bytes(writer->position);
}

static enum port_kind kind_of(const struct datum *datum)
{
    if (!datum->sequence)
        return PORT_TENSOR;
    if (!datum->sequence->is_map)
        return PORT_SEQUENCE;
    return datum->sequence->items[MAP_VALUES].shape.rank == 1 ? PORT_MAP : PORT_MAP_SEQUENCE;
}

static status *pack_value(struct packed_writer *writer, const struct datum *datum, const struct port *port)
{
    const struct sequence *sequence = datum->sequence;

    if (!datum_is_present(datum) && port->is_optional) {
        packed_write_head(writer, PACKED_NONE, DTYPE_NONE, &(struct shape){ 0 });
        return NULL;
    }
    REQUIRE(datum_is_present(datum) && kind_of(datum) == port->kind,
            "it is declared as %s, but the graph computes another kind of value", port_type_text(port).text);
    if (!sequence)
        return pack_tensor(writer, &datum->view, port->dtype);
    if (sequence->is_map)
        packed_write_head(writer, PACKED_MAP, DTYPE_NONE, &(struct shape){ 0 });
    else
        packed_write_head(writer, PACKED_SEQUENCE, port->dtype, &SHAPE((int64_t)sequence->count));
    for (size_t index = 0; index < sequence->count; index++)
        TRY(pack_tensor(writer, &sequence->items[index], declared_type(port, index)));
    return NULL;
}

static status *pack(struct op_eval *eval)
{
    const struct port *port = port_of(eval);
    const struct view *given = &eval->inputs[0].view;
    struct view *output = &eval->outputs[0].view;
    struct packed_writer counter = { 0 };

    /* An optional that holds numbers is just that tensor. */
    if (given->buffer && port_is_plain(port) && given->dtype == inner_type(port->dtype)) {
        TRY(view_init_pooled(output, port->dtype, &given->shape));
        convert_elements(view_data(output), port->dtype, view_data(given), given->dtype,
                         shape_count(&given->shape));
        return NULL;
    }
    TRY(pack_value(&counter, &eval->inputs[0], port));
    TRY(view_init_pooled(output, DTYPE_PACKED, &SHAPE((int64_t)counter.position)));
    return pack_value(&(struct packed_writer){ view_data(output) }, &eval->inputs[0], port);
}

static status *eval_pack(struct op_eval *eval)
{
    return status_context(pack(eval), "output \"%s\"", port_of(eval)->name);
}

static const struct op op_unpack = {
    .min_inputs = 1,
    .max_inputs = 2,
    .string_inputs = OP_INPUT(1),
    .params_bytes = sizeof(struct port *),
    .parse = parse_port,
    .eval = eval_unpack,
    .eval_release = release_unpacking,
    .eval_state_bytes = sizeof(struct unpacking),
};

static const struct op op_pack = {
    .min_inputs = 1,
    .max_inputs = 1,
    .string_inputs = OP_INPUT(0),
    .params_bytes = sizeof(struct port *),
    .parse = parse_port,
    .eval = eval_pack,
};

OP_ROWS({ DOMAIN_INTERNAL, "Unpack", 1, OPSET_MAX, &op_unpack, "port" },
        { DOMAIN_INTERNAL, "Pack", 1, OPSET_MAX, &op_pack, "port" });
