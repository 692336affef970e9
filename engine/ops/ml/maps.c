/* ZipMap, which makes maps, and DictVectorizer, which reads one. */
#include "engine/ops/ml/ml.h"
#include "engine/ops/strings/lookup.h"
#include "engine/ops/strings/turn.h"

#include <inttypes.h>

/* Whichever of two lists the node has. */
static status *parse_keys(const struct node *node, const char *ints_name, const char *strings_name,
                          struct items *out_keys)
{
    bool has_strings = node_strings(node, strings_name).count > 0;

    REQUIRE(has_strings || node_ints(node, ints_name).count > 0, "it has neither %s nor %s", ints_name,
            strings_name);
    return node_items(node, has_strings ? strings_name : ints_name, out_keys);
}

struct entry {
    int64_t key;
    string_ref name; /* The key, if it is a string. */
    int64_t position;
};

static int compare_entries(const void *first, const void *second)
{
    const struct entry *a = first;
    const struct entry *b = second;

    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return string_compare(a->name, b->name) ?: (a->position > b->position) - (a->position < b->position);
}

/* In the order of their keys, as ONNX Runtime keeps a map, and of two equal ones only the later. Returns how
 * many there are. */
static int64_t sort_entries(struct items keys, struct entry *entries)
{
    int64_t kept = 0;

    for (int64_t index = 0; index < keys.count; index++) {
        entries[index] = keys.dtype == DTYPE_STRING
                             ? (struct entry){ 0, ((const string_ref *)keys.data)[index], index }
                             : (struct entry){ ((const int64_t *)keys.data)[index], NULL, index };
    }
    qsort(entries, (size_t)keys.count, sizeof *entries, compare_entries);
    for (const struct entry *entry = entries; entry < entries + keys.count; entry++) {
        if (entry + 1 == entries + keys.count || entry[1].key != entry->key ||
            !string_equal(entry[1].name, entry->name))
            entries[kept++] = *entry;
    }
    return kept;
}

/* ---- ZipMap ---- */

struct zip {
    struct items labels;
    struct entry *entries;
    int64_t count;
    bool reorders;
};

static status *parse_zip(const struct node *node, void *params)
{
    struct zip *zip = params;

    TRY(parse_keys(node, "classlabels_int64s", "classlabels_strings", &zip->labels));
    TRY_ALLOC(zip->entries = ARENA_NEW(&node->graph->arena, struct entry, (size_t)zip->labels.count));
    zip->count = sort_entries(zip->labels, zip->entries);
    for (int64_t index = 0; index < zip->count; index++)
        zip->reorders |= zip->entries[index].position != index;
    return NULL;
}

/* With labels that are in order, the maps are a view of the scores. */
static status *begin_maps(const struct zip *zip, struct view scores, struct datum *maps)
{
    SCOPED_FINI(view_fini) struct view keys = { 0 };
    SCOPED_FINI(view_fini) struct view values = { 0 };

    TRY(require_type(scores.dtype, TYPE_BIT(DTYPE_F32), "the input"));
    REQUIRE(scores.shape.rank > 0, "the input is a scalar");
    int64_t rows = scores.shape.rank > 1 ? scores.shape.dims[0] : 1;
    int64_t width = shape_product(&scores.shape, scores.shape.rank > 1, scores.shape.rank);

    REQUIRE(width == zip->labels.count, "there are %" PRId64 " labels for %" PRId64 " scores",
            zip->labels.count, width);
    scores.shape = SHAPE(rows, width);
    if (zip->reorders)
        TRY(view_init_pooled(&values, DTYPE_F32, &SHAPE(rows, zip->count)));
    TRY(view_init_pooled(&keys, zip->labels.dtype, &SHAPE(zip->count)));
    for (int64_t index = 0; index < zip->count; index++) {
        if (keys.dtype == DTYPE_STRING)
            view_strings(&keys)[index] = zip->entries[index].name;
        else
            ((int64_t *)view_data(&keys))[index] = zip->entries[index].key;
    }
    return datum_init_map(maps, &keys, zip->reorders ? &values : &scores);
}

static status *eval_zip(struct op_eval *eval)
{
    const struct zip *zip = eval->params;
    int64_t *row = eval->state;

    TRY(datum_require_tensor(&eval->inputs[0], "the input"));
    if (!eval->outputs[0].sequence)
        TRY(begin_maps(zip, eval->inputs[0].view, &eval->outputs[0]));
    if (!zip->reorders)
        return NULL;
    const struct view *values = &eval->outputs[0].sequence->items[MAP_VALUES];
    const float *from = view_data(&eval->inputs[0].view);
    float *to = view_data(values);

    for (int64_t steps = TURN_STEPS; *row < values->shape.dims[0] && steps > 0; ++*row, steps -= zip->count) {
        for (int64_t index = 0; index < zip->count; index++)
            to[*row * zip->count + index] = from[*row * zip->labels.count + zip->entries[index].position];
    }
    eval->again = *row < values->shape.dims[0];
    return NULL;
}

/* ---- DictVectorizer ---- */

struct vocabulary {
    struct lookup words;
    int64_t *firsts; /* Each word's first position, since one may be listed twice. */
};

static status *parse_vocabulary(const struct node *node, void *params)
{
    struct vocabulary *vocabulary = params;
    struct items words;

    TRY(parse_keys(node, "int64_vocabulary", "string_vocabulary", &words));
    TRY(lookup_init(&vocabulary->words, node, words, LOOKUP_FIRST));
    TRY_ALLOC(vocabulary->firsts = ARENA_NEW(&node->graph->arena, int64_t, (size_t)words.count));
    for (int64_t index = 0; index < words.count; index++)
        vocabulary->firsts[index] = lookup_find(&vocabulary->words, words.dtype, words.data, index);
    return NULL;
}

static void copy_element(const struct view *to, int64_t to_index, const struct view *from, int64_t from_index)
{
    size_t bytes = dtype_size(to->dtype);

    memmove((char *)view_data(to) + (size_t)to_index * bytes,
            (const char *)view_data(from) + (size_t)from_index * bytes, bytes);
}

static status *eval_vectorizer(struct op_eval *eval)
{
    const struct vocabulary *vocabulary = eval->params;
    const struct lookup *words = &vocabulary->words;
    struct view *output = &eval->outputs[0].view;
    int64_t *done = eval->state;

    TRY(datum_require_map(&eval->inputs[0], "the input"));
    const struct view *keys = &eval->inputs[0].sequence->items[MAP_KEYS];
    const struct view *values = &eval->inputs[0].sequence->items[MAP_VALUES];
    const int64_t count = shape_count(&keys->shape);

    TRY(require_type(keys->dtype, TYPE_BIT(words->keys.dtype), "a key"));
    if (!output->buffer) {
        TRY(view_init_pooled(output, values->dtype, &SHAPE(1, words->keys.count)));
        memset(view_data(output), 0, view_bytes(output));
    }
    for (int64_t steps = TURN_STEPS; *done < count && steps > 0; ++*done) {
        int64_t found = lookup_find(words, keys->dtype, view_data(keys), *done);

        if (found >= 0)
            copy_element(output, found, values, *done);
        steps -= STRING_STEPS + (int64_t)words->longest_bytes / 8;
    }
    eval->again = *done < count;
    for (int64_t index = 0; !eval->again && index < words->keys.count; index++) {
        if (vocabulary->firsts[index] != index)
            copy_element(output, index, output, vocabulary->firsts[index]);
    }
    return NULL;
}

#define MAP_OP(params_type, parse_function, eval_function)    \
    (&(const struct op){ .min_inputs = 1,                     \
                         .max_inputs = 1,                     \
                         .string_outputs = true,              \
                         .params_bytes = sizeof(params_type), \
                         .parse = (parse_function),           \
                         .eval = (eval_function),             \
                         .eval_state_bytes = sizeof(int64_t) })

OP_ROWS({ DOMAIN_ML, "ZipMap", 1, ML_OPSET, MAP_OP(struct zip, parse_zip, eval_zip),
          "classlabels_int64s classlabels_strings" },
        { DOMAIN_ML, "DictVectorizer", 1, ML_OPSET,
          MAP_OP(struct vocabulary, parse_vocabulary, eval_vectorizer),
          "int64_vocabulary string_vocabulary" });
