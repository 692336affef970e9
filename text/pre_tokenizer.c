#include "text/pre_tokenizer.h"

#include "base/arithmetic.h"
#include "text/unicode.h"

#include <string.h>
#include <utf8proc.h>

enum step_kind {
    STEP_SPLIT_CLASS,
    STEP_SPLIT_CODE,
    STEP_SPLIT_PATTERN,
    STEP_SPLIT_GPT2,
    STEP_MARK_SPACES, /* Spaces become `code`, which may also be put in front. */
    STEP_BYTES,
};

enum behavior {
    ISOLATED,
    REMOVED,
    CONTIGUOUS,
    MERGED_WITH_PREVIOUS,
    MERGED_WITH_NEXT,
};

enum prepend_scheme {
    PREPEND_ALWAYS,
    PREPEND_FIRST,
    PREPEND_NEVER,
};

struct pre_tokenizer_step {
    enum step_kind kind;
    enum behavior behavior;
    enum prepend_scheme prepend;
    bool invert;
    unsigned classes;
    uint32_t code;
    struct pattern pattern;
};

static status *add_step(struct pre_tokenizer *pre_tokenizer, struct pre_tokenizer_step step)
{
    if (pre_tokenizer->count == PRE_TOKENIZER_MAX_STEPS)
        return TOO_LARGE("there are more than %d steps", PRE_TOKENIZER_MAX_STEPS);
    pre_tokenizer->steps[pre_tokenizer->count++] = step;
    return NULL;
}

static status *add_class_split(struct pre_tokenizer *pre_tokenizer, unsigned classes, enum behavior behavior)
{
    return add_step(pre_tokenizer,
                    (struct pre_tokenizer_step){ STEP_SPLIT_CLASS, behavior, .classes = classes });
}

/* The index of the member's value in `choices`, which ends with NULL. The first is the default. */
static status *read_choice(const struct fields *component, const char *name, const char *const *choices,
                           unsigned *out_index)
{
    const char *value = choices[0];

    if (field_exists(component, name))
        TRY(field_name(component, name, &value));
    for (*out_index = 0; choices[*out_index]; ++*out_index) {
        if (strcmp(value, choices[*out_index]) == 0)
            return NULL;
    }
    return UNSUPPORTED("%s \"%s\" is not supported", name, value);
}

static status *load_metaspace(struct pre_tokenizer *pre_tokenizer, const struct fields *component)
{
    static const char *const schemes[] = { "always", "first", "never", NULL };
    struct pre_tokenizer_step step = { STEP_MARK_SPACES };
    bool add_prefix_space = true;
    bool split = true;

    TRY(field_character(component, "replacement", &step.code));
    TRY(read_choice(component, "prepend_scheme", schemes, &step.prepend));
    TRY(field_boolean(component, "add_prefix_space", &add_prefix_space));
    TRY(field_boolean(component, "split", &split));
    if (!add_prefix_space)
        step.prepend = PREPEND_NEVER;
    TRY(add_step(pre_tokenizer, step));
    step.kind = STEP_SPLIT_CODE;
    step.behavior = MERGED_WITH_NEXT;
    return split ? add_step(pre_tokenizer, step) : NULL;
}

static status *load_byte_level(struct pre_tokenizer *pre_tokenizer, const struct fields *component)
{
    bool add_prefix_space = true;
    bool use_regex = true;

    TRY(field_boolean(component, "add_prefix_space", &add_prefix_space));
    TRY(field_boolean(component, "use_regex", &use_regex));
    if (add_prefix_space)
        TRY(add_step(pre_tokenizer, (struct pre_tokenizer_step){ STEP_MARK_SPACES, .code = ' ' }));
    if (use_regex)
        TRY(add_step(pre_tokenizer, (struct pre_tokenizer_step){ STEP_SPLIT_GPT2 }));
    return add_step(pre_tokenizer, (struct pre_tokenizer_step){ STEP_BYTES });
}

static status *load_component(void *context, const char *type, const struct fields *component)
{
    static const char *const behaviors[] = {
        "Isolated", "Removed", "Contiguous", "MergedWithPrevious", "MergedWithNext", NULL,
    };
    struct pre_tokenizer *pre_tokenizer = context;
    struct pre_tokenizer_step step = { STEP_SPLIT_PATTERN };
    bool individual = false;

    TRY(read_choice(component, "behavior", behaviors, &step.behavior));
    if (strcmp(type, "Metaspace") == 0)
        return load_metaspace(pre_tokenizer, component);
    if (strcmp(type, "ByteLevel") == 0)
        return load_byte_level(pre_tokenizer, component);
    if (strcmp(type, "WhitespaceSplit") == 0)
        return add_class_split(pre_tokenizer, UNICODE_SPACE, REMOVED);
    if (strcmp(type, "Punctuation") == 0)
        return add_class_split(pre_tokenizer, UNICODE_PUNCTUATION, step.behavior);
    if (strcmp(type, "BertPreTokenizer") == 0) {
        TRY(add_class_split(pre_tokenizer, UNICODE_SPACE, REMOVED));
        return add_class_split(pre_tokenizer, UNICODE_PUNCTUATION, ISOLATED);
    }
    if (strcmp(type, "Whitespace") == 0) {
        TRY(add_class_split(pre_tokenizer, UNICODE_SPACE, REMOVED));
        return add_class_split(pre_tokenizer, UNICODE_WORD, CONTIGUOUS);
    }
    if (strcmp(type, "Digits") == 0) {
        TRY(field_boolean(component, "individual_digits", &individual));
        return add_class_split(pre_tokenizer, UNICODE_NUMERIC, individual ? ISOLATED : CONTIGUOUS);
    }
    if (strcmp(type, "CharDelimiterSplit") == 0) {
        step = (struct pre_tokenizer_step){ STEP_SPLIT_CODE, REMOVED };
        TRY(field_character(component, "delimiter", &step.code));
        return add_step(pre_tokenizer, step);
    }
    if (strcmp(type, "Split") == 0) {
        TRY(field_boolean(component, "invert", &step.invert));
        TRY(add_step(pre_tokenizer, step));
        return pattern_init(&pre_tokenizer->steps[pre_tokenizer->count - 1].pattern, component);
    }
    return unsupported_type();
}

status *pre_tokenizer_load(struct pre_tokenizer *pre_tokenizer, const struct fields *file,
                           struct arena *arena)
{
    TRY_ALLOC(pre_tokenizer->steps = ARENA_NEW(arena, struct pre_tokenizer_step, PRE_TOKENIZER_MAX_STEPS));
    return field_components(file, "pre_tokenizer", "pretokenizers", load_component, pre_tokenizer);
}

void pre_tokenizer_fini(struct pre_tokenizer *pre_tokenizer)
{
    for (size_t i = 0; i < pre_tokenizer->count; i++)
        pattern_fini(&pre_tokenizer->steps[i].pattern);
}

bool pre_tokenizer_drops_spaces(const struct pre_tokenizer *pre_tokenizer)
{
    return pre_tokenizer->count && pre_tokenizer->steps[0].classes == UNICODE_SPACE;
}

void word_sink_fini(struct word_sink *sink)
{
    for (size_t i = 0; i < ARRAY_COUNT(sink->buffers); i++)
        characters_fini(&sink->buffers[i]);
}

/* One step at work on one text. A splitting step reports matches and the gaps between them, in order. */
struct pass {
    const struct pre_tokenizer *pre_tokenizer;
    const struct pre_tokenizer_step *step;
    struct word_sink *sink;
    struct span text;
    size_t start; /* [start, stop) is held back, as the next part may join it. */
    size_t stop;
    bool was_match;
};

static status *apply_from(const struct pre_tokenizer *pre_tokenizer, const struct pre_tokenizer_step *step,
                          struct span text, struct word_sink *sink);

static status *hand_on(const struct pass *pass, struct span piece)
{
    return apply_from(pass->pre_tokenizer, pass->step + 1, piece, pass->sink);
}

static status *add_part(struct pass *pass, size_t stop, bool is_match)
{
    enum behavior behavior = pass->step->behavior;

    is_match ^= pass->step->invert;

    bool joins = (behavior == CONTIGUOUS && is_match == pass->was_match) ||
                 (behavior == MERGED_WITH_PREVIOUS && is_match && !pass->was_match) ||
                 (behavior == MERGED_WITH_NEXT && !is_match && pass->was_match);

    if (!joins) {
        TRY(hand_on(pass, span_slice(pass->text, pass->start, pass->stop)));
        pass->start = behavior == REMOVED && is_match ? stop : pass->stop;
    }
    pass->stop = stop;
    pass->was_match = is_match;
    return NULL;
}

static status *add_match(struct pass *pass, size_t start, size_t stop)
{
    if (start > pass->stop)
        TRY(add_part(pass, start, false));
    return add_part(pass, stop, true);
}

static status *split_at_characters(struct pass *pass)
{
    const struct pre_tokenizer_step *step = pass->step;

    for (size_t i = 0; i < pass->text.count && !pass->sink->satisfied; i++) {
        uint32_t code = pass->text.items[i].code;

        if (step->kind == STEP_SPLIT_CODE ? code == step->code : unicode_is(code, step->classes))
            TRY(add_match(pass, i, i + 1));
    }
    return NULL;
}

static status *split_at_pattern(struct pass *pass)
{
    SCOPED_FINI(pattern_search_fini)
    struct pattern_search search = { &pass->step->pattern, pass->text, pass->sink->limit };

    while (!pass->sink->satisfied) {
        TRY(pattern_search_next(&search));
        if (search.ended)
            break;
        TRY(add_match(pass, search.start, search.stop));
    }
    return NULL;
}

static unsigned gpt2_class(struct character character)
{
    return unicode_classes(character.code) & (UNICODE_REGEX_LETTER | UNICODE_REGEX_NUMBER | UNICODE_SPACE);
}

/* The length of the match of 's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+ */
static size_t match_gpt2(struct span text)
{
    uint32_t second = text.count > 1 ? text.items[1].code : 0;
    uint32_t third = text.count > 2 ? text.items[2].code : 0;

    if (text.items[0].code == '\'') {
        if (second == 's' || second == 't' || second == 'm' || second == 'd')
            return 2;
        if (((second == 'r' || second == 'v') && third == 'e') || (second == 'l' && third == 'l'))
            return 3;
    }

    size_t length = text.items[0].code == ' ' && text.count > 1;
    unsigned class = gpt2_class(text.items[length]);

    while (length < text.count && gpt2_class(text.items[length]) == class)
        length++;
    return length - (class == UNICODE_SPACE && length > 1 && length < text.count);
}

static status *split_gpt2(struct pass *pass)
{
    while (pass->stop < pass->text.count && !pass->sink->satisfied)
        TRY(add_part(pass, pass->stop + match_gpt2(span_slice(pass->text, pass->stop, pass->text.count)),
                     true));
    return NULL;
}

static void mark_spaces(const struct pre_tokenizer_step *step, struct span text, struct characters *out)
{
    struct character first = text.items[0];

    if (first.code != ' ' && first.code != step->code &&
        (step->prepend == PREPEND_ALWAYS || (step->prepend == PREPEND_FIRST && first.start == 0)))
        characters_add(out, step->code, first);
    for (size_t i = 0; i < text.count; i++)
        characters_add(out, text.items[i].code == ' ' ? step->code : text.items[i].code, text.items[i]);
}

/* Bytes that print in Latin-1 stand for themselves. The others are numbered from U+0100. */
static uint32_t byte_character(uint8_t byte)
{
    if (byte <= ' ')
        return 0x100 + byte;
    if (byte >= 0x7f && byte <= 0xa0)
        return 0x121 + (byte - 0x7f);
    return byte == 0xad ? 0x143 : byte;
}

static void spell_bytes(struct span text, struct characters *out)
{
    for (size_t i = 0; i < text.count; i++) {
        uint8_t bytes[4];
        ssize_t length = utf8proc_encode_char(text.items[i].code, bytes);

        for (ssize_t byte = 0; byte < length; byte++)
            characters_add(out, byte_character(bytes[byte]), text.items[i]);
    }
}

static status *rewrite(const struct pass *pass)
{
    struct characters *out = &pass->sink->buffers[pass->step - pass->pre_tokenizer->steps];

    out->count = 0;
    if (pass->step->kind == STEP_BYTES)
        spell_bytes(pass->text, out);
    else
        mark_spaces(pass->step, pass->text, out);
    TRY(characters_status(out));
    TRY(work_limit_produce(pass->sink->limit, out->count));
    return hand_on(pass, characters_span(out));
}

static status *apply_from(const struct pre_tokenizer *pre_tokenizer, const struct pre_tokenizer_step *step,
                          struct span text, struct word_sink *sink)
{
    struct pass pass = { pre_tokenizer, step, sink, text };

    if (!text.count || sink->satisfied)
        return NULL;
    if (step == pre_tokenizer->steps + pre_tokenizer->count)
        return sink->take(sink, text);
    if (step->kind == STEP_MARK_SPACES || step->kind == STEP_BYTES)
        return rewrite(&pass);
    if (step->kind == STEP_SPLIT_PATTERN)
        TRY(split_at_pattern(&pass));
    else
        TRY(step->kind == STEP_SPLIT_GPT2 ? split_gpt2(&pass) : split_at_characters(&pass));
    if (pass.stop < text.count)
        TRY(add_part(&pass, text.count, false));
    return hand_on(&pass, span_slice(text, pass.start, pass.stop));
}

status *pre_tokenizer_apply(const struct pre_tokenizer *pre_tokenizer, struct span text,
                            struct word_sink *sink)
{
    return apply_from(pre_tokenizer, pre_tokenizer->steps, text, sink);
}
