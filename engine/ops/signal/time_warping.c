/* DynamicTimeWarping finds the cheapest path from a matrix's first cell to its last, as Whisper does to give
 * words their times. The path's length depends on the data. So WarpingPath writes it at the end of a matrix
 * that holds the longest path, with -1 in front, and Compress drops those. */
#include "engine/ops/real.h"
#include "engine/ops/shape_formula.h"

#include <math.h>

enum {
    PHASE_COSTS,
    PHASE_TRACE,
};

enum move {
    MOVE_DOWN = 1,
    MOVE_ACROSS = 2,
};

struct search {
    int64_t row; /* Where the trace has come to. */
    int64_t column;
    float diagonal; /* The cost above and before the next cell. */
    float costs[];  /* Of the latest cell in each column. After them is each cell's move, in a byte. */
};

static status *infer(struct op_call *call)
{
    const struct tensor *x = &call->inputs[0];
    int64_t longest = tensor_count(x) ? tensor_dim_from_end(x, 1) + tensor_dim_from_end(x, 2) - 1 : 0;

    TRY(expect_dtype(x, "the input", DTYPE_F32));
    TRY(expect_rank(x, "the input", 2, 3));
    REQUIRE(tensor_dim_from_end(x, 3) == 1, "shape %s is not one matrix", shape_text(&x->shape).text);
    if (longest > INT32_MAX)
        return TOO_LARGE("shape %s is too large for a path of int32", shape_text(&x->shape).text);
    op_set_output(call, 0, DTYPE_I32, &SHAPE(2, longest));
    return NULL;
}

static status *lower(struct op_call *call)
{
    const struct tensor *x = &call->inputs[0];

    call->temporary_bytes =
        sizeof(struct search) + (size_t)tensor_dim_from_end(x, 1) * sizeof(float) + (size_t)tensor_count(x);
    op_add_phase(call, OP_SERIAL, tensor_count(x), 5 * COST_SCALAR_NS);
    op_add_phase(call, OP_SERIAL, call->outputs[0].shape.dims[1], 5 * COST_SCALAR_NS);
    return NULL;
}

/* Any tie counts as a move across, as in Whisper. */
static uint8_t reach_cell(struct search *search, int64_t row, int64_t column, float cost)
{
    float edge = row == 0 && column == 0 ? 0 : INFINITY;
    float diagonal = row > 0 && column > 0 ? search->diagonal : edge;
    float above = row > 0 ? search->costs[column] : INFINITY;
    float before = column > 0 ? search->costs[column - 1] : INFINITY;
    uint8_t move = MOVE_ACROSS;

    if (diagonal < above && diagonal < before)
        move = MOVE_DOWN | MOVE_ACROSS;
    else if (above < diagonal && above < before)
        move = MOVE_DOWN;
    search->diagonal = above;
    search->costs[column] = cost + (move == MOVE_ACROSS ? before : move == MOVE_DOWN ? above : diagonal);
    search->row = row;
    search->column = column;
    return move;
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    struct search *search = work->temporary;
    const float *costs = call->inputs[0].data;
    int64_t columns = tensor_dim_from_end(&call->inputs[0], 1);
    int64_t longest = call->outputs[0].shape.dims[1];
    uint8_t *moves = (uint8_t *)(search->costs + columns);
    int32_t *path = call->outputs[0].data;

    for (int64_t unit = work->begin; unit < work->end; unit++) {
        if (work->phase == PHASE_COSTS) {
            moves[unit] = reach_cell(search, unit / columns, unit % columns, costs[unit]);
            continue;
        }

        bool inside = search->row >= 0 && search->column >= 0;
        uint8_t move = inside ? moves[search->row * columns + search->column] : 0;
        path[longest - 1 - unit] = inside ? (int32_t)search->row : -1;
        path[2 * longest - 1 - unit] = (int32_t)search->column;
        search->row -= (move & MOVE_DOWN) != 0;
        search->column -= (move & MOVE_ACROSS) != 0;
    }
    return NULL;
}

static status *expand(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *path = BUILD(&builder, "WarpingPath", node->inputs[0]);
    struct value *taken = BUILD(&builder, "GreaterOrEqual", build_slice(&builder, path, 0, 0, 1, 1),
                                build_scalar(&builder, DTYPE_I32, 0));

    return BUILD_REPLACE(&builder, BUILD_ON_AXIS(&builder, "Compress", 1, path, taken));
}

static const struct op op_warping_path = {
    .min_inputs = 1, .max_inputs = 1, .infer = infer, .lower = lower, .run = run
};

OP_ROWS({ DOMAIN_MICROSOFT, "DynamicTimeWarping", 1, 1, FORMULA(1, 1, expand) },
        { DOMAIN_INTERNAL, "WarpingPath", 1, OPSET_MAX, &op_warping_path });
