/* Unique. An operator of our own finds the positions, and the values are a Gather by them. */
#include "engine/ir/builder.h"
#include "engine/ir/eval.h"
#include "engine/kernels/reduce/sort.h"
#include "engine/ops/arguments.h"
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

/* The slices are sorted by each of their elements in turn, from the last to the first. Equal ones are then
 * neighbours, with the earliest in front. */
enum stage {
    MAKE_KEYS,
    LOAD_KEYS,
    SORT_SLICES,
    FIND_GROUPS,
    SORT_GROUPS,
    NUMBER_GROUPS,
    COUNT_MEMBERS,
    DONE,
};

struct grouping {
    enum stage stage;
    int64_t position; /* Within the stage. */

    struct datum *outputs;
    struct axis_split split;
    int64_t unsorted; /* Elements of a slice. */
    int64_t group_count;
    struct buffer *memory;
    uint64_t *keys; /* One for each element of the input, which is read only to make them. */
    struct sort_entry *entries;
    struct sort_entry *groups; /* Each one's first slice and number. Until then, room for the sort. */
    struct sort_state sort;
};

static int64_t *positions(const struct grouping *grouping, int output)
{
    return view_data(&grouping->outputs[output].view);
}

static uint64_t key_of(const struct grouping *grouping, int64_t slice, int64_t element)
{
    const struct axis_split *split = &grouping->split;

    if (split->outer == 1)
        return grouping->keys[slice * split->inner + element];
    return grouping
        ->keys[(element / split->inner * split->size + slice) * split->inner + element % split->inner];
}

static bool slices_differ(const struct grouping *grouping, int64_t first, int64_t second)
{
    for (int64_t element = 0; element < grouping->split.outer * grouping->split.inner; element++) {
        if (key_of(grouping, first, element) != key_of(grouping, second, element))
            return true;
    }
    return false;
}

static void find_group(struct grouping *grouping, int64_t at)
{
    int64_t slice = grouping->entries[at].index;

    if (at == 0 || slices_differ(grouping, grouping->entries[at - 1].index, slice)) {
        grouping->groups[grouping->group_count] =
            (struct sort_entry){ (uint64_t)slice, grouping->group_count };
        grouping->group_count++;
    }
    positions(grouping, INVERSE)[slice] = grouping->group_count - 1;
}

/* The slices' entries are free by now, and map a group's old number to its place in the results. */
static void number_group(struct grouping *grouping, int64_t place)
{
    positions(grouping, FIRSTS)[place] = (int64_t)grouping->groups[place].key;
    positions(grouping, COUNTS)[place] = 0;
    grouping->entries[grouping->groups[place].index].index = place;
}

static void count_member(struct grouping *grouping, int64_t slice)
{
    int64_t *group = &positions(grouping, INVERSE)[slice];

    *group = grouping->entries[*group].index;
    positions(grouping, COUNTS)[*group]++;
}

/* Moves on by `count` elements of a stage that has `length`. */
static int64_t move_on(struct grouping *grouping, int64_t count, int64_t length, enum stage next)
{
    grouping->position += count;
    if (grouping->position >= length) {
        grouping->position = 0;
        grouping->stage = next;
    }
    return count;
}

static void load_key(struct grouping *grouping, int64_t at)
{
    bool is_first = grouping->unsorted == grouping->split.outer * grouping->split.inner;
    int64_t slice = is_first ? at : grouping->entries[at].index;

    grouping->entries[at] =
        (struct sort_entry){ grouping->unsorted ? key_of(grouping, slice, grouping->unsorted - 1) : 0,
                             slice };
}

static inline int64_t visit(struct grouping *grouping, void (*each)(struct grouping *, int64_t),
                            int64_t length, int64_t cost, enum stage next)
{
    int64_t count = MIN(length - grouping->position, divide_up(TURN_ELEMENTS, cost));

    for (int64_t at = grouping->position; at < grouping->position + count; at++)
        each(grouping, at);
    return move_on(grouping, count, length, next) * cost;
}

static int64_t sort_on(struct grouping *grouping, struct sort_entry *entries, struct sort_entry *spare,
                       int64_t count, enum stage next)
{
    sort_step(&grouping->sort, entries, spare, count, grouping->position);
    move_on(grouping, 1, sort_step_count(count), next);
    return MIN(count, SORT_STEP_ENTRIES);
}

/* Returns roughly how many elements it touched. */
static int64_t advance(const struct op_eval *eval, struct grouping *grouping)
{
    const struct view *input = &eval->inputs[0].view;
    int64_t size = grouping->split.size;
    int64_t width = grouping->split.outer * grouping->split.inner;
    int64_t count = 0;

    switch (grouping->stage) {
    case MAKE_KEYS:
        count = MIN(size * width - grouping->position, TURN_ELEMENTS);
        sort_keys(grouping->keys + grouping->position,
                  (char *)view_data(input) + (size_t)grouping->position * dtype_size(input->dtype),
                  input->dtype, count);
        return move_on(grouping, count, size * width, LOAD_KEYS);
    case LOAD_KEYS:
        return visit(grouping, load_key, size, 1, SORT_SLICES);
    case SORT_SLICES:
        count = sort_on(grouping, grouping->entries, grouping->groups, size,
                        size > 1 && grouping->unsorted > 1 ? LOAD_KEYS : FIND_GROUPS);
        grouping->unsorted -= grouping->stage == LOAD_KEYS;
        return count;
    case FIND_GROUPS:
        return visit(grouping, find_group, size, MAX(width, 1),
                     node_int(eval->node, "sorted", 1) ? NUMBER_GROUPS : SORT_GROUPS);
    case SORT_GROUPS:
        return sort_on(grouping, grouping->groups, grouping->entries, grouping->group_count, NUMBER_GROUPS);
    case NUMBER_GROUPS:
        return visit(grouping, number_group, grouping->group_count, 1, COUNT_MEMBERS);
    default:
        return visit(grouping, count_member, size, 1, DONE);
    }
}

static status *begin_grouping(struct op_eval *eval, struct grouping *grouping)
{
    const struct view *input = &eval->inputs[0].view;
    int axis = 0;

    REQUIRE(input->buffer, "the input is not a tensor");
    TRY(shape_axis(input->shape.rank, node_int(eval->node, "axis", 0), &axis));
    grouping->outputs = eval->outputs;
    grouping->split = split_at_axis(&input->shape, axis);
    grouping->unsorted = grouping->split.outer * grouping->split.inner;

    int64_t size = grouping->split.size;
    size_t key_bytes = (size_t)(shape_count(&input->shape) + 1) * sizeof(uint64_t);
    TRY(pool_acquire(MEMORY_WORKSPACE, 2 * (size_t)size * sizeof(struct sort_entry) + key_bytes,
                     &grouping->memory));
    grouping->entries = grouping->memory->data;
    grouping->groups = grouping->entries + size;
    grouping->keys = (uint64_t *)(grouping->groups + size);
    return NULL;
}

/* Each is made when its length is known. After a failure for want of memory, the call may come again. */
static status *make_outputs(const struct grouping *grouping)
{
    for (int output = 0; output < POSITION_OUTPUTS; output++) {
        struct view *view = &grouping->outputs[output].view;

        if (!view->buffer && (output == INVERSE || grouping->stage > FIND_GROUPS))
            TRY(view_init_pooled(view, DTYPE_I64,
                                 &SHAPE(output == INVERSE ? grouping->split.size : grouping->group_count)));
    }
    return NULL;
}

static status *eval_positions(struct op_eval *eval)
{
    struct grouping *grouping = eval->state;

    if (!grouping->memory)
        TRY(begin_grouping(eval, grouping));
    for (int64_t spent = 0; grouping->stage != DONE && spent < TURN_ELEMENTS;
         spent += 1 + advance(eval, grouping))
        TRY(make_outputs(grouping));
    eval->again = grouping->stage != DONE;
    return NULL;
}

static void release_grouping(void *state)
{
    buffer_unref(((struct grouping *)state)->memory);
}

static status *expand_unique(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *data = node->inputs[0];
    int64_t axis = node_int(node, "axis", 0);

    if (!node_attribute(node, "axis"))
        data = BUILD(&builder, "Reshape", data, build_ints(&builder, INTS(-1)));

    struct value *ranks = BUILD(&builder, "Ranks", data);
    if (!build_node(&builder, "UniquePositions", VALUES(ranks), POSITION_OUTPUTS))
        return builder_finish(&builder);
    build_set_int(&builder, "axis", axis);
    build_set_int(&builder, "sorted", node_int(node, "sorted", 1));

    struct value *const *found = builder.last->outputs;
    struct value *values = BUILD(&builder, "Gather", data, found[FIRSTS]);
    build_set_int(&builder, "axis", axis);
    return BUILD_REPLACE(&builder, values, found[FIRSTS], found[INVERSE], found[COUNTS]);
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
    .eval_release = release_grouping,
    .eval_state_bytes = sizeof(struct grouping),
};

OP_ROWS({ "", "Unique", 11, 29, &op_unique, "axis sorted" },
        { DOMAIN_INTERNAL, "UniquePositions", 1, OPSET_MAX, &op_unique_positions });
