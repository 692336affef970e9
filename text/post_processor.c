#include "text/post_processor.h"

#include <string.h>

size_t token_template_count(const struct token_template *template, enum slot_kind kind)
{
    size_t count = 0;

    for (size_t i = 0; i < template->count; i++)
        count += template->slots[i].kind == kind;
    return count;
}

static status *add_slot(struct token_template *template, struct template_slot slot)
{
    if (template->count == TEMPLATE_MAX_SLOTS)
        return TOO_LARGE("a template may have at most %d parts", TEMPLATE_MAX_SLOTS);
    template->slots[template->count++] = slot;
    return NULL;
}

static status *add_special(struct token_template *template, const struct fields *component, const char *name,
                           uint8_t type_id)
{
    struct fields specials;
    struct fields special;
    struct json_reader ids;
    int64_t id;

    TRY(field_object(component, "special_tokens", &specials));
    TRY_CONTEXT(field_object(&specials, name, &special), "special_tokens");
    TRY(field_value(&special, "ids", &ids));
    JSON_FOR_EACH_ITEM(&ids) {
        TRY(json_read_integer(&ids, 0, MAX_TOKEN_ID, &id));
        TRY(add_slot(template, (struct template_slot){ SLOT_SPECIAL, type_id, id, name }));
    }
    return NULL;
}

static status *read_part(struct token_template *template, const struct fields *component,
                         struct json_reader *reader)
{
    struct fields choice;
    struct fields part;
    const char *name;
    int64_t type_id = 0;
    size_t count_before = template->count;

    TRY(fields_read(reader, &choice));

    bool is_text = field_exists(&choice, "Sequence");

    TRY(field_object(&choice, is_text ? "Sequence" : "SpecialToken", &part));
    TRY(field_name(&part, "id", &name));
    TRY(field_integer(&part, "type_id", UINT8_MAX, &type_id));
    if (is_text)
        return add_slot(template, (struct template_slot){
                                      strcmp(name, "A") == 0 ? SLOT_FIRST_TEXT : SLOT_SECOND_TEXT, type_id });
    TRY(add_special(template, component, name, type_id));
    REQUIRE(template->count > count_before, "\"%s\" has no ids", name);
    return NULL;
}

static status *read_template(struct token_template *template, const struct fields *component,
                             const char *name, bool is_pair)
{
    struct json_reader reader;

    template->count = 0;
    TRY(field_value(component, name, &reader));
    JSON_FOR_EACH_ITEM(&reader)
        TRY_CONTEXT(read_part(template, component, &reader), "%s", name);
    if (token_template_count(template, SLOT_FIRST_TEXT) > 1 ||
        token_template_count(template, SLOT_SECOND_TEXT) > is_pair)
        return UNSUPPORTED("%s: a text that appears twice is not supported", name);
    return NULL;
}

/* ["[SEP]", 102] */
static status *read_marker(const struct fields *component, const char *name, struct template_slot *out_slot)
{
    struct json_reader reader;
    const char *text;
    int64_t id;

    TRY(field_value(component, name, &reader));
    REQUIRE(json_accept(&reader, "[") && status_consume(json_read_string(&reader, &text)) &&
                json_accept(&reader, ","),
            "\"%s\" must be a token and its id", name);
    TRY(json_read_integer(&reader, 0, MAX_TOKEN_ID, &id));
    *out_slot = (struct template_slot){ SLOT_SPECIAL, 0, id, text };
    return NULL;
}

static status *load_markers(struct post_processor *processor, const struct fields *component, bool is_roberta)
{
    struct template_slot first = { SLOT_FIRST_TEXT };
    struct template_slot cls;
    struct template_slot sep;

    TRY(read_marker(component, "cls", &cls));
    TRY(read_marker(component, "sep", &sep));
    processor->single = (struct token_template){ { cls, first, sep }, 3 };
    if (is_roberta)
        processor->pair = (struct token_template){ { cls, first, sep, sep, { SLOT_SECOND_TEXT }, sep }, 6 };
    else
        processor->pair = (struct token_template){
            { cls, first, sep, { SLOT_SECOND_TEXT, 1 }, { SLOT_SPECIAL, 1, sep.id, sep.text } }, 5
        };
    return NULL;
}

static status *load_trimming(struct post_processor *processor, const struct fields *component)
{
    bool trim_offsets = true;

    TRY(field_boolean(component, "trim_offsets", &trim_offsets));
    if (!trim_offsets)
        return NULL;
    processor->trim_offsets = processor->add_prefix_space = true;
    return field_boolean(component, "add_prefix_space", &processor->add_prefix_space);
}

static status *load_component(void *context, const char *type, const struct fields *component)
{
    struct post_processor *processor = context;
    bool is_roberta = strcmp(type, "RobertaProcessing") == 0;
    bool is_bert = strcmp(type, "BertProcessing") == 0;

    if (strcmp(type, "ByteLevel") == 0)
        return load_trimming(processor, component);
    if (!is_roberta && !is_bert && strcmp(type, "TemplateProcessing") != 0)
        return unsupported_type();
    if (processor->has_template)
        return UNSUPPORTED("a second template is not supported");
    processor->has_template = true;
    if (is_roberta)
        TRY(load_trimming(processor, component));
    if (is_roberta || is_bert)
        return load_markers(processor, component, is_roberta);
    TRY(read_template(&processor->single, component, "single", false));
    return read_template(&processor->pair, component, "pair", true);
}

/* Until now the texts lie in the reader's arena. */
static status *keep_texts(struct token_template *template, struct arena *arena)
{
    for (struct template_slot *slot = template->slots; slot < template->slots + template->count; slot++)
        if (slot->text)
            TRY_ALLOC(slot->text = arena_string(arena, slot->text, strlen(slot->text)));
    return NULL;
}

status *post_processor_load(struct post_processor *processor, const struct fields *file, struct arena *arena)
{
    *processor = (struct post_processor){
        .single = { { { SLOT_FIRST_TEXT } }, 1 },
        .pair = { { { SLOT_FIRST_TEXT }, { SLOT_SECOND_TEXT, 1 } }, 2 },
    };
    TRY(field_components(file, "post_processor", "processors", load_component, processor));
    TRY(keep_texts(&processor->single, arena));
    return keep_texts(&processor->pair, arena);
}
