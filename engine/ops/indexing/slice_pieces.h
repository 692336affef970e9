/* For operators whose output is a series of equal slices, each copied from somewhere in an input. A run
 * yields only between units, so a unit is a slice, or a piece of a large one. */
#pragma once

#include "engine/ops/indexing/index.h"

#define SLICE_PIECE_BYTES MIB

static inline int64_t slice_pieces(size_t slice_bytes)
{
    return divide_up((int64_t)slice_bytes, SLICE_PIECE_BYTES);
}

static inline void add_slices_phase(struct op_call *call, int64_t slices, size_t slice_bytes)
{
    op_add_phase(call, OP_PARALLEL, slices * slice_pieces(slice_bytes),
                 item_cost_ns(MIN(slice_bytes, SLICE_PIECE_BYTES)));
}

/* The output's slice that a unit belongs to. */
static inline int64_t slice_of_unit(int64_t unit, size_t slice_bytes)
{
    return slice_bytes <= SLICE_PIECE_BYTES ? unit : unit / slice_pieces(slice_bytes);
}

/* Copies a unit's part of slice `source` of the first input to the output. */
static inline void copy_slice_piece(const struct op_call *call, int64_t unit, int64_t source,
                                    size_t slice_bytes)
{
    int64_t slice = slice_of_unit(unit, slice_bytes);
    size_t done = (size_t)(unit - slice * slice_pieces(slice_bytes)) * SLICE_PIECE_BYTES;

    copy_item((char *)call->outputs[0].data + (size_t)slice * slice_bytes + done,
              (const char *)call->inputs[0].data + (size_t)source * slice_bytes + done,
              MIN(slice_bytes - done, SLICE_PIECE_BYTES));
}
