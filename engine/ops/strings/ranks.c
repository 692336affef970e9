/* Ranks: integers that are ordered as a tensor's strings are, for operators that sort. Numbers pass as they
 * are. It is a merge sort that can stop after any comparison, since one may read megabytes. */
#include "engine/ops/control/datum.h"

#define TURN_BYTES (4 * MIB)
#define COMPARISON_BYTES 256 /* What one costs apart from its strings. */

struct ranking {
    struct view memory;
    int64_t *order; /* Positions of strings, sorted within each run. */
    int64_t *merged;
    int64_t run_length;
    int64_t at; /* In `merged`, and at the end in `order`. */
    int64_t left;
    int64_t right;
};

static status *begin_ranking(struct op_eval *eval, struct ranking *ranking, int64_t count)
{
    TRY(view_init_pooled(&eval->outputs[0].view, DTYPE_I64, &eval->inputs[0].view.shape));
    TRY(view_init_pooled(&ranking->memory, DTYPE_I64, &SHAPE(2, count)));
    ranking->order = view_data(&ranking->memory);
    ranking->merged = ranking->order + count;
    ranking->run_length = 1;
    for (int64_t index = 0; index < count; index++)
        ranking->order[index] = index;
    return NULL;
}

/* Both return the position of the string that they have placed. */
static int64_t merge_one(struct ranking *ranking, const string_ref *strings, int64_t count)
{
    int64_t *order = ranking->order;
    int64_t start = ranking->at & -(2 * ranking->run_length);
    int64_t middle = MIN(start + ranking->run_length, count);
    int64_t end = MIN(middle + ranking->run_length, count);

    if (ranking->at == start) {
        ranking->left = start;
        ranking->right = middle;
    }

    bool takes_left = ranking->right == end ||
                      (ranking->left < middle &&
                       string_compare(strings[order[ranking->left]], strings[order[ranking->right]]) <= 0);
    int64_t taken = order[takes_left ? ranking->left++ : ranking->right++];

    ranking->merged[ranking->at++] = taken;
    if (ranking->at == count) {
        ranking->order = ranking->merged;
        ranking->merged = order;
        ranking->run_length *= 2;
        ranking->at = 0;
    }
    return taken;
}

static int64_t rank_one(struct ranking *ranking, const string_ref *strings, int64_t *ranks)
{
    int64_t at = ranking->at++;
    const int64_t *order = ranking->order;
    bool repeats = at > 0 && string_equal(strings[order[at - 1]], strings[order[at]]);

    ranks[order[at]] = repeats ? ranks[order[at - 1]] : at;
    return order[at];
}

static status *eval_ranks(struct op_eval *eval)
{
    const struct view *input = &eval->inputs[0].view;
    int64_t count = shape_count(&input->shape);
    struct ranking *ranking = eval->state;

    if (input->dtype != DTYPE_STRING) {
        eval->outputs[0] = datum_take(&eval->inputs[0]);
        return NULL;
    }
    if (!ranking->order)
        TRY(begin_ranking(eval, ranking, count));

    const string_ref *strings = view_data(input);

    for (size_t spent_bytes = 0; ranking->at < count && spent_bytes < TURN_BYTES;) {
        int64_t placed = ranking->run_length < count
                             ? merge_one(ranking, strings, count)
                             : rank_one(ranking, strings, view_data(&eval->outputs[0].view));

        spent_bytes += COMPARISON_BYTES + string_length(strings[placed]);
    }
    eval->again = ranking->at < count;
    return NULL;
}

static void release_ranking(void *state)
{
    view_fini(&((struct ranking *)state)->memory);
}

static const struct op op_ranks = {
    .min_inputs = 1,
    .max_inputs = 1,
    .string_inputs = OP_INPUT(0),
    .eval = eval_ranks,
    .eval_release = release_ranking,
    .eval_state_bytes = sizeof(struct ranking),
};

OP_ROWS({ DOMAIN_INTERNAL, "Ranks", 1, OPSET_MAX, &op_ranks });
