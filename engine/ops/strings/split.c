/* StringSplit, and com.microsoft's Tokenizer. Each stage cuts a list of pieces into a list of smaller ones,
 * which still point into the input. At the end they are copied to rows as long as the longest. */
#include "base/utf8.h"
#include "engine/ops/strings/lookup.h"
#include "engine/ops/strings/regex.h"
#include "engine/ops/strings/turn.h"
#include "mem/pool.h"

enum {
    MAX_SEPARATORS = 256
};

struct piece {
    const char *bytes;
    size_t length;
    int64_t row;
};

struct pieces {
    struct buffer *buffer;
    size_t count;
};

struct splitting {
    int64_t rows_read;
    struct pieces from;
    struct pieces to;
    size_t stage;
    size_t next;        /* The piece of `from` that is being cut, or copied. */
    size_t position;    /* In that piece. */
    int64_t row_pieces; /* In `to`, of the row of its last. */
    int64_t widest;
    int64_t written;
    int64_t steps; /* Left in this turn. */
    struct regex_search search;
};

struct params {
    /* Takes the piece's position on, and past its length at the end. */
    status *(*cut)(const struct params *params, struct splitting *splitting, struct piece piece);
    size_t stage_count;
    string_ref padding;
    bool marks_ends;

    string_ref delimiter;
    int64_t max_splits;

    struct items patterns;
    struct regex *regexes;
    int64_t min_characters;
};

static struct piece *pieces_at(const struct pieces *pieces, size_t index)
{
    return (struct piece *)pieces->buffer->data + index;
}

static int64_t pieces_of_row(const struct splitting *splitting, int64_t row)
{
    const struct pieces *to = &splitting->to;

    return to->count > 0 && pieces_at(to, to->count - 1)->row == row ? splitting->row_pieces : 0;
}

static status *keep(struct splitting *splitting, struct piece whole, size_t start, size_t end)
{
    struct pieces *to = &splitting->to;

    if (!to->buffer || to->buffer->bytes < (to->count + 1) * sizeof whole) {
        struct buffer *larger;

        TRY(pool_acquire(MEMORY_WORKSPACE, MAX(2 * to->count, 256) * sizeof whole, &larger));
        if (to->buffer)
            memcpy(larger->data, to->buffer->data, to->count * sizeof whole);
        buffer_unref(to->buffer);
        to->buffer = larger;
    }
    splitting->row_pieces = pieces_of_row(splitting, whole.row) + 1;
    *pieces_at(to, to->count++) = (struct piece){ whole.bytes + start, end - start, whole.row };
    splitting->widest = MAX(splitting->widest, splitting->row_pieces);
    splitting->steps -= STRING_STEPS;
    return NULL;
}

/* ---- Ways to cut ---- */

static size_t find_delimiter(const struct params *params, struct splitting *splitting, struct piece piece,
                             const char *delimiter, size_t bytes)
{
    const size_t start = splitting->position;
    const int64_t splits = pieces_of_row(splitting, piece.row);
    const char *found = splits == params->max_splits
                            ? NULL
                            : memmem(piece.bytes + start, piece.length - start, delimiter, bytes);
    const size_t end = found ? (size_t)(found - piece.bytes) : piece.length;

    splitting->steps -= (int64_t)(end - start);
    splitting->position = end + bytes;
    return end;
}

static status *cut_at_delimiter(const struct params *params, struct splitting *splitting, struct piece piece)
{
    const size_t start = splitting->position;
    const size_t end = find_delimiter(params, splitting, piece, string_bytes(params->delimiter),
                                      string_length(params->delimiter));

    return piece.length > 0 ? keep(splitting, piece, start, end) : NULL;
}

/* In ONNX Runtime only a space is white space. The piece is a whole string, so a zero byte ends it. */
static status *cut_at_spaces(const struct params *params, struct splitting *splitting, struct piece piece)
{
    const size_t spaces = strspn(piece.bytes + splitting->position, " ");

    splitting->steps -= (int64_t)spaces;
    splitting->position += spaces;

    const size_t start = splitting->position;
    size_t end = find_delimiter(params, splitting, piece, " ", 1);

    while (end > start && piece.bytes[end - 1] == ' ')
        end--;
    return end > start ? keep(splitting, piece, start, end) : NULL;
}

static bool is_long_enough(const struct params *params, struct piece piece, size_t start, size_t end)
{
    if (params->min_characters == 1)
        return end > start;
    return (int64_t)utf8_count(piece.bytes + start, end - start) >= params->min_characters;
}

static size_t after_character(struct piece piece, size_t position)
{
    int32_t code;

    return position + (position < piece.length
                           ? utf8_decode(piece.bytes + position, piece.length - position, &code) ?: 1
                           : 1);
}

static status *search_on(const struct params *params, struct splitting *splitting, struct piece piece)
{
    if (!splitting->search.is_running)
        TRY(regex_search_begin(&splitting->search, &params->regexes[splitting->stage], piece.bytes,
                               piece.length, splitting->position, false));
    return regex_search_continue(&splitting->search, &splitting->steps);
}

static status *cut_out_matches(const struct params *params, struct splitting *splitting, struct piece piece)
{
    const struct regex_search *match = &splitting->search;

    TRY(search_on(params, splitting, piece));
    if (match->is_running)
        return NULL;
    if (match->is_found && is_long_enough(params, piece, match->start, match->end)) {
        splitting->position = match->end;
        return keep(splitting, piece, match->start, match->end);
    }
    splitting->position = after_character(piece, match->is_found ? match->start : piece.length);
    return NULL;
}

static status *cut_at_matches(const struct params *params, struct splitting *splitting, struct piece piece)
{
    const struct regex_search *match = &splitting->search;
    const size_t start = splitting->position;

    TRY(search_on(params, splitting, piece));
    if (match->is_running)
        return NULL;
    const size_t end = match->is_found ? match->start : piece.length;

    splitting->position = match->is_found && match->end > end ? match->end : after_character(piece, end);
    return is_long_enough(params, piece, start, end) ? keep(splitting, piece, start, end) : NULL;
}

/* ---- The stages ---- */

static void end_stage(struct splitting *splitting)
{
    buffer_unref(splitting->from.buffer);
    splitting->from = splitting->to;
    splitting->to = (struct pieces){ 0 };
    splitting->next = 0;
}

static status *read_rows(const struct params *params, struct splitting *splitting, const struct view *input)
{
    const int64_t rows = shape_count(&input->shape);

    while (splitting->rows_read < rows && splitting->steps > 0) {
        string_ref string = view_strings(input)[splitting->rows_read];
        struct piece whole = { string_bytes(string), string_length(string), splitting->rows_read++ };

        if (params->regexes) {
            REQUIRE(string_is_utf8(string), "string %lld is not UTF-8", (long long)whole.row);
            splitting->steps -= (int64_t)whole.length;
        }
        TRY(keep(splitting, whole, 0, whole.length));
        if (splitting->rows_read == rows)
            end_stage(splitting);
    }
    return NULL;
}

static status *cut_pieces(const struct params *params, struct splitting *splitting)
{
    while (splitting->stage < params->stage_count && splitting->steps-- > 0) {
        if (splitting->to.count == 0)
            splitting->widest = 0;
        if (splitting->next == splitting->from.count) {
            end_stage(splitting);
            splitting->stage++;
            continue;
        }
        const struct piece *piece = pieces_at(&splitting->from, splitting->next);

        TRY(params->cut(params, splitting, *piece));
        if (splitting->position > piece->length) {
            splitting->next++;
            splitting->position = 0;
        }
    }
    return NULL;
}

static status *make_outputs(struct op_eval *eval, int64_t widest)
{
    const struct params *params = eval->params;
    struct shape shape = eval->inputs[0].view.shape;

    if (eval->output_count > 1) {
        TRY(view_init_pooled(&eval->outputs[1].view, DTYPE_I64, &shape));
        memset(view_data(&eval->outputs[1].view), 0, view_bytes(&eval->outputs[1].view));
    }
    REQUIRE(shape.rank < SHAPE_MAX_RANK, "the result would have more than %d axes", SHAPE_MAX_RANK);
    shape.dims[shape.rank++] = widest + (params->marks_ends && widest > 0 ? 2 : 0);
    return view_init_pooled(&eval->outputs[0].view, DTYPE_STRING, &shape);
}

static status *write_rows(struct op_eval *eval, struct splitting *splitting)
{
    static const struct string start_of_text = { 1, "\2" };
    static const struct string end_of_text = { 1, "\3" };
    const struct params *params = eval->params;
    const struct view *output = &eval->outputs[0].view;
    const int64_t width = output->shape.dims[output->shape.rank - 1];
    const int64_t count = shape_count(&output->shape);

    for (; splitting->written < count && splitting->steps-- > 0; splitting->written++) {
        const int64_t row = splitting->written / width;
        const int64_t column = splitting->written % width - params->marks_ends;
        const struct piece *piece =
            splitting->next < splitting->from.count ? pieces_at(&splitting->from, splitting->next) : NULL;
        string_ref *place = view_strings(output) + splitting->written;

        if (column <= 0)
            splitting->row_pieces = 0;
        if (column < 0) {
            *place = &start_of_text;
        } else if (piece && piece->row == row) {
            TRY(string_store_add(eval->strings, piece->bytes, piece->length, place));
            splitting->steps -= STRING_STEPS + (int64_t)piece->length;
            splitting->next++;
            splitting->row_pieces++;
            if (eval->output_count > 1)
                ((int64_t *)view_data(&eval->outputs[1].view))[row] = splitting->row_pieces;
        } else {
            *place = params->marks_ends && column == splitting->row_pieces ? &end_of_text : params->padding;
        }
    }
    eval->again = splitting->written < count;
    return NULL;
}

static status *evaluate(struct op_eval *eval)
{
    const struct params *params = eval->params;
    struct splitting *splitting = eval->state;

    TRY(datum_require_strings(&eval->inputs[0], "the input"));
    splitting->steps = TURN_STEPS;
    TRY(read_rows(params, splitting, &eval->inputs[0].view));
    TRY(cut_pieces(params, splitting));
    eval->again = splitting->stage < params->stage_count;
    if (eval->again)
        return NULL;
    if (!eval->outputs[0].view.buffer)
        TRY(make_outputs(eval, splitting->widest));
    return write_rows(eval, splitting);
}

static void release_splitting(void *state)
{
    struct splitting *splitting = state;

    buffer_unref(splitting->from.buffer);
    buffer_unref(splitting->to.buffer);
    regex_search_fini(&splitting->search);
}

/* ---- Attributes ---- */

static status *parse_split(const struct node *node, void *storage)
{
    struct params *params = storage;

    params->delimiter = node_string_ref(node, "delimiter");
    params->max_splits = node_int(node, "maxsplit", -1);
    params->cut = string_length(params->delimiter) > 0 ? cut_at_delimiter : cut_at_spaces;
    params->stage_count = 1;
    return NULL;
}

static status *parse_tokenizer(const struct node *node, void *storage)
{
    static const struct string any_character = { 5, "(?s)." };
    static const string_ref each_character = &any_character;
    struct params *params = storage;
    const bool has_separators = node_strings(node, "separators").count > 0;

    params->padding = node_string_ref(node, "pad_value");
    params->marks_ends = node_int(node, "mark", 0);
    params->min_characters = node_int(node, "mincharnum", 1);
    params->cut = has_separators ? cut_at_matches : cut_out_matches;
    REQUIRE(params->min_characters > 0, "mincharnum must be positive");
    REQUIRE(has_separators || node_string_ref(node, "tokenexp"), "it has neither separators nor tokenexp");
    TRY(node_items(node, has_separators ? "separators" : "tokenexp", &params->patterns));
    params->stage_count = (size_t)params->patterns.count;
    if (params->stage_count > MAX_SEPARATORS)
        return TOO_LARGE("there are more than the limit of %d separators", MAX_SEPARATORS);
    if (params->stage_count == 1 &&
        strcmp(string_bytes(*(const string_ref *)params->patterns.data), has_separators ? "" : ".") == 0) {
        params->patterns.data = &each_character;
        params->cut = cut_out_matches;
    }
    return NULL;
}

static status *prepare_tokenizer(struct node *node, const struct op_env *env)
{
    struct params *params = node->params;
    const string_ref *patterns = params->patterns.data;
    size_t bytes = 0;

    for (size_t index = 0; index < params->stage_count; index++)
        bytes += string_length(patterns[index]);
    if (bytes > REGEX_MAX_BYTES)
        return TOO_LARGE("the patterns have more than the limit of %d bytes", REGEX_MAX_BYTES);
    TRY_ALLOC(params->regexes = ARENA_NEW(&node->graph->arena, struct regex, params->stage_count));
    for (size_t index = 0; index < params->stage_count; index++)
        TRY(regex_init(&params->regexes[index], string_bytes(patterns[index]),
                       string_length(patterns[index])));
    return NULL;
}

static void release_tokenizer(void *storage)
{
    struct params *params = storage;

    for (size_t index = 0; params->regexes && index < params->stage_count; index++)
        regex_fini(&params->regexes[index]);
}

#define SPLITTER(...)                                                  \
    (&(const struct op){ .min_inputs = 1,                              \
                         .max_inputs = 1,                              \
                         .string_inputs = OP_INPUT(0),                 \
                         .params_bytes = sizeof(struct params),        \
                         .eval = evaluate,                             \
                         .eval_release = release_splitting,            \
                         .eval_state_bytes = sizeof(struct splitting), \
                         __VA_ARGS__ })

OP_ROWS({ "", "StringSplit", 20, 29, SPLITTER(.max_outputs = 2, .parse = parse_split), "delimiter maxsplit" },
        { DOMAIN_MICROSOFT, "Tokenizer", 1, 1,
          SPLITTER(.parse = parse_tokenizer, .prepare = prepare_tokenizer, .release = release_tokenizer),
          "mark mincharnum pad_value separators tokenexp" });
