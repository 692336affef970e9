#include "engine/ops/reduce/reduction.h"

#include "engine/kernels/map/convert.h"
#include "engine/kernels/map/copy_tile.h"

#include <string.h>

/* A phase shortens the axis at least TILE_ELEMENTS / MIN_COLUMNS times, so that OP_MAX_PHASES of them are
 * enough for the largest tensor. */
enum {
    TILE_ELEMENTS = 32768,
    MIN_COLUMNS = 64,
    MAX_RESULTS = 1024,
};

static const double TILE_NS = 30;
static const double RESULT_NS = 2;
static const double EXPONENTIAL_NS = 0.7;

struct stage {
    struct axis_split split;
    struct fold_block tile; /* The largest. */
    int64_t pieces;         /* Along the axis. */
    size_t results_offset;  /* In the temporary, as are the rows that won. */
    size_t rows_offset;
};

struct reduction {
    struct reduce_request request;
    enum dtype stored;
    enum dtype compute;
    struct stage stages[OP_MAX_PHASES];
};

static bool is_reduced(const struct reduce_request *request, int axis)
{
    return request->axes >> axis & 1;
}

static bool gives_index(const struct reduce_request *request)
{
    return request->ending >= REDUCE_FIRST_INDEX;
}

struct shape reduced_shape(const struct shape *shape, const struct reduce_request *request)
{
    struct shape reduced = { 0 };

    for (int axis = 0; axis < shape->rank; axis++) {
        if (!is_reduced(request, axis))
            reduced.dims[reduced.rank++] = shape->dims[axis];
        else if (request->keeps_axes)
            reduced.dims[reduced.rank++] = 1;
    }
    return reduced;
}

/* ---- Planning ---- */

/* Moves the reduced axes up to the innermost of them, and leaves the rest of the order alone. */
static struct axis_split gather_reduced_axes(const struct shape *shape, const struct reduce_request *request,
                                             int *order)
{
    struct axis_split split = { 1, 1, 1 };
    int reduced[SHAPE_MAX_RANK];
    int reduced_count = 0;
    int kept_count = 0;
    int end = shape->rank;

    for (; end > 0 && (!is_reduced(request, order[end - 1]) || shape->dims[order[end - 1]] == 1); end--)
        split.inner *= shape->dims[order[end - 1]];
    for (int place = 0; place < end; place++) {
        int axis = order[place];

        if (is_reduced(request, axis)) {
            reduced[reduced_count++] = axis;
            split.size *= shape->dims[axis];
        } else {
            order[kept_count++] = axis;
            split.outer *= shape->dims[axis];
        }
    }
    memcpy(order + kept_count, reduced, (size_t)reduced_count * sizeof *order);
    return split;
}

static status *lay_out(struct op_call *call, const struct reduce_request *request,
                       struct axis_split *out_split)
{
    struct tensor input = call->inputs[0];
    struct tensor results = input;
    int order[SHAPE_MAX_RANK] = { 0 };

    tensor_memory_order(&input, order);
    *out_split = gather_reduced_axes(&input.shape, request, order);
    for (int axis = 0; axis < input.shape.rank; axis++)
        results.shape.dims[axis] = is_reduced(request, axis) ? 1 : input.shape.dims[axis];
    tensor_set_order(&results, order);
    for (int axis = 0, next = 0; axis < input.shape.rank; axis++) {
        if (request->keeps_axes || !is_reduced(request, axis))
            call->outputs[0].strides[next++] = results.strides[axis];
    }
    tensor_set_order(&input, order);
    return op_require_layout(call, 0, &input);
}

static enum dtype compute_type(enum dtype dtype, const struct reduce_request *request)
{
    if (dtype_is_float(dtype))
        return map_compute_type(dtype);
    if (request->fold == FOLD_LOG_SUM_EXP || request->ending == REDUCE_ROOT || request->ending == REDUCE_LOG)
        return DTYPE_F64;
    return dtype == DTYPE_U64 ? DTYPE_U64 : DTYPE_I64;
}

/* A tile has several slabs only if it takes them whole, so its results are always contiguous. */
static struct stage cut_into_tiles(struct axis_split split)
{
    int64_t size = MAX(split.size, 1);
    int64_t widest = TILE_ELEMENTS / size / MIN_COLUMNS * MIN_COLUMNS;
    int64_t columns = MIN(split.inner, CLAMP(widest, MIN_COLUMNS, MAX_RESULTS));
    int64_t pieces = divide_up(size, TILE_ELEMENTS / columns);
    int64_t slabs = 1;

    /* Smaller than it could be, so that a tensor worth two threads has units for them. */
    if (pieces == 1 && columns == split.inner)
        slabs = CLAMP(MIN(TILE_ELEMENTS / 8 / (size * columns), MAX_RESULTS / columns), 1, split.outer);
    return (struct stage){
        .split = split,
        .tile = { slabs, divide_up(size, pieces), columns, split.size * split.inner, split.inner },
        .pieces = divide_up(size, divide_up(size, pieces)),
    };
}

static void add_phase(struct op_call *call, const struct reduction *reduction, const struct stage *stage)
{
    const struct fold_block *tile = &stage->tile;
    int passes = 1 + gives_index(&reduction->request) + (reduction->stored != reduction->compute);
    double element_ns = passes * (double)dtype_size(reduction->compute) * COST_BYTE_NS;

    if (reduction->request.fold == FOLD_LOG_SUM_EXP)
        element_ns += EXPONENTIAL_NS;
    op_add_phase(call, OP_PARALLEL,
                 divide_up(stage->split.outer, tile->slabs) * stage->pieces *
                     divide_up(stage->split.inner, tile->columns),
                 TILE_NS +
                     (double)tile->slabs * (RESULT_NS + (double)(tile->rows * tile->columns) * element_ns));
}

static size_t claim_temporary(struct op_call *call, int64_t count, size_t item_bytes)
{
    size_t offset = call->temporary_bytes;

    call->temporary_bytes += align_up((size_t)count * item_bytes, 64);
    return offset;
}

status *reduction_lower(struct op_call *call, const struct reduce_request *request)
{
    struct reduction *reduction = NULL;
    struct axis_split split;

    TRY(lay_out(call, request, &split));
    TRY_ALLOC(reduction = op_new_state(call, sizeof *reduction));
    reduction->request = *request;
    reduction->stored = call->inputs[0].is_bf16 ? DTYPE_BF16 : call->inputs[0].dtype;
    reduction->compute = compute_type(reduction->stored, request);
    for (struct stage *stage = reduction->stages;; stage++) {
        *stage = cut_into_tiles(split);
        add_phase(call, reduction, stage);
        if (stage->pieces == 1)
            break;
        split.size = stage->pieces;

        int64_t count = split.outer * split.size * split.inner;
        stage->results_offset = claim_temporary(call, count, dtype_size(reduction->compute));
        if (gives_index(request))
            stage->rows_offset = claim_temporary(call, count, sizeof(int64_t));
    }
    if (reduction->stored != reduction->compute)
        call->scratch_bytes = TILE_ELEMENTS * dtype_size(reduction->compute);
    call->implementation = "reduce";
    return NULL;
}

/* ---- Running ---- */

struct placed_tile {
    struct fold_block block;
    int64_t first_row;
    int64_t from; /* Offsets in elements. */
    int64_t to;
};

static struct placed_tile place_tile(const struct stage *stage, int64_t unit)
{
    const struct axis_split *split = &stage->split;
    struct fold_block block = stage->tile;
    int64_t column_tiles = divide_up(split->inner, block.columns);
    int64_t column = unit % column_tiles * block.columns;
    int64_t piece = unit / column_tiles % stage->pieces;
    int64_t slab = unit / column_tiles / stage->pieces * block.slabs;
    int64_t row = piece * block.rows;

    block.slabs = MIN(block.slabs, split->outer - slab);
    block.rows = MIN(block.rows, split->size - row);
    block.columns = MIN(block.columns, split->inner - column);
    return (struct placed_tile){ block, row, (slab * split->size + row) * split->inner + column,
                                 (slab * stage->pieces + piece) * split->inner + column };
}

static void widen_block(const struct reduction *reduction, char *to, const char *from,
                        struct fold_block *block)
{
    bool whole_rows = block->columns == block->row_stride;
    int64_t count = whole_rows ? block->slabs * block->rows * block->columns : block->columns;

    for (int64_t row = 0; row < (whole_rows ? 1 : block->rows); row++)
        convert_elements(to + (size_t)(row * count) * dtype_size(reduction->compute), reduction->compute,
                         from + (size_t)(row * block->row_stride) * dtype_size(reduction->stored),
                         reduction->stored, count);
    block->row_stride = block->columns;
}

/* The identity of Max or Min in the integer type itself, which a wider type's would not convert to. */
static uint64_t integer_identity(enum dtype dtype, enum fold_function fold)
{
    uint64_t sign = dtype_is_signed_integer(dtype) ? UINT64_C(1) << (8 * dtype_size(dtype) - 1) : 0;

    return fold == FOLD_MAX ? sign : sign - 1;
}

static void end_results(const struct reduction *reduction, void *results, int64_t count)
{
    const struct reduce_request *request = &reduction->request;
    int64_t size = reduction->stages[0].split.size;
    enum dtype compute = reduction->compute;
    uint64_t divisors[MAX_RESULTS];
    const void *operands[MAP_MAX_OPERANDS] = { results, divisors };
    uint64_t element = 0;

    if (request->ending == REDUCE_MEAN) {
        convert_elements(&element, compute, &size, DTYPE_I64, 1);
        fill_elements(divisors, &element, dtype_size(compute), count);
        map_kernel_find(MAP_DIVIDE, compute)(results, operands, count, 0, 0);
    } else if (request->ending != REDUCE_AS_IS) {
        map_kernel_find(request->ending == REDUCE_ROOT ? MAP_SQRT : MAP_LOG, compute)(results, operands,
                                                                                      count, 0, 0);
    } else if (size == 0 && !dtype_is_float(compute) &&
               (request->fold == FOLD_MAX || request->fold == FOLD_MIN)) {
        element = integer_identity(reduction->stored, request->fold);
        fill_elements(results, &element, sizeof element, count);
    }
}

/* Turns rows of a tile into positions on the input's axis. After the first phase, each row is a piece, and
 * `piece_winners` has the position that won it. */
static void write_positions(int64_t *to, const int64_t *rows, const struct placed_tile *tile,
                            const int64_t *piece_winners)
{
    const struct fold_block *block = &tile->block;

    if (!piece_winners) {
        for (int64_t at = 0; at < block->slabs * block->columns; at++)
            to[at] = tile->first_row + rows[at];
        return;
    }
    for (int64_t slab = 0; slab < block->slabs; slab++) {
        for (int64_t column = 0; column < block->columns; column++)
            *to++ =
                piece_winners[tile->from + slab * block->slab_stride + *rows++ * block->row_stride + column];
    }
}

static void run_tile(const struct op_call *call, const struct op_work *work, struct placed_tile tile)
{
    const struct reduction *reduction = call->state;
    const struct reduce_request *request = &reduction->request;
    const struct stage *stage = &reduction->stages[work->phase];
    const struct stage *before = work->phase ? stage - 1 : NULL;
    const struct fold_kernels *kernels = fold_kernels_of(reduction->compute);
    size_t bytes = dtype_size(reduction->compute);
    int64_t count = tile.block.slabs * tile.block.columns;
    char *temporary = work->temporary;
    bool is_last = stage->pieces == 1;
    _Alignas(64) uint64_t buffer[MAX_RESULTS];
    void *results = is_last ? (char *)buffer : temporary + stage->results_offset + (size_t)tile.to * bytes;
    const char *from = before ? temporary + before->results_offset + (size_t)tile.from * bytes
                              : tensor_at(&call->inputs[0], tile.from);

    if (!before && reduction->stored != reduction->compute) {
        widen_block(reduction, work->scratch, from, &tile.block);
        from = work->scratch;
    }
    /* Partial sums of any kind are just added. */
    kernels->fold[before && request->fold < FOLD_PRODUCT ? FOLD_SUM : request->fold](results, from,
                                                                                     &tile.block);
    if (gives_index(request)) {
        int64_t *positions = is_last ? call->outputs[0].data : (void *)(temporary + stage->rows_offset);
        int64_t rows[MAX_RESULTS];

        kernels->locate(rows, results, from, &tile.block, request->ending == REDUCE_LAST_INDEX);
        write_positions(positions + tile.to, rows, &tile,
                        before ? (void *)(temporary + before->rows_offset) : NULL);
    } else if (is_last) {
        end_results(reduction, results, count);
        convert_elements(tensor_at(&call->outputs[0], tile.to), call->outputs[0].dtype, results,
                         reduction->compute, count);
    }
}

status *reduction_run(const struct op_call *call, const struct op_work *work)
{
    const struct reduction *reduction = call->state;

    for (int64_t unit = work->begin; unit < work->end; unit++)
        run_tile(call, work, place_tile(&reduction->stages[work->phase], unit));
    return NULL;
}
