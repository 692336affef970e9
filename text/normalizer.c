#include "text/normalizer.h"

#include "base/arithmetic.h"
#include "text/charsmap.h"
#include "text/normal_forms.h"
#include "text/unicode.h"

#include <string.h>

enum {
    MAX_STEPS = 32,
};

enum step_kind {
    STEP_BERT_CLEAN,
    STEP_SPACE_CJK,
    STEP_DROP_NONSPACING,
    STEP_DROP_MARKS,
    STEP_LOWERCASE,
    STEP_NMT,
    STEP_NFD,
    STEP_NFKD,
    STEP_NFC,
    STEP_NFKC,
    STEP_LAST_LOCAL = STEP_NFKC,
    STEP_STRIP_LEFT,
    STEP_STRIP_RIGHT,
    STEP_PREPEND,
    STEP_REPLACE,
    STEP_PRECOMPILED,
};

struct normalizer_step {
    enum step_kind kind;
    struct pattern pattern;
    struct {
        const char *data;
        size_t bytes;
    } content;
    struct charsmap map;
};

static status *add_step(struct normalizer *normalizer, enum step_kind kind)
{
    if (normalizer->count == MAX_STEPS)
        return TOO_LARGE("there are more than %d steps", MAX_STEPS);
    normalizer->steps[normalizer->count++].kind = kind;
    return NULL;
}

/* Adds the step if the member `name` is true, or is absent and `wanted`. */
static status *add_optional_step(struct normalizer *normalizer, const struct fields *component,
                                 const char *name, bool wanted, enum step_kind kind)
{
    TRY(field_boolean(component, name, &wanted));
    return wanted ? add_step(normalizer, kind) : NULL;
}

static status *load_bert(struct normalizer *normalizer, const struct fields *component)
{
    bool lowercase = true;

    TRY(field_boolean(component, "lowercase", &lowercase));
    TRY(add_optional_step(normalizer, component, "clean_text", true, STEP_BERT_CLEAN));
    TRY(add_optional_step(normalizer, component, "handle_chinese_chars", true, STEP_SPACE_CJK));
    TRY(add_optional_step(normalizer, component, "strip_accents", lowercase, STEP_NFD));
    TRY(add_optional_step(normalizer, component, "strip_accents", lowercase, STEP_DROP_NONSPACING));
    return lowercase ? add_step(normalizer, STEP_LOWERCASE) : NULL;
}

static status *add_step_with_content(struct normalizer *normalizer, const struct fields *component,
                                     const char *name, enum step_kind kind)
{
    SCOPED_FINI(text_fini) struct text content = { 0 };
    struct normalizer_step *step = &normalizer->steps[normalizer->count];

    TRY(add_step(normalizer, kind));
    TRY(field_text(component, name, &content));
    TRY_ALLOC(step->content.data = arena_copy(normalizer->arena, content.data, content.length));
    step->content.bytes = content.length;
    return NULL;
}

static status *load_component(void *context, const char *type, const struct fields *component)
{
    static const char *const plain_types[] = {
        [STEP_DROP_MARKS] = "StripAccents",
        [STEP_LOWERCASE] = "Lowercase",
        [STEP_NMT] = "Nmt",
        [STEP_NFD] = "NFD",
        [STEP_NFKD] = "NFKD",
        [STEP_NFC] = "NFC",
        [STEP_NFKC] = "NFKC",
    };
    struct normalizer *normalizer = context;
    struct normalizer_step *step = &normalizer->steps[normalizer->count];

    for (size_t kind = 0; kind < ARRAY_COUNT(plain_types); kind++) {
        if (plain_types[kind] && strcmp(type, plain_types[kind]) == 0)
            return add_step(normalizer, kind);
    }
    if (strcmp(type, "BertNormalizer") == 0)
        return load_bert(normalizer, component);
    if (strcmp(type, "Prepend") == 0)
        return add_step_with_content(normalizer, component, "prepend", STEP_PREPEND);
    if (strcmp(type, "Strip") == 0) {
        TRY(add_optional_step(normalizer, component, "strip_left", true, STEP_STRIP_LEFT));
        return add_optional_step(normalizer, component, "strip_right", true, STEP_STRIP_RIGHT);
    }
    if (strcmp(type, "Replace") == 0) {
        TRY(add_step_with_content(normalizer, component, "content", STEP_REPLACE));
        return pattern_init(&step->pattern, component);
    }
    if (strcmp(type, "Precompiled") == 0) {
        TRY(add_step(normalizer, STEP_PRECOMPILED));
        return charsmap_load(component, normalizer->arena, &step->map);
    }
    return unsupported_type();
}

status *normalizer_load(struct normalizer *normalizer, const struct fields *file, bool lowercase)
{
    /* The first place is kept for `lowercase`. */
    TRY_ALLOC(normalizer->steps = ARENA_NEW(normalizer->arena, struct normalizer_step, 1 + MAX_STEPS));
    normalizer->steps++->kind = STEP_LOWERCASE;
    TRY(field_components(file, "normalizer", "normalizers", load_component, normalizer));
    for (size_t i = 0; i < normalizer->count; i++)
        lowercase &= normalizer->steps[i].kind != STEP_LOWERCASE;
    normalizer->steps -= lowercase;
    normalizer->count += lowercase;
    return NULL;
}

void normalizer_fini(struct normalizer *normalizer)
{
    for (size_t i = 0; i < normalizer->count; i++)
        pattern_fini(&normalizer->steps[i].pattern);
}

bool normalizer_is_local(const struct normalizer *normalizer)
{
    for (size_t i = 0; i < normalizer->count; i++) {
        if (normalizer->steps[i].kind > STEP_LAST_LOCAL)
            return false;
    }
    return true;
}

static bool within(uint32_t code, uint32_t first, uint32_t last)
{
    return code >= first && code <= last;
}

/* U+2B920 for U+2B820 is the reference's slip, and models were trained with it. */
static bool is_cjk(uint32_t code)
{
    return code >= 0x3400 &&
           (code <= 0x4dbf || within(code, 0x4e00, 0x9fff) || within(code, 0xf900, 0xfaff) ||
            within(code, 0x20000, 0x2a6df) || within(code, 0x2a700, 0x2b81f) ||
            within(code, 0x2b920, 0x2ceaf) || within(code, 0x2f800, 0x2fa1f));
}

static void add_nmt(struct character next, struct characters *out)
{
    uint32_t code = next.code;

    if (code == '\t' || code == '\n' || code == '\f' || code == '\r' || code == 0x1680 ||
        within(code, 0x200b, 0x200f) || within(code, 0x2028, 0x2029) || code == 0x2581 || code == 0xfeff ||
        code == 0xfffd)
        characters_add(out, ' ', next);
    else if (!within(code, 1, 0x1f) && code != 0x7f && code != 0x8f && code != 0x9f)
        characters_add(out, code, next);
}

static void map_characters(enum step_kind kind, struct span text, struct characters *out)
{
    for (size_t i = 0; i < text.count; i++) {
        struct character next = text.items[i];
        unsigned classes;

        switch (kind) {
        case STEP_BERT_CLEAN:
            classes = unicode_classes(next.code);
            if (!(classes & UNICODE_CONTROL))
                characters_add(out, classes & UNICODE_SPACE ? ' ' : next.code, next);
            break;
        case STEP_SPACE_CJK:
            if (is_cjk(next.code)) {
                characters_add(out, ' ', next);
                characters_add(out, next.code, next);
                next.code = ' ';
            }
            characters_add(out, next.code, next);
            break;
        case STEP_LOWERCASE:
            characters_add(out, unicode_lowercase(next.code), next);
            if (next.code == 0x130)
                characters_add(out, 0x307, next);
            break;
        case STEP_NMT:
            add_nmt(next, out);
            break;
        default:
            if (!unicode_is(next.code, kind == STEP_DROP_MARKS ? UNICODE_MARK : UNICODE_NONSPACING))
                characters_add(out, next.code, next);
        }
    }
}

static void add_span(struct span text, struct characters *out)
{
    for (size_t i = 0; i < text.count; i++)
        characters_add(out, text.items[i].code, text.items[i]);
}

static void add_content(const struct normalizer_step *step, struct character source, struct characters *out)
{
    for (const char *cursor = step->content.data;
         cursor < step->content.data + step->content.bytes && !out->failed;)
        characters_add(out, next_code(&cursor), source);
}

static void strip(bool left, struct span text, struct characters *out)
{
    while (text.count && unicode_is(text.items[left ? 0 : text.count - 1].code, UNICODE_SPACE)) {
        text.items += left;
        text.count--;
    }
    add_span(text, out);
}

static status *replace(const struct normalizer_step *step, struct span text, struct work_limit *limit,
                       struct characters *out)
{
    SCOPED_FINI(pattern_search_fini) struct pattern_search search = { &step->pattern, text, limit };
    struct character before_text = { .start = text.items[0].start, .stop = text.items[0].start };

    for (size_t copied = 0;; copied = search.stop) {
        TRY(pattern_search_next(&search));
        add_span(span_slice(text, copied, search.ended ? text.count : search.start), out);
        if (search.ended)
            return NULL;
        add_content(step, search.stop ? text.items[search.stop - 1] : before_text, out);
    }
}

static status *apply_step(const struct normalizer_step *step, struct span text, struct work_limit *limit,
                          struct characters *out)
{
    switch (step->kind) {
    case STEP_NFD ... STEP_NFKC:
        normal_form(text, step->kind == STEP_NFKD || step->kind == STEP_NFKC, step->kind >= STEP_NFC, out);
        break;
    case STEP_STRIP_LEFT:
    case STEP_STRIP_RIGHT:
        strip(step->kind == STEP_STRIP_LEFT, text, out);
        break;
    case STEP_PREPEND:
        add_content(step, text.items[0], out);
        add_span(text, out);
        break;
    case STEP_REPLACE:
        TRY(replace(step, text, limit, out));
        break;
    case STEP_PRECOMPILED:
        charsmap_apply(&step->map, text, out);
        break;
    default:
        map_characters(step->kind, text, out);
    }
    return characters_status(out);
}

void normalizer_buffers_fini(struct normalizer_buffers *buffers)
{
    characters_fini(&buffers->sides[0]);
    characters_fini(&buffers->sides[1]);
}

status *normalizer_apply(const struct normalizer *normalizer, struct normalizer_buffers *buffers,
                         struct work_limit *limit, struct span *text)
{
    for (size_t i = 0; i < normalizer->count && text->count; i++) {
        struct characters *out = &buffers->sides[i % 2];

        out->count = 0;
        TRY(apply_step(&normalizer->steps[i], *text, limit, out));
        TRY(work_limit_produce(limit, out->count));
        *text = characters_span(out);
    }
    return NULL;
}
