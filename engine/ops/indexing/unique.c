/* Unique. An operator of our own finds the positions, and the values are a Gather by them. */
#include "engine/ir/builder.h"
#include "engine/kernels/sort.h"
#include "engine/ops/arguments.h"
#include "engine/ops/eval.h"
#include "mem/pool.h"

enum {
    TURN_ELEMENTS = 1 << 16
};

enum {
    FIRSTS,
    INVERSE,
    COUNTS,
    POSITION_OUTPUTS,
};

/* The slices are sorted by each of their elements in turn, from the last to the first. */
struct sorting {
    struct buffer *memory;
    struct axis_split split;
    uint64_t *keys; /* One for each element of the input, which is read only to make them. */
    struct sort_entry *entries;
    struct sort_entry *spare;
    int64_t unsorted; /* Elements of a slice. */
};

static uint64_t key_of(const struct sorting *sorting, int64_t slice, int64_t element)
{
    const struct axis_split *split = &sorting->split;

    if (split->outer == 1)
        return sorting->keys[slice * split->inner + element];
    return sorting
        ->keys[(element / split->inner * split->size + slice) * split->inner + element % split->inner];
}

static status *begin_sorting(const struct op_eval *eval, struct sorting *sorting)
{
    const struct view *input = &eval->inputs[0].view;
    int64_t count = shape_count(&input->shape);
    int axis = 0;

    REQUIRE(input->buffer, "the input is not a tensor");
    TRY(shape_axis(input->shape.rank, node_int(eval->node, "axis", 0), &axis));
    sorting->split = split_at_axis(&input->shape, axis);

    int64_t size = sorting->split.size;
    TRY(pool_acquire(MEMORY_WORKSPACE,
                     (size_t)(count + 1) * sizeof(uint64_t) + 2 * (size_t)size * sizeof(struct sort_entry),
                     &sorting->memory));
    sorting->entries = sorting->memory->data;
    sorting->spare = sorting->entries + size;
    sorting->keys = (uint64_t *)(sorting->spare + size);
    sorting->unsorted = size > 1 ? count / size : 0;
    sort_keys(sorting->keys, view_data(input), input->dtype, count);
    for (int64_t slice = 0; slice < size; slice++)
        sorting->entries[slice].index = slice;
    return NULL;
}

static void sort_for_a_turn(struct sorting *sorting)
{
    int64_t size = sorting->split.size;

    for (int64_t spent = 0; sorting->unsorted > 0 && spent < TURN_ELEMENTS; spent += size) {
        sorting->unsorted--;
        for (int64_t at = 0; at < size; at++)
            sorting->entries[at].key = key_of(sorting, sorting->entries[at].index, sorting->unsorted);
        sort_entries(sorting->entries, sorting->spare, size);
    }
}

static bool slices_differ(const struct sorting *sorting, int64_t first, int64_t second)
{
    for (int64_t element = 0; element < sorting->split.outer * sorting->split.inner; element++) {
        if (key_of(sorting, first, element) != key_of(sorting, second, element))
            return true;
    }
    return false;
}

/* Writes each slice's group to `inverse`. `spare` gets the groups: their first slices, and their numbers. */
static int64_t find_groups(const struct sorting *sorting, int64_t *inverse)
{
    int64_t count = 0;

    for (int64_t at = 0; at < sorting->split.size; at++) {
        int64_t slice = sorting->entries[at].index;

        if (at == 0 || slices_differ(sorting, sorting->entries[at - 1].index, slice)) {
            sorting->spare[count] = (struct sort_entry){ (uint64_t)slice, count };
            count++;
        }
        inverse[slice] = count - 1;
    }
    return count;
}

static status *write_positions(struct op_eval *eval, const struct sorting *sorting)
{
    struct datum *outputs = eval->outputs;
    struct sort_entry *groups = sorting->spare;
    struct sort_entry *renumbered = sorting->entries;

    TRY(view_init_pooled(&outputs[INVERSE].view, DTYPE_I64, &SHAPE(sorting->split.size)));

    int64_t *inverse = view_data(&outputs[INVERSE].view);
    int64_t count = find_groups(sorting, inverse);
    TRY(view_init_pooled(&outputs[FIRSTS].view, DTYPE_I64, &SHAPE(count)));
    TRY(view_init_pooled(&outputs[COUNTS].view, DTYPE_I64, &SHAPE(count)));
    if (!node_int(eval->node, "sorted", 1))
        sort_entries(groups, sorting->entries, count);

    int64_t *firsts = view_data(&outputs[FIRSTS].view);
    int64_t *counts = view_data(&outputs[COUNTS].view);
    for (int64_t group = 0; group < count; group++) {
        firsts[group] = (int64_t)groups[group].key;
        counts[group] = 0;
        renumbered[groups[group].index].index = group;
    }
    for (int64_t slice = 0; slice < sorting->split.size; slice++) {
        inverse[slice] = renumbered[inverse[slice]].index;
        counts[inverse[slice]]++;
    }
    return NULL;
}

static status *eval_positions(struct op_eval *eval)
{
    struct sorting *sorting = eval->state;

    if (!sorting->memory)
        TRY(begin_sorting(eval, sorting));
    sort_for_a_turn(sorting);
    eval->again = sorting->unsorted > 0;
    return eval->again ? NULL : write_positions(eval, sorting);
}

static void release_sorting(void *state)
{
    buffer_unref(((struct sorting *)state)->memory);
}

static status *expand_unique(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *data = node->inputs[0];
    int64_t axis = node_int(node, "axis", 0);

    if (!node_attribute(node, "axis"))
        data = BUILD(&builder, "Reshape", data, build_ints(&builder, INTS(-1)));
    if (!build_node(&builder, "UniquePositions", VALUES(data), POSITION_OUTPUTS))
        return builder_finish(&builder);
    build_set_int(&builder, "axis", axis);
    build_set_int(&builder, "sorted", node_int(node, "sorted", 1));

    struct value *const *positions = builder.last->outputs;
    struct value *values = BUILD(&builder, "Gather", data, positions[FIRSTS]);
    build_set_int(&builder, "axis", axis);
    return BUILD_REPLACE(&builder, values, positions[FIRSTS], positions[INVERSE], positions[COUNTS]);
}

static const struct op op_unique = {
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 1 + POSITION_OUTPUTS,
    .optional_outputs = true,
    .expand = expand_unique,
};

static const struct op op_unique_positions = {
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = POSITION_OUTPUTS,
    .eval = eval_positions,
    .eval_release = release_sorting,
    .eval_state_bytes = sizeof(struct sorting),
};

OP_ROWS({ "", "Unique", 11, OPSET_MAX, &op_unique },
        { DOMAIN_INTERNAL, "UniquePositions", 1, OPSET_MAX, &op_unique_positions });
