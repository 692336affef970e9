/* Operators that make one result of each string: StringConcat, RegexFullMatch and MurmurHash3. */
#include "engine/ops/strings/lookup.h"
#include "engine/ops/strings/regex.h"
#include "engine/ops/strings/turn.h"

struct progress {
    int64_t done;
    struct regex_search search;
};

static void release_progress(void *state)
{
    regex_search_fini(&((struct progress *)state)->search);
}

/* Does the result's element at `progress->done`, unless it leaves a search running. */
typedef status *make_element(struct op_eval *eval, struct progress *progress, int64_t *steps);

static status *take_turn(struct op_eval *eval, enum dtype dtype, const struct shape *shape,
                         make_element *make)
{
    struct progress *progress = eval->state;
    const int64_t count = shape_count(shape);

    if (!eval->outputs[0].view.buffer)
        TRY(view_init_pooled(&eval->outputs[0].view, dtype, shape));
    for (int64_t steps = TURN_STEPS; progress->done < count && steps > 0; steps -= STRING_STEPS) {
        TRY(make(eval, progress, &steps));
        progress->done += !progress->search.is_running;
    }
    eval->again = progress->done < count;
    return NULL;
}

/* ---- StringConcat ---- */

static string_ref broadcast_element(const struct view *input, const struct shape *shape, int64_t index)
{
    const struct tensor tensor = tensor_of_view(input);
    int64_t strides[SHAPE_MAX_RANK];

    tensor_broadcast_strides(&tensor, shape, strides);
    return view_strings(input)[strided_offset(shape->dims, strides, shape->rank, index)];
}

static status *concatenate(struct op_eval *eval, struct progress *progress, int64_t *steps)
{
    const struct view *output = &eval->outputs[0].view;
    string_ref head = broadcast_element(&eval->inputs[0].view, &output->shape, progress->done);
    string_ref tail = broadcast_element(&eval->inputs[1].view, &output->shape, progress->done);
    string_ref *joined = view_strings(output) + progress->done;

    *joined = string_length(head) > 0 ? head : tail;
    if (string_length(head) == 0 || string_length(tail) == 0)
        return NULL;
    TRY(string_store_add(eval->strings, NULL, string_length(head) + string_length(tail), joined));
    memcpy(mempcpy((char *)string_bytes(*joined), head->bytes, head->length), tail->bytes, tail->length);
    *steps -= (int64_t)string_length(*joined);
    return NULL;
}

static status *eval_concat(struct op_eval *eval)
{
    struct shape shape;

    TRY(datum_require_strings(&eval->inputs[0], "the first input"));
    TRY(datum_require_strings(&eval->inputs[1], "the second input"));
    TRY(shape_broadcast(&eval->inputs[0].view.shape, &eval->inputs[1].view.shape, &shape));
    TRY(shape_check(&shape));
    return take_turn(eval, DTYPE_STRING, &shape, concatenate);
}

/* ---- RegexFullMatch ---- */

static status *prepare_match(struct node *node, const struct op_env *env)
{
    string_ref pattern = node_string_ref(node, "pattern");

    REQUIRE(pattern, "it has no pattern");
    return regex_init(node->params, string_bytes(pattern), string_length(pattern));
}

static void release_match(void *params)
{
    regex_fini(params);
}

static status *match_fully(struct op_eval *eval, struct progress *progress, int64_t *steps)
{
    string_ref string = view_strings(&eval->inputs[0].view)[progress->done];
    struct regex_search *search = &progress->search;

    if (!search->is_running)
        TRY(regex_search_begin(search, eval->params, string_bytes(string), string_length(string), 0, true));
    TRY(regex_search_continue(search, steps));
    ((bool *)view_data(&eval->outputs[0].view))[progress->done] =
        search->is_found && search->end == search->length;
    return NULL;
}

static status *eval_match(struct op_eval *eval)
{
    TRY(datum_require_strings(&eval->inputs[0], "the input"));
    return take_turn(eval, DTYPE_BOOL, &eval->inputs[0].view.shape, match_fully);
}

/* ---- MurmurHash3, in its form of 32 bits ---- */

struct murmur {
    uint32_t seed;
    bool is_unsigned;
};

static status *parse_murmur(const struct node *node, void *params)
{
    *(struct murmur *)params =
        (struct murmur){ (uint32_t)node_int(node, "seed", 0), node_int(node, "positive", 1) == 1 };
    return NULL;
}

static uint32_t rotate(uint32_t word, int bits)
{
    return word << bits | word >> (32 - bits);
}

static uint32_t scramble(const char *bytes, size_t count)
{
    uint32_t word = 0;

    memcpy(&word, bytes, count);
    return rotate(word * 0xcc9e2d51, 15) * 0x1b873593;
}

static uint32_t murmur_hash(const char *bytes, size_t length, uint32_t hash)
{
    for (size_t at = 0; at + 4 <= length; at += 4)
        hash = rotate(hash ^ scramble(bytes + at, 4), 13) * 5 + 0xe6546b64;
    hash ^= scramble(bytes + length / 4 * 4, length % 4) ^ (uint32_t)length;
    hash = (hash ^ hash >> 16) * 0x85ebca6b;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35;
    return hash ^ hash >> 16;
}

static status *hash_element(struct op_eval *eval, struct progress *progress, int64_t *steps)
{
    const struct view *input = &eval->inputs[0].view;
    size_t length = dtype_size(input->dtype);
    const char *bytes = (const char *)view_data(input) + (size_t)progress->done * length;

    if (input->dtype == DTYPE_STRING) {
        bytes = string_bytes(view_strings(input)[progress->done]);
        length = string_length(view_strings(input)[progress->done]);
    }
    ((uint32_t *)view_data(&eval->outputs[0].view))[progress->done] =
        murmur_hash(bytes, length, ((const struct murmur *)eval->params)->seed);
    *steps -= (int64_t)length / 4;
    return NULL;
}

static status *eval_murmur(struct op_eval *eval)
{
    const struct murmur *murmur = eval->params;

    TRY(datum_require_tensor(&eval->inputs[0], "the input"));
    TRY(require_type(eval->inputs[0].view.dtype,
                     TYPES_STRING | TYPES_FLOAT | TYPES_INDEX | TYPE_BIT(DTYPE_U32) | TYPE_BIT(DTYPE_U64),
                     "the input"));
    return take_turn(eval, murmur->is_unsigned ? DTYPE_U32 : DTYPE_I32, &eval->inputs[0].view.shape,
                     hash_element);
}

#define ELEMENT_OP(inputs, ...)                                       \
    (&(const struct op){ .min_inputs = (inputs),                      \
                         .max_inputs = (inputs),                      \
                         .string_inputs = OP_ALL_INPUTS,              \
                         .eval_release = release_progress,            \
                         .eval_state_bytes = sizeof(struct progress), \
                         __VA_ARGS__ })

OP_ROWS({ "", "StringConcat", 20, 29, ELEMENT_OP(2, .eval = eval_concat) },
        { "", "RegexFullMatch", 20, 29,
          ELEMENT_OP(1, .params_bytes = sizeof(struct regex), .prepare = prepare_match,
                     .release = release_match, .eval = eval_match),
          "pattern" },
        { DOMAIN_MICROSOFT, "MurmurHash3", 1, 1,
          ELEMENT_OP(1, .params_bytes = sizeof(struct murmur), .parse = parse_murmur, .eval = eval_murmur),
          "positive seed" });
