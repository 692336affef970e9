#include "daemon/repository/warmup_input.h"

#include "base/packed.h"

#include <string.h>

/* An element is the low bytes of these. */
static uint64_t bits_of_one(enum dtype dtype)
{
    static const uint64_t bits[DTYPE_COUNT] = {
        [DTYPE_F16] = 0x3c00,
        [DTYPE_BF16] = 0x3f80,
        [DTYPE_F32] = 0x3f800000,
        [DTYPE_F64] = 0x3ff0000000000000,
        [DTYPE_STRING] = (uint64_t)'1' << 32 | 1, /* After its length. */
    };

    return bits[dtype] ?: 1;
}

static void write_elements(struct packed_writer *writer, enum dtype dtype, const struct shape *shape,
                           bool ones)
{
    const uint64_t element = ones ? bits_of_one(dtype) : 0;
    const size_t element_bytes = dtype == DTYPE_STRING ? sizeof(uint32_t) + ones : dtype_size(dtype);
    const size_t bytes = (size_t)shape_count(shape) * element_bytes;
    const size_t start = writer->position;

    packed_write_bytes(writer, &element, MIN(element_bytes, bytes));
    for (size_t done = element_bytes; writer->data && done < bytes; done *= 2)
        packed_write_bytes(writer, writer->data + start, MIN(done, bytes - done));
    writer->position = start + bytes;
}

static void write_value(struct packed_writer *writer, const struct port *port, const struct shape *shape,
                        bool ones)
{
    if (port->kind == PORT_MAP || port->kind == PORT_MAP_SEQUENCE) {
        packed_write_head(writer, PACKED_MAP, DTYPE_NONE, &(struct shape){ 0 });
        packed_write_head(writer, PACKED_TENSOR, port->key_dtype, &SHAPE(0));
        packed_write_head(writer, PACKED_TENSOR, port->dtype,
                          port->kind == PORT_MAP ? &SHAPE(0) : &SHAPE(1, 0));
        return;
    }
    if (port->kind == PORT_SEQUENCE)
        packed_write_head(writer, PACKED_SEQUENCE, port->dtype, &SHAPE(1));
    if (!port_is_plain(port))
        packed_write_head(writer, PACKED_TENSOR, port->dtype, shape);
    write_elements(writer, port->dtype, shape, ones);
}

status *warmup_input_make(const struct port *port, const struct shape *shape, bool ones,
                          struct view *out_view)
{
    struct packed_writer counter = { 0 };

    if (port_is_plain(port)) {
        TRY(view_init_pooled(out_view, port->dtype, shape));
    } else {
        write_value(&counter, port, shape, ones);
        TRY(packed_check_bytes(counter.position));
        TRY(view_init_pooled(out_view, DTYPE_PACKED, &SHAPE((int64_t)counter.position)));
    }
    write_value(&(struct packed_writer){ view_data(out_view) }, port, shape, ones);
    return NULL;
}
