/* Dense layers that read the same rows, such as a transformer's Q, K and V, become one. Their results are
 * views of its columns. */
#include "engine/ops/formula.h"
#include "engine/ops/product/dense.h"
#include "engine/passes/passes.h"
#include "mem/deferred.h"

#include <string.h>

enum {
    MAX_SIBLINGS = 4,
    /* Keeps the search linear where thousands of nodes read one value. */
    MAX_READERS = 64,
};

struct siblings {
    struct node *nodes[MAX_SIBLINGS];
    int64_t columns[MAX_SIBLINGS];
    size_t count;
    int64_t total_columns;
};

static const struct view *weights_of(const struct node *dense)
{
    return &node_constant(dense, DENSE_WEIGHTS)->view;
}

/* A result that leaves the graph would have to be copied out of the merged one. */
static bool can_merge(const struct node *node)
{
    return node_is(node, "Dense") && !node->changed && node->attribute_count == 0 &&
           node->outputs[0]->node_uses > 0 && node->outputs[0]->output_uses == 0 &&
           !node_is(value_sole_consumer(node->outputs[0]), "Add");
}

static bool are_siblings(const struct node *a, const struct node *b)
{
    for (size_t input = DENSE_ROWS; input < DENSE_WEIGHTS; input++) {
        if (a->inputs[input] != b->inputs[input])
            return false;
    }
    return weights_of(a)->dtype == weights_of(b)->dtype &&
           weights_of(a)->shape.dims[0] == weights_of(b)->shape.dims[0];
}

static void add_sibling(struct siblings *siblings, struct node *node)
{
    siblings->nodes[siblings->count] = node;
    siblings->columns[siblings->count] = weights_of(node)->shape.dims[1];
    siblings->total_columns += siblings->columns[siblings->count++];
}

static bool match_siblings(struct node *first, struct siblings *out_siblings)
{
    *out_siblings = (struct siblings){ 0 };
    if (!can_merge(first) || first->inputs[DENSE_ROWS]->node_uses > MAX_READERS)
        return false;
    add_sibling(out_siblings, first);
    LIST_FOR_EACH(struct use, use, &first->inputs[DENSE_ROWS]->uses, link) {
        if (use->node != first && use->input == DENSE_ROWS && out_siblings->count < MAX_SIBLINGS &&
            can_merge(use->node) && are_siblings(first, use->node))
            add_sibling(out_siblings, use->node);
    }
    return out_siblings->count > 1;
}

/* One row of a sibling's constant, which may be a single element. An absent one is zero. */
static void copy_columns(char *to, const struct constant *from, int64_t row, int64_t columns,
                         size_t element_bytes)
{
    size_t row_bytes = (size_t)columns * element_bytes;

    if (!from) {
        memset(to, 0, row_bytes);
    } else if (shape_count(&from->view.shape) > 1) {
        memcpy(to, (const char *)constant_data(from) + (size_t)row * row_bytes, row_bytes);
    } else {
        for (size_t offset = 0; offset < row_bytes; offset += element_bytes)
            memcpy(to + offset, constant_data(from), element_bytes);
    }
}

struct join {
    struct constant *parts[MAX_SIBLINGS];
    /* It determines the result, and has no padding. */
    struct {
        char tag[8];
        int64_t dtype;
        int64_t rows;
        int64_t columns[MAX_SIBLINGS];
        uint8_t digests[MAX_SIBLINGS][DIGEST_BYTES];
    } recipe;
};

static status *fill_joined(void *context, void *destination, size_t bytes)
{
    const struct join *join = context;
    size_t element_bytes = dtype_size((enum dtype)join->recipe.dtype);
    char *to = destination;

    for (int64_t row = 0; row < join->recipe.rows; row++) {
        for (size_t index = 0; index < MAX_SIBLINGS; index++) {
            copy_columns(to, join->parts[index], row, join->recipe.columns[index], element_bytes);
            to += (size_t)join->recipe.columns[index] * element_bytes;
        }
    }
    return NULL;
}

static void release_parts(void *context)
{
    struct join *join = context;

    for (size_t index = 0; index < MAX_SIBLINGS; index++)
        constant_unref(join->parts[index]);
}

static status *join_constants(struct builder *builder, const struct siblings *siblings,
                              enum dense_input input, struct value **out_joined)
{
    static const struct filler filler = { fill_joined, release_parts };
    SCOPED(constant_unref) struct constant *joined = NULL;
    struct join join = { .recipe.tag = "join" };

    join.recipe.rows = input == DENSE_WEIGHTS ? weights_of(siblings->nodes[0])->shape.dims[0] : 1;
    for (size_t index = 0; index < siblings->count; index++) {
        join.recipe.columns[index] = siblings->columns[index];
        join.parts[index] = constant_ref(node_constant(siblings->nodes[index], input));
        if (!join.parts[index])
            continue;
        join.recipe.dtype = join.parts[index]->view.dtype;
        memcpy(join.recipe.digests[index], constant_digest(join.parts[index]), DIGEST_BYTES);
    }
    if (!join.recipe.dtype)
        return NULL;
    TRY(constant_new_deferred((enum dtype)join.recipe.dtype,
                              &SHAPE(join.recipe.rows, siblings->total_columns), &filler, &join, sizeof join,
                              &joined));
    constant_name_after(joined, &join.recipe, sizeof join.recipe);
    *out_joined = build_constant(builder, joined);
    return NULL;
}

static status *merge_siblings(const struct siblings *siblings)
{
    struct node *first = siblings->nodes[0];
    struct builder builder = builder_at(first);
    struct value *inputs[DENSE_INPUT_COUNT] = { 0 };

    memcpy(inputs, first->inputs, DENSE_WEIGHTS * sizeof(struct value *));
    for (int input = DENSE_WEIGHTS; input < DENSE_INPUT_COUNT && !builder.failure; input++)
        TRY(join_constants(&builder, siblings, input, &inputs[input]));

    struct value *all = build_node(&builder, "Dense", inputs, DENSE_INPUT_COUNT, 1);
    build_node(&builder, "Split",
               VALUES(all, build_ints(&builder, (struct ints){ siblings->columns, siblings->count })),
               siblings->count);
    build_set_int(&builder, "axis", -1);
    TRY(builder_finish(&builder));
    for (size_t index = 0; index < siblings->count; index++) {
        struct node *sibling = siblings->nodes[index];

        TRY(node_absorb(all->producer, sibling));
        builder.last->outputs[index]->name = sibling->outputs[0]->name;
        graph_replace_uses(first->graph, sibling->outputs[0], builder.last->outputs[index]);
        TRY(node_set_input(sibling, DENSE_WEIGHTS, NULL));
    }
    graph_release_constants(first->graph);
    return NULL;
}

status *pass_merge_dense(struct graph *graph, const struct op_env *env)
{
    GRAPH_FOR_EACH_NODE(node, graph) {
        struct siblings siblings;

        if (match_siblings(node, &siblings))
            TRY(merge_siblings(&siblings));
    }
    return NULL;
}
