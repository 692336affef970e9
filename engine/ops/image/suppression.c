/* NonMaxSuppression. A class's candidates form a heap, since most runs stop long before the last of them. */
#include "engine/ir/eval.h"
#include "engine/ops/real.h"

#include <math.h>

enum {
    INPUT_BOXES,
    INPUT_SCORES,
    INPUT_MAX_KEPT,
    INPUT_MAX_OVERLAP,
    INPUT_MIN_SCORE,
};

enum {
    TURN_OPERATIONS = 1 << 20, /* Scores read and boxes compared, between two chances to yield. */
    HEAP_OPERATIONS = 32,
    COMPARE_BLOCK = 32,
};

struct candidate {
    float score;
    uint32_t box;
};

/* The kept boxes are stored side by side, so that one box is compared with several at once. */
enum side {
    LOW_0,
    LOW_1,
    HIGH_0,
    HIGH_1,
    SIDE_COUNT,
};

struct state {
    int64_t boxes;
    int64_t classes;
    int64_t max_kept;
    float max_overlap;
    float min_score;
    struct view storage;
    struct view selection;
    int64_t selected;

    int64_t lists_begun; /* A list is the scores of one class in one image. */
    struct candidate *heap;
    int64_t heap_count;
    float *kept; /* [SIDE_COUNT, max_kept] */
    int64_t kept_count;
};

static status *parse(const struct node *node, void *params)
{
    int64_t format = node_int(node, "center_point_box", 0);

    REQUIRE(format == 0 || format == 1, "center_point_box must be 0 or 1");
    *(bool *)params = format == 1;
    return NULL;
}

static status *read_setting(const struct op_eval *eval, size_t input, const char *role, double *setting)
{
    if (input >= eval->input_count || !eval->inputs[input].view.buffer)
        return NULL;

    struct tensor tensor = tensor_of_view(&eval->inputs[input].view);
    if (tensor_count(&tensor) == 0)
        return NULL;
    TRY(expect_count(&tensor, role, 1));
    *setting = tensor_real(&tensor, 0);
    return NULL;
}

static status *begin(struct op_eval *eval, struct state *state)
{
    REQUIRE(eval->inputs[INPUT_BOXES].view.buffer && eval->inputs[INPUT_SCORES].view.buffer,
            "boxes and scores must be tensors");

    struct tensor boxes = tensor_of_view(&eval->inputs[INPUT_BOXES].view);
    struct tensor scores = tensor_of_view(&eval->inputs[INPUT_SCORES].view);
    double max_kept = 0;
    double max_overlap = 0;
    double min_score = -INFINITY;
    TRY(expect_dtype(&boxes, "boxes", DTYPE_F32));
    TRY(expect_dtype(&scores, "scores", DTYPE_F32));
    TRY(expect_rank(&scores, "scores", 3, 3));
    TRY(expect_shape(&boxes, "boxes", SHAPE(scores.shape.dims[0], scores.shape.dims[2], 4)));
    TRY(read_setting(eval, INPUT_MAX_KEPT, "max_output_boxes_per_class", &max_kept));
    TRY(read_setting(eval, INPUT_MAX_OVERLAP, "iou_threshold", &max_overlap));
    TRY(read_setting(eval, INPUT_MIN_SCORE, "score_threshold", &min_score));
    REQUIRE(max_overlap >= 0 && max_overlap <= 1, "iou_threshold is %g; expected 0 to 1", max_overlap);

    int64_t count = scores.shape.dims[2];
    if (count > UINT32_MAX)
        return TOO_LARGE("there are more than %u boxes", UINT32_MAX);
    *state =
        (struct state){ count, scores.shape.dims[1], max_kept > 0 ? (int64_t)MIN(max_kept, (double)count) : 0,
                        (float)max_overlap, (float)min_score };
    TRY(view_init_pooled(&state->storage, DTYPE_F32, &SHAPE(2 * count + SIDE_COUNT * state->max_kept)));
    state->heap = view_data(&state->storage);
    state->kept = (float *)(state->heap + count);
    return view_init_pooled(&state->selection, DTYPE_I64,
                            &SHAPE(shape_product(&scores.shape, 0, 2) * state->max_kept, 3));
}

static bool comes_before(struct candidate a, struct candidate b)
{
    return a.score > b.score || (a.score == b.score && a.box < b.box);
}

static void sift_down(struct state *state, int64_t at)
{
    struct candidate moving = state->heap[at];

    for (int64_t child = 2 * at + 1; child < state->heap_count; at = child, child = 2 * at + 1) {
        child += child + 1 < state->heap_count && comes_before(state->heap[child + 1], state->heap[child]);
        if (!comes_before(state->heap[child], moving))
            break;
        state->heap[at] = state->heap[child];
    }
    state->heap[at] = moving;
}

static void begin_list(struct state *state, const float *scores)
{
    scores += state->lists_begun++ * state->boxes;
    state->heap_count = 0;
    state->kept_count = 0;
    for (int64_t box = 0; box < state->boxes; box++) {
        if (scores[box] > state->min_score || state->min_score == -INFINITY)
            state->heap[state->heap_count++] = (struct candidate){ scores[box], (uint32_t)box };
    }
    for (int64_t at = state->heap_count / 2 - 1; at >= 0; at--)
        sift_down(state, at);
}

static void find_sides(const float *box, bool centred, float *out_sides)
{
    for (int axis = 0; axis < 2; axis++) {
        float one = centred ? box[axis] - box[axis + 2] / 2 : box[axis];
        float other = centred ? box[axis] + box[axis + 2] / 2 : box[axis + 2];

        out_sides[LOW_0 + axis] = MIN(one, other);
        out_sides[HIGH_0 + axis] = MAX(one, other);
    }
}

static bool is_suppressed(const struct state *state, const float *box)
{
    const float *low_0 = state->kept + LOW_0 * state->max_kept;
    const float *low_1 = state->kept + LOW_1 * state->max_kept;
    const float *high_0 = state->kept + HIGH_0 * state->max_kept;
    const float *high_1 = state->kept + HIGH_1 * state->max_kept;
    float area = (box[HIGH_0] - box[LOW_0]) * (box[HIGH_1] - box[LOW_1]);
    int overlaps = 0;

    for (int64_t first = 0; first < state->kept_count && !overlaps; first += COMPARE_BLOCK) {
        int64_t end = MIN(first + COMPARE_BLOCK, state->kept_count);

#pragma omp simd reduction(| : overlaps)
        for (int64_t at = first; at < end; at++) {
            float height = MIN(box[HIGH_0], high_0[at]) - MAX(box[LOW_0], low_0[at]);
            float width = MIN(box[HIGH_1], high_1[at]) - MAX(box[LOW_1], low_1[at]);
            float united = area + (high_0[at] - low_0[at]) * (high_1[at] - low_1[at]) - height * width;

            overlaps |= (height > 0) & (width > 0) & (height * width / united > state->max_overlap);
        }
    }
    return overlaps;
}

static void judge_best(const struct op_eval *eval, struct state *state)
{
    const float *boxes = view_data(&eval->inputs[INPUT_BOXES].view);
    int64_t list = state->lists_begun - 1;
    int64_t box = state->heap[0].box;
    float sides[SIDE_COUNT];

    state->heap[0] = state->heap[--state->heap_count];
    sift_down(state, 0);
    find_sides(boxes + (list / state->classes * state->boxes + box) * 4, *(const bool *)eval->params, sides);
    if (is_suppressed(state, sides))
        return;
    for (int side = 0; side < SIDE_COUNT; side++)
        state->kept[side * state->max_kept + state->kept_count] = sides[side];
    state->kept_count++;

    int64_t *row = (int64_t *)view_data(&state->selection) + 3 * state->selected++;
    row[0] = list / state->classes;
    row[1] = list % state->classes;
    row[2] = box;
}

static status *eval_suppression(struct op_eval *eval)
{
    struct state *state = eval->state;
    const struct view *scores = &eval->inputs[INPUT_SCORES].view;

    if (!state->selection.buffer)
        TRY(begin(eval, state));
    for (int64_t operations = 0; operations < TURN_OPERATIONS;) {
        if (state->heap_count > 0 && state->kept_count < state->max_kept) {
            judge_best(eval, state);
            operations += HEAP_OPERATIONS + state->kept_count;
        } else if (state->max_kept > 0 && state->lists_begun < shape_product(&scores->shape, 0, 2)) {
            begin_list(state, view_data(scores));
            operations += state->boxes;
        } else {
            eval->outputs[0].view = view_clone(&state->selection);
            eval->outputs[0].view.shape.dims[0] = state->selected;
            return NULL;
        }
    }
    eval->again = true;
    return NULL;
}

static void release(void *storage)
{
    struct state *state = storage;

    view_fini(&state->storage);
    view_fini(&state->selection);
}

static const struct op op_suppression = {
    .min_inputs = 2,
    .max_inputs = 5,
    .params_bytes = sizeof(bool),
    .parse = parse,
    .eval = eval_suppression,
    .eval_release = release,
    .eval_state_bytes = sizeof(struct state),
};

OP_ROWS({ "", "NonMaxSuppression", 10, 29, &op_suppression, "center_point_box" });
