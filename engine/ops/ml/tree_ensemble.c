/* TreeEnsemble, TreeEnsembleRegressor and TreeEnsembleClassifier. A unit takes a block of rows through all
 * the trees, and a row's leaves are added in the order of the trees: so the sums are those of ONNX Runtime on
 * one thread, and a tie between classes falls the same way. */
#include "base/half.h"
#include "engine/ops/ml/trees.h"

#include <inttypes.h>
#include <math.h>

#define UNIT_NS 1e6

enum kind {
    KIND_ENSEMBLE,
    KIND_REGRESSOR,
    KIND_CLASSIFIER,
};

/* Numbered as in TreeEnsemble. */
enum aggregate {
    AGGREGATE_AVERAGE,
    AGGREGATE_SUM,
    AGGREGATE_MIN,
    AGGREGATE_MAX,
};

struct params {
    enum kind kind;
    int aggregate;
    int transform;
    int64_t targets;
    struct reals base;
    struct labels labels;
    bool scores_one_class; /* Of two. */
    bool has_negative_weights;
    struct packed_forest packed;
};

/* ---- Loading ---- */

static status *parse_ensemble(const struct node *node, struct params *params)
{
    int64_t aggregate = node_int(node, "aggregate_function", AGGREGATE_SUM);
    int64_t transform = node_int(node, "post_transform", TRANSFORM_NONE);

    REQUIRE((uint64_t)aggregate <= AGGREGATE_MAX, "aggregate_function is %" PRId64, aggregate);
    REQUIRE((uint64_t)transform <= TRANSFORM_PROBIT, "post_transform is %" PRId64, transform);
    params->aggregate = (int)aggregate;
    params->transform = (int)transform;
    return NULL;
}

static status *parse(const struct node *node, void *storage)
{
    struct params *params = storage;
    int choice;

    params->kind = *(const enum kind *)node->op->variant;
    params->targets = node_int(node, "n_targets", 0);
    if (params->kind == KIND_ENSEMBLE) {
        TRY(parse_ensemble(node, params));
    } else {
        TRY(node_transform(node, &params->transform));
        TRY(node_choice(node, "aggregate_function", (const char *[]){ "SUM", "AVERAGE", "MIN", "MAX", NULL },
                        &choice));
        params->aggregate = choice == 0 ? AGGREGATE_SUM : choice == 1 ? AGGREGATE_AVERAGE : choice;
        TRY(node_reals(node, "base_values", "base_values_as_tensor", &params->base));
    }
    if (params->kind == KIND_CLASSIFIER) {
        TRY(node_labels(node, "classlabels_int64s", &params->labels));
        params->targets = params->labels.count;
    }
    REQUIRE(params->targets > 0 && params->targets <= TREES_MAX_TARGETS,
            "there are %" PRId64 " targets, expected 1 to %d", params->targets, TREES_MAX_TARGETS);
    REQUIRE(params->base.count == 0 || (int64_t)params->base.count == params->targets ||
                (params->base.count == 1 && params->labels.count == 2),
            "there are %zu base values for %" PRId64 " targets", params->base.count, params->targets);
    return NULL;
}

static void survey_weights(struct params *params, const struct trees *trees)
{
    params->scores_one_class = params->targets == 2 && trees->weight_count > 0;
    for (size_t index = 0; index < trees->weight_count; index++) {
        params->scores_one_class &= trees->weights[index].target == trees->weights[0].target;
        params->has_negative_weights |= trees->weights[index].weight < 0;
    }
}

static status *prepare(struct node *node, const struct op_env *env)
{
    struct params *params = node->params;
    SCOPED_FINI(scaffold_fini) struct scaffold scaffold = { 0 };
    struct trees trees = { .target_count = params->targets };

    TRY(params->kind == KIND_ENSEMBLE
            ? trees_read_by_positions(node, &scaffold, &trees)
            : trees_read_by_ids(node, params->kind == KIND_CLASSIFIER, &scaffold, &trees));
    survey_weights(params, &trees);
    return trees_pack(&trees, params->aggregate <= AGGREGATE_SUM, &scaffold, env->weights_cache,
                      &params->packed);
}

static void release(void *params)
{
    buffer_unref(TAKE(((struct params *)params)->packed.buffer));
}

/* ---- Planning ---- */

static status *infer(struct op_call *call)
{
    const struct params *params = call->params;
    const struct tensor *x = &call->inputs[0];
    int64_t rows = tensor_dim_from_end(x, 2);

    TRY(expect_samples(x));
    REQUIRE(tensor_dim_from_end(x, 1) >= params->packed.features,
            "the trees read feature %" PRId64 ", but the input has only %" PRId64,
            params->packed.features - 1, tensor_dim_from_end(x, 1));
    if (params->kind == KIND_ENSEMBLE)
        TRY(expect_real(x, "the input"));
    if (params->kind == KIND_CLASSIFIER)
        op_set_output(call, 0, labels_dtype(&params->labels), &SHAPE(rows));
    op_set_output(call, params->kind == KIND_CLASSIFIER, params->kind == KIND_ENSEMBLE ? x->dtype : DTYPE_F32,
                  &SHAPE(rows, params->targets));
    return NULL;
}

static size_t keys_bytes(const struct params *params)
{
    return (size_t)MAX(params->packed.forest.column_count, 1) * FOREST_BLOCK_ROWS * sizeof(int32_t);
}

static status *lower(struct op_call *call)
{
    const struct params *params = call->params;
    const int64_t rows = tensor_dim_from_end(&call->inputs[0], 2);
    const double row_ns = params->packed.row_ns + (double)params->targets * 8 * COST_SCALAR_NS;
    int64_t *block_rows;

    TRY_ALLOC(block_rows = op_new_state(call, sizeof *block_rows));
    *block_rows = FOREST_BLOCK_ROWS;
    while (*block_rows > 1 && (double)*block_rows * row_ns > UNIT_NS)
        *block_rows /= 2;
    *block_rows = MIN(*block_rows, rows);
    call->scratch_bytes =
        keys_bytes(params) + (size_t)((*block_rows + 1) * params->targets) * (sizeof(double) + sizeof(float));
    call->implementation = "forest";
    op_add_phase(call, OP_PARALLEL, divide_up(rows, *block_rows), (double)*block_rows * row_ns);
    return NULL;
}

/* ---- Running ---- */

/* A score that no leaf has touched is a negative zero among sums, and else a NaN. */
struct block {
    const struct params *params;
    int64_t rows;
    bool is_f64;
    bool adds_floats; /* To `sums`, and not to `scores`. */
    double *scores;   /* [row][target] */
    float *sums;      /* [target][row] */
};

static double rounded(const struct block *block, double number)
{
    return block->is_f64 ? number : (float)number;
}

static void add_floats(float *restrict sums, const uint32_t *restrict payloads, int64_t rows)
{
    if (rows == FOREST_BLOCK_ROWS) {
        for (int64_t row = 0; row < FOREST_BLOCK_ROWS; row++)
            sums[row] += f32_from_bits(payloads[row]);
        return;
    }
    for (int64_t row = 0; row < rows; row++)
        sums[row] += f32_from_bits(payloads[row]);
}

static void add_leaf(const struct block *block, const struct tree_weight *weight, int64_t row)
{
    const int aggregate = block->params->aggregate;

    do {
        double *score = &block->scores[row * block->params->targets + weight->target];

        if (block->adds_floats)
            block->sums[weight->target * block->rows + row] += (float)weight->weight;
        else if (aggregate <= AGGREGATE_SUM)
            *score += weight->weight;
        else
            *score = aggregate == AGGREGATE_MIN ? fmin(*score, weight->weight) : fmax(*score, weight->weight);
    } while (!weight++->is_last);
}

static void add_tree(const struct block *block, const struct forest_tree *tree, const uint32_t *payloads)
{
    const struct tree_weight *weights = block->params->packed.weights;

    if (!weights && block->adds_floats) {
        add_floats(block->sums + tree->target * block->rows, payloads, block->rows);
        return;
    }
    for (int64_t row = 0; row < block->rows; row++) {
        if (!weights)
            block->scores[row * block->params->targets + tree->target] += f32_from_bits(payloads[row]);
        else if (payloads[row] != TREE_NO_WEIGHTS)
            add_leaf(block, &weights[payloads[row]], row);
    }
}

static void score_block(const struct block *block, const int32_t *keys)
{
    const struct params *params = block->params;
    const struct forest *forest = &params->packed.forest;
    const float start = params->aggregate > AGGREGATE_SUM    ? NAN
                        : params->packed.scores_every_target ? 0
                                                             : -0.0F;
    uint32_t payloads[FOREST_GROUP][FOREST_BLOCK_ROWS];

    for (int64_t index = 0; index < block->rows * params->targets; index++)
        block->scores[index] = block->sums[index] = start;
    for (int64_t first = 0; first < forest->tree_count; first += FOREST_GROUP) {
        SIMD_PICK(forest_find_leaves)(forest, first, keys, block->rows, payloads);
        for (int64_t tree = first; tree < MIN(first + FOREST_GROUP, forest->tree_count); tree++)
            add_tree(block, &forest->trees[tree], payloads[tree - first]);
    }
    for (int64_t row = 0; block->adds_floats && row < block->rows; row++) {
        for (int64_t target = 0; target < params->targets; target++)
            block->scores[row * params->targets + target] = block->sums[target * block->rows + row];
    }
}

static bool is_scored(double sum)
{
    return sum != 0 || !signbit(sum);
}

static double plus_base(const struct block *block, double score, size_t index)
{
    return rounded(block,
                   score + (index < block->params->base.count ? reals_at(block->params->base, index) : 0));
}

/* Of several targets, one that no leaf has scored does not get its base value. */
static void finish_regression(const struct block *block, double *scores, float *out_scores)
{
    const struct params *params = block->params;

    for (int64_t target = 0; target < params->targets; target++) {
        bool has_score =
            params->aggregate > AGGREGATE_SUM ? !isnan(scores[target]) : is_scored(scores[target]);
        double score = has_score ? scores[target] : 0;

        if (params->aggregate == AGGREGATE_AVERAGE)
            score = rounded(block, score / (double)params->packed.forest.tree_count);
        scores[target] = has_score || params->targets == 1 ? plus_base(block, score, (size_t)target) : 0;
        out_scores[target] = (float)scores[target];
    }
    transform_scores(params->transform, out_scores, params->targets);
}

/* Exporters put the second class's score in the first class, and weights that are never negative are taken
 * for probabilities. The other cases are as odd as they are in ONNX Runtime. */
static int64_t finish_two_classes(const struct block *block, const double *scores, float *out_scores)
{
    const struct params *params = block->params;
    const bool has_first = is_scored(scores[0]);
    const bool has_second = is_scored(scores[1]);
    const bool is_probability = params->scores_one_class && !params->has_negative_weights;
    double first = has_first ? plus_base(block, scores[0], 0) : 0;
    double second = has_second ? scores[1] : 0;

    if (has_second && params->base.count == 2) {
        second = plus_base(block, scores[0], 1);
        first = has_first ? -second : 0;
    }
    if (has_second || params->base.count == 2) {
        out_scores[0] = (float)first;
        out_scores[1] = (float)second;
        transform_scores(params->transform, out_scores, 2);
    } else {
        spread_binary_score(params->transform, (float)first, is_probability, out_scores);
    }
    bool is_second = (has_second ? second : first) > (is_probability ? 0.5 : 0);

    return params->scores_one_class || params->labels.strings.count > 0 ? is_second : LABEL_ZERO + is_second;
}

/* A class that has neither a weight nor a base value cannot win. */
static int64_t finish_classes(const struct block *block, double *scores, float *out_scores)
{
    const struct params *params = block->params;
    int64_t best = -1;

    if (params->targets == 2)
        return finish_two_classes(block, scores, out_scores);
    for (int64_t target = 0; target < params->targets; target++) {
        bool competes = is_scored(scores[target]) || target < (int64_t)params->base.count;

        scores[target] = plus_base(block, scores[target], (size_t)target);
        out_scores[target] = (float)scores[target];
        if (competes && (best < 0 || scores[target] > scores[best]))
            best = target;
    }
    transform_scores(params->transform, out_scores, params->targets);
    if (params->targets == 1 && params->labels.strings.count == 0)
        return LABEL_ZERO + (scores[0] > 0);
    return MAX(best, 0);
}

static void finish_row(const struct op_call *call, const struct block *block, double *scores, int64_t row)
{
    const struct params *params = block->params;
    const struct tensor *output = op_output(call, params->kind == KIND_CLASSIFIER);
    float *finished = block->sums;

    if (params->kind == KIND_CLASSIFIER)
        label_store(&params->labels, finish_classes(block, scores, finished), &call->outputs[0], row);
    else
        finish_regression(block, scores, finished);

    bool keeps_doubles =
        params->kind == KIND_ENSEMBLE && (params->transform == TRANSFORM_NONE ||
                                          (params->targets == 1 && params->transform != TRANSFORM_PROBIT));
    for (int64_t target = 0; output && target < params->targets; target++)
        real_store(output, row * params->targets + target, keeps_doubles ? scores[target] : finished[target]);
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    const struct params *params = call->params;
    const struct tensor *x = &call->inputs[0];
    const int64_t block_rows = *(const int64_t *)call->state;
    struct block block = {
        .params = params,
        .is_f64 = x->dtype == DTYPE_F64,
        .adds_floats = x->dtype != DTYPE_F64 && params->aggregate <= AGGREGATE_SUM,
        .scores = (double *)((char *)work->scratch + keys_bytes(params)),
    };

    block.sums = (float *)(block.scores + block_rows * params->targets);
    for (int64_t first = work->begin * block_rows; first < work->end * block_rows; first += block_rows) {
        block.rows = MIN(block_rows, tensor_dim_from_end(x, 2) - first);
        forest_make_keys(&params->packed.forest, x, first, block.rows, work->scratch);
        score_block(&block, work->scratch);
        for (int64_t row = 0; row < block.rows; row++)
            finish_row(call, &block, block.scores + row * params->targets, first + row);
    }
    return NULL;
}

#define TREE_OP(which, outputs)                                  \
    (&(const struct op){ .min_inputs = 1,                        \
                         .max_inputs = 1,                        \
                         .max_outputs = (outputs),               \
                         .string_outputs = (outputs) == 2,       \
                         .variant = &(const enum kind){ which }, \
                         .params_bytes = sizeof(struct params),  \
                         .parse = parse,                         \
                         .prepare = prepare,                     \
                         .release = release,                     \
                         .infer = infer,                         \
                         .lower = lower,                         \
                         .run = run })

#define NODES                                                                                         \
    "nodes_falsenodeids nodes_featureids nodes_hitrates nodes_missing_value_tracks_true nodes_modes " \
    "nodes_truenodeids post_transform "
#define NODES_BY_IDS                                                                                \
    NODES "base_values base_values_as_tensor nodes_hitrates_as_tensor nodes_nodeids nodes_treeids " \
          "nodes_values nodes_values_as_tensor "

OP_ROWS({ DOMAIN_ML, "TreeEnsemble", 5, ML_OPSET, TREE_OP(KIND_ENSEMBLE, 1),
          NODES "aggregate_function leaf_targetids leaf_weights membership_values n_targets nodes_falseleafs "
                "nodes_splits nodes_trueleafs tree_roots" },
        { DOMAIN_ML, "TreeEnsembleRegressor", 1, ML_OPSET, TREE_OP(KIND_REGRESSOR, 1),
          NODES_BY_IDS "aggregate_function n_targets target_ids target_nodeids target_treeids target_weights "
                       "target_weights_as_tensor" },
        { DOMAIN_ML, "TreeEnsembleClassifier", 1, ML_OPSET, TREE_OP(KIND_CLASSIFIER, 2),
          NODES_BY_IDS "class_ids class_nodeids class_treeids class_weights class_weights_as_tensor "
                       "classlabels_int64s classlabels_strings" });
