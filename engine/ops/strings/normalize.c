/* StringNormalizer. Case changes one character for one, as the C library does it, but from Unicode's tables:
 * so the answer does not depend on the locales that the machine has. */
#include "base/utf8.h"
#include "engine/ops/strings/lookup.h"
#include "engine/ops/strings/turn.h"

#include <inttypes.h>
#include <utf8proc.h>

enum change {
    CHANGE_NONE,
    CHANGE_LOWER,
    CHANGE_UPPER,
};

enum {
    SHARP_S = 0xdf,
    DOTTED_CAPITAL_I = 0x130,
    DOTLESS_I = 0x131,
};

struct params {
    int change;
    int comparison; /* The change that a word gets before it is looked up. */
    bool is_ascii;
    bool is_turkic;
    struct lookup stop_words;
};

struct progress {
    int64_t read;
    int64_t kept;
};

static int32_t change_character(const struct params *params, enum change change, int32_t code)
{
    if (params->is_turkic && code == (change == CHANGE_LOWER ? 'I' : 'i'))
        return change == CHANGE_LOWER ? DOTLESS_I : DOTTED_CAPITAL_I;
    if (code < 128)
        return (unsigned)code - (change == CHANGE_LOWER ? 'A' : 'a') < 26 ? code ^ 0x20 : code;
    if (params->is_ascii || code == SHARP_S)
        return code;
    return change == CHANGE_LOWER ? utf8proc_tolower(code) : utf8proc_toupper(code);
}

/* Of valid UTF-8. Returns the result's length, and only measures if `out` is NULL. */
static size_t change_case(const struct params *params, enum change change, string_ref string, char *out)
{
    size_t written = 0;

    for (size_t at = 0; at < string_length(string);) {
        int32_t code = (unsigned char)string->bytes[at];
        uint8_t unused[4];
        uint8_t *to = out ? (uint8_t *)out + written : unused;

        at += code < 128 ? 1 : utf8_decode(string->bytes + at, string->length - at, &code);
        code = change_character(params, change, code);
        *to = (uint8_t)code;
        written += code < 128 ? 1 : (size_t)utf8proc_encode_char(code, to);
    }
    return written;
}

static status *parse_stop_words(const struct node *node, struct params *params)
{
    struct strings words = node_strings(node, "stopwords");
    string_ref *keys;

    TRY_ALLOC(keys = ARENA_NEW(&node->graph->arena, string_ref, words.count));
    for (size_t index = 0; index < words.count; index++) {
        string_ref word = keys[index] = string_of_attribute(words.items[index]);
        struct string *lowered;

        if (params->comparison == CHANGE_NONE)
            continue;
        REQUIRE(string_is_utf8(word), "stop word %zu is not UTF-8", index);
        TRY_ALLOC(lowered = arena_alloc(&node->graph->arena, 1,
                                        sizeof *lowered + change_case(params, CHANGE_LOWER, word, NULL) + 1));
        lowered->length = (uint32_t)change_case(params, CHANGE_LOWER, word, lowered->bytes);
        keys[index] = lowered;
    }
    return lookup_init(&params->stop_words, node, (struct items){ DTYPE_STRING, keys, (int64_t)words.count },
                       LOOKUP_FIRST);
}

static status *parse(const struct node *node, void *storage)
{
    struct params *params = storage;
    const char *locale = node_string(node, "locale", "");

    TRY(node_choice(node, "case_change_action", (const char *[]){ "NONE", "LOWER", "UPPER", NULL },
                    &params->change));
    params->comparison = node_int(node, "is_case_sensitive", 0) ? CHANGE_NONE : CHANGE_LOWER;
    params->is_ascii = strcmp(locale, "C") == 0 || strcmp(locale, "POSIX") == 0;
    params->is_turkic = strncmp(locale, "tr_", 3) == 0 || strncmp(locale, "az_", 3) == 0;
    return parse_stop_words(node, params);
}

static status *add_changed(struct op_eval *eval, enum change change, string_ref string,
                           string_ref *out_string)
{
    *out_string = string;
    if (change == CHANGE_NONE || string_length(string) == 0)
        return NULL;
    TRY(string_store_add(eval->strings, NULL, change_case(eval->params, change, string, NULL), out_string));
    change_case(eval->params, change, string, (char *)string_bytes(*out_string));
    return NULL;
}

static status *normalize(struct op_eval *eval, struct progress *progress, string_ref string)
{
    const struct params *params = eval->params;
    string_ref *kept = view_strings(&eval->outputs[0].view) + progress->kept;

    REQUIRE(string_is_utf8(string), "string %" PRId64 " is not UTF-8", progress->read);
    /* No change shrinks a string to less than a third. */
    if (string_length(string) <= 3 * params->stop_words.longest_bytes) {
        string_ref word;

        TRY(add_changed(eval, params->comparison, string, &word));
        if (lookup_find(&params->stop_words, DTYPE_STRING, &word, 0) >= 0)
            return NULL;
    }
    progress->kept++;
    return add_changed(eval, params->change, string, kept);
}

static status *evaluate(struct op_eval *eval)
{
    const struct view *input = &eval->inputs[0].view;
    struct view *output = &eval->outputs[0].view;
    struct progress *progress = eval->state;

    TRY(datum_require_strings(&eval->inputs[0], "the input"));
    REQUIRE(input->shape.rank == 1 || (input->shape.rank == 2 && input->shape.dims[0] == 1),
            "the input must be a vector, or a matrix of one row");
    const int64_t count = shape_count(&input->shape);

    if (!output->buffer)
        TRY(view_init_pooled(output, DTYPE_STRING, &input->shape));
    for (int64_t steps = TURN_STEPS; progress->read < count && steps > 0; progress->read++) {
        string_ref string = view_strings(input)[progress->read];

        TRY(normalize(eval, progress, string));
        steps -= STRING_STEPS + 2 * (int64_t)string_length(string);
    }
    eval->again = progress->read < count;
    if (eval->again || count == 0)
        return NULL;
    /* Where all were stop words, one empty string is left. */
    if (progress->kept == 0)
        view_strings(output)[progress->kept++] = NULL;
    output->shape.dims[output->shape.rank - 1] = progress->kept;
    return NULL;
}

static const struct op op_normalizer = {
    .min_inputs = 1,
    .max_inputs = 1,
    .string_inputs = OP_INPUT(0),
    .params_bytes = sizeof(struct params),
    .parse = parse,
    .eval = evaluate,
    .eval_state_bytes = sizeof(struct progress),
};

OP_ROWS({ "", "StringNormalizer", 10, 29, &op_normalizer,
          "case_change_action is_case_sensitive locale stopwords" });
