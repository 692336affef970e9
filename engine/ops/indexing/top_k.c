/* TopK. Elements that beat the kth best so far collect in a list, which is sorted and cut back to k when it
 * is full. So most elements cost one comparison, and no input costs more than a few passes. A long row is
 * cut into pieces, and the best of all pieces are sorted once more. */
#include "engine/kernels/map/copy_tile.h"
#include "engine/kernels/reduce/fold.h"
#include "engine/kernels/reduce/sort.h"
#include "engine/ops/indexing/index.h"

#include <math.h>

enum {
    BLOCK_ELEMENTS = 512,
    GROUP_ELEMENTS = 32,
    MIN_SPARE_ENTRIES = 16,
    PIECE_ELEMENTS = 1 << 16,
};

enum {
    SELECT_PHASE,
    SORT_PHASE,
    WRITE_PHASE,
};

static const double ENTRY_NS = 20;

struct top_k_params {
    int64_t axis;
    int64_t k; /* Before opset 10. */
    bool largest;
};

struct selection {
    struct axis_split split;
    int64_t k;
    int64_t capacity;
    int64_t pieces;    /* Of a row. */
    int64_t finalists; /* Of a row, from all its pieces. */
};

/* The temporary, for long rows. */
struct finals {
    struct sort_state sort;
    struct sort_entry entries[]; /* A spare list, and then each row's. */
};

static status *parse_top_k(const struct node *node, void *params)
{
    *(struct top_k_params *)params =
        (struct top_k_params){ node_int(node, "axis", -1), node_int(node, "k", -1),
                               node_int(node, "largest", 1) != 0 };
    return NULL;
}

static status *find_axis_and_k(const struct op_call *call, int *out_axis, int64_t *out_k)
{
    const struct top_k_params *params = call->params;
    const struct shape *shape = &call->inputs[0].shape;

    *out_k = params->k;
    if (op_input(call, 1))
        TRY(op_int_scalar(call, 1, "k", out_k));
    TRY(shape_axis(shape->rank, params->axis, out_axis));
    REQUIRE(*out_k >= 0 && *out_k <= shape->dims[*out_axis],
            "k is %" PRId64 ", but the axis has size %" PRId64, *out_k, shape->dims[*out_axis]);
    return NULL;
}

static status *infer_top_k(struct op_call *call)
{
    struct shape shape = call->inputs[0].shape;
    int64_t k = 0;
    int axis = 0;

    TRY(require_type(call->inputs[0].dtype, TYPES_NUMBER, "the input"));
    TRY(find_axis_and_k(call, &axis, &k));
    shape.dims[axis] = k;
    op_set_output(call, 0, call->inputs[0].dtype, &shape);
    op_set_output(call, 1, DTYPE_I64, &shape);
    return NULL;
}

static status *lower_top_k(struct op_call *call)
{
    struct selection *selection = NULL;
    int axis = 0;

    TRY_ALLOC(selection = op_new_state(call, sizeof *selection));
    TRY(find_axis_and_k(call, &axis, &selection->k));
    selection->split = split_at_axis(&call->inputs[0].shape, axis);
    selection->pieces = divide_up(selection->split.size, PIECE_ELEMENTS);

    int64_t rows = selection->split.outer * selection->split.inner;
    int64_t length = MIN(selection->split.size, PIECE_ELEMENTS);
    int64_t kept = MIN(selection->k, length);
    selection->capacity = MIN(2 * kept + MIN_SPARE_ENTRIES, length);
    selection->finalists = selection->split.size / length * kept + MIN(selection->split.size % length, kept);
    call->scratch_bytes = 2 * (size_t)selection->capacity * sizeof(struct sort_entry);
    op_add_phase(call, OP_PARALLEL, rows * selection->pieces,
                 (double)length * COST_SCALAR_NS + (double)selection->capacity * ENTRY_NS);
    if (selection->pieces > 1) {
        call->temporary_bytes =
            sizeof(struct finals) + (size_t)((1 + rows) * selection->finalists) * sizeof(struct sort_entry);
        op_add_phase(call, OP_SERIAL, rows * sort_step_count(selection->finalists),
                     (double)MIN(selection->finalists, SORT_STEP_ENTRIES) * 2 * COST_SCALAR_NS);
        op_add_phase(call, OP_PARALLEL, rows * divide_up(selection->k, PIECE_ELEMENTS),
                     (double)kept * ENTRY_NS);
    }
    call->implementation = "select";
    return NULL;
}

/* A lower key is better. Of equal elements, the earlier is. */
struct shortlist {
    struct sort_entry *entries; /* With as many again to spare. */
    int64_t count;
    uint64_t flip;  /* Applied to each key. */
    uint64_t worst; /* That could still enter. */
};

static void consider(const struct selection *selection, struct shortlist *list, const void *elements,
                     enum dtype dtype, int64_t first, int64_t length)
{
    uint64_t keys[BLOCK_ELEMENTS];

    sort_keys(keys, elements, dtype, length);
    for (int64_t at = 0; at < length; at++) {
        uint64_t key = keys[at] ^ list->flip;

        if (key > list->worst)
            continue;
        if (list->count == selection->capacity) {
            sort_entries(list->entries, list->entries + selection->capacity, list->count);
            list->count = selection->k;
            list->worst = MAX(list->entries[list->count - 1].key, 1) - 1;
        }
        list->entries[list->count++] = (struct sort_entry){ key, first + at };
    }
}

/* Skips each group of a whole block whose best element cannot enter. A NaN may hide a better one. */
static void consider_groups(const struct selection *selection, struct shortlist *list, const float *elements,
                            int64_t first)
{
    const struct fold_block groups = { BLOCK_ELEMENTS / GROUP_ELEMENTS, GROUP_ELEMENTS, 1, GROUP_ELEMENTS,
                                       1 };
    float extremes[BLOCK_ELEMENTS / GROUP_ELEMENTS];
    uint64_t keys[BLOCK_ELEMENTS / GROUP_ELEMENTS];

    fold_kernels_of(DTYPE_F32)->fold[list->flip ? FOLD_MAX : FOLD_MIN](extremes, elements, &groups);
    sort_keys(keys, extremes, DTYPE_F32, groups.slabs);
    for (int64_t group = 0; group < groups.slabs; group++) {
        if ((keys[group] ^ list->flip) <= list->worst || isnan(extremes[group]))
            consider(selection, list, elements + group * GROUP_ELEMENTS, DTYPE_F32,
                     first + group * GROUP_ELEMENTS, GROUP_ELEMENTS);
    }
}

/* Where a row starts, in a tensor whose axis has this size. */
static int64_t row_offset(const struct selection *selection, int64_t row, int64_t size)
{
    int64_t inner = selection->split.inner;

    return inner == 1 ? row * size : row / inner * size * inner + row % inner;
}

/* Leaves the best of a piece first in `entries`, and returns how many they are. */
static int64_t select_best(const struct op_call *call, int64_t row, int64_t piece, struct sort_entry *entries)
{
    const struct top_k_params *params = call->params;
    const struct selection *selection = call->state;
    const struct tensor *input = &call->inputs[0];
    struct shortlist list = { entries, 0, params->largest ? UINT64_MAX : 0, UINT64_MAX };
    int64_t offset = row_offset(selection, row, selection->split.size);
    int64_t stride = selection->split.inner;
    int64_t begin = piece * PIECE_ELEMENTS;
    int64_t end = MIN(begin + PIECE_ELEMENTS, selection->split.size);

    for (int64_t first = begin; first < end; first += BLOCK_ELEMENTS) {
        int64_t length = MIN(end - first, BLOCK_ELEMENTS);
        const void *elements = tensor_at(input, offset + first * stride);
        uint64_t gathered[BLOCK_ELEMENTS];

        if (stride != 1) {
            copy_strided(gathered, 1, elements, stride, dtype_size(input->dtype), length);
            elements = gathered;
        }
        /* Earlier than this, most groups hold a candidate. */
        if (input->dtype == DTYPE_F32 && length == BLOCK_ELEMENTS &&
            first - begin >= selection->k * GROUP_ELEMENTS)
            consider_groups(selection, &list, elements, first);
        else
            consider(selection, &list, elements, input->dtype, first, length);
    }
    sort_entries(entries, entries + selection->capacity, list.count);
    return MIN(list.count, selection->k);
}

static void write_best(const struct op_call *call, int64_t row, const struct sort_entry *entries,
                       int64_t first)
{
    const struct selection *selection = call->state;
    const struct tensor *values = op_output(call, 0);
    const struct tensor *indices = op_output(call, 1);
    int64_t inner = selection->split.inner;
    int64_t from = row_offset(selection, row, selection->split.size);
    int64_t to = row_offset(selection, row, selection->k) + first * inner;

    for (int64_t place = first; place < MIN(first + PIECE_ELEMENTS, selection->k); place++, to += inner) {
        if (values)
            copy_item(tensor_at(values, to), tensor_at(&call->inputs[0], from + entries[place].index * inner),
                      dtype_size(values->dtype));
        if (indices)
            ((int64_t *)indices->data)[to] = entries[place].index;
    }
}

static void run_long_row(const struct op_call *call, const struct op_work *work, int64_t unit)
{
    const struct selection *selection = call->state;
    struct finals *finals = work->temporary;
    int64_t row_units = call->phases[work->phase].units / (selection->split.outer * selection->split.inner);
    int64_t row = unit / row_units;
    int64_t part = unit % row_units;
    struct sort_entry *finalists = finals->entries + (1 + row) * selection->finalists;

    if (work->phase == SELECT_PHASE) {
        int64_t count = select_best(call, row, part, work->scratch);

        memcpy(finalists + part * MIN(selection->k, PIECE_ELEMENTS), work->scratch,
               (size_t)count * sizeof *finalists);
    } else if (work->phase == SORT_PHASE) {
        sort_step(&finals->sort, finalists, finals->entries, selection->finalists, part);
    } else {
        write_best(call, row, finalists, part * PIECE_ELEMENTS);
    }
}

static status *run_top_k(const struct op_call *call, const struct op_work *work)
{
    const struct selection *selection = call->state;

    for (int64_t unit = work->begin; unit < work->end; unit++) {
        if (selection->pieces > 1) {
            run_long_row(call, work, unit);
        } else {
            select_best(call, unit, 0, work->scratch);
            write_best(call, unit, work->scratch, 0);
        }
    }
    return NULL;
}

#define TOP_K(inputs)                                                 \
    (&(const struct op){ .min_inputs = (inputs),                      \
                         .max_inputs = (inputs),                      \
                         .max_outputs = 2,                            \
                         .optional_outputs = true,                    \
                         .value_inputs = OP_INPUT(1),                 \
                         .params_bytes = sizeof(struct top_k_params), \
                         .parse = parse_top_k,                        \
                         .infer = infer_top_k,                        \
                         .lower = lower_top_k,                        \
                         .run = run_top_k })

OP_ROWS({ "", "TopK", 1, 9, TOP_K(1), "axis k" }, { "", "TopK", 10, 29, TOP_K(2), "axis largest sorted" });
