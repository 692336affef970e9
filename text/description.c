#include "text/description.h"

#include "base/arithmetic.h"
#include "text/hub_json.h"
#include "text/modules.h"

#include <stdio.h>
#include <string.h>

enum {
    MAX_LABELS = 65536,
};

static bool ends_with(const char *string, const char *end)
{
    return strlen(string) >= strlen(end) && strcmp(string + strlen(string) - strlen(end), end) == 0;
}

static status *keep(struct text_description *description, const char *string, const char **out_copy)
{
    TRY_ALLOC(*out_copy = arena_string(&description->arena, string, strlen(string)));
    return NULL;
}

static status *parse_labels(struct text_description *description, const cJSON *config)
{
    const cJSON *names = hub_member(config, "id2label");
    size_t count = 2;

    TRY(hub_count(config, "num_labels", &count));
    REQUIRE(!names || cJSON_IsObject(names), "\"id2label\" must be an object");
    count = names ? (size_t)cJSON_GetArraySize(names) : count;
    REQUIRE(count && count <= MAX_LABELS, "there must be from 1 to %d labels", MAX_LABELS);
    TRY_ALLOC(description->labels = ARENA_NEW(&description->arena, const char *, count));
    description->label_count = count;
    for (const cJSON *name = names ? names->child : NULL; name; name = name->next) {
        char *end;
        size_t index = strtoul(name->string, &end, 10);

        REQUIRE(end != name->string && !*end && index < count && !description->labels[index] &&
                    cJSON_IsString(name),
                "\"id2label\" must name each of the ids from 0 to %zu once", count - 1);
        TRY(keep(description, name->valuestring, &description->labels[index]));
    }
    for (size_t index = 0; !names && index < count; index++) {
        char name[32];

        snprintf(name, sizeof name, "LABEL_%zu", index);
        TRY(keep(description, name, &description->labels[index]));
    }
    return NULL;
}

static status *parse_scorer(struct text_description *description, const cJSON *config)
{
    const char *problem = "";

    TRY(parse_labels(description, config));
    TRY(hub_string(config, "problem_type", &problem));
    description->kind = description->label_count == 1 ? TEXT_RERANKER : TEXT_CLASSIFIER;
    if (description->kind == TEXT_RERANKER || strcmp(problem, "multi_label_classification") == 0)
        description->score_activation = ACTIVATION_SIGMOID;
    else if (strcmp(problem, "regression") == 0)
        description->score_activation = ACTIVATION_IDENTITY;
    else
        description->score_activation = ACTIVATION_SOFTMAX;
    return NULL;
}

/* Some families number their positions from after the padding token's id. */
static status *parse_positions(const cJSON *config, size_t *out_positions)
{
    static const char *const families[] = { "roberta", "xlm-roberta", "xlm-roberta-xl", "camembert",
                                            "mpnet" };
    const char *family = "";
    size_t padding_id = 1;

    TRY(hub_count(config, "n_positions", out_positions));
    TRY(hub_count(config, "max_position_embeddings", out_positions));
    TRY(hub_string(config, "model_type", &family));
    for (size_t i = 0; i < ARRAY_COUNT(families); i++) {
        if (strcmp(family, families[i]) == 0) {
            TRY(hub_count(config, "pad_token_id", &padding_id));
            *out_positions -= *out_positions > padding_id + 1 ? padding_id + 1 : 0;
        }
    }
    return NULL;
}

static status *parse_config(struct text_description *description, const cJSON *config)
{
    const char *architecture =
        cJSON_GetStringValue(cJSON_GetArrayItem(hub_member(config, "architectures"), 0)) ?: "";
    struct pooling *pooling = &description->pooling;

    TRY(parse_positions(config, &description->max_tokens));
    description->has_pooling_module = pooling->mode_count > 0;
    if (description->has_pooling_module)
        return NULL;
    if (ends_with(architecture, "ForTokenClassification") || ends_with(architecture, "ForQuestionAnswering"))
        return UNSUPPORTED("the architecture \"%s\" is not supported", architecture);
    if (ends_with(architecture, "Classification"))
        return parse_scorer(description, config);

    bool is_causal =
        ends_with(architecture, "ForCausalLM") && !cJSON_IsFalse(hub_member(config, "is_causal"));

    pooling->modes[pooling->mode_count++] = is_causal ? POOLING_LAST_TOKEN : POOLING_MEAN;
    return NULL;
}

static status *parse_tokenizer_config(struct text_description *description, const cJSON *config)
{
    const char *side = "right";
    size_t limit = 0;

    TRY(hub_count(config, "model_max_length", &limit));
    TRY(hub_string(config, "truncation_side", &side));
    if (limit)
        description->max_tokens = MIN(limit, description->max_tokens ?: limit);
    description->truncate_left = strcmp(side, "left") == 0;
    return NULL;
}

static status *parse_transformer_config(struct text_description *description, const cJSON *config)
{
    const char *task = "feature-extraction";

    TRY(hub_string(config, "transformer_task", &task));
    if (strcmp(task, "feature-extraction") != 0 && strcmp(task, "sequence-classification") != 0)
        return UNSUPPORTED("the transformer_task \"%s\" is not supported", task);
    if (hub_member(hub_member(config, "modality_config"), "message"))
        return UNSUPPORTED("a chat template (the modality \"message\") is not supported");
    TRY(hub_count(config, "max_seq_length", &description->max_tokens));
    return hub_boolean(config, "do_lower_case", &description->lowercase);
}

static status *parse_prompts(struct text_description *description, const cJSON *config)
{
    const cJSON *prompts = hub_member(config, "prompts");
    const char *default_name = NULL;

    REQUIRE(!prompts || cJSON_IsObject(prompts), "\"prompts\" must be an object");
    TRY_ALLOC(description->prompts =
                  ARENA_NEW(&description->arena, struct prompt, cJSON_GetArraySize(prompts)));
    for (const cJSON *item = prompts ? prompts->child : NULL; item; item = item->next) {
        struct prompt *prompt = &description->prompts[description->prompt_count++];

        REQUIRE(cJSON_IsString(item) || cJSON_IsNull(item), "the prompt \"%s\" must be a string",
                item->string);
        TRY(keep(description, item->string, &prompt->name));
        TRY(keep(description, cJSON_GetStringValue(item) ?: "", &prompt->text));
    }
    TRY(hub_string(config, "default_prompt_name", &default_name));
    return default_name
               ? text_description_find_prompt(description, default_name, &description->default_prompt)
               : NULL;
}

static status *parse_library_config(struct text_description *description, const cJSON *config)
{
    TRY(parse_prompts(description, config));
    return hub_count(config, "truncate_dim", &description->pooling.kept_width);
}

status *text_description_new(const struct hub_files *files, struct text_description **out_description)
{
    /* A later file overrides an earlier one. */
    static const struct {
        const char *name;
        status *(*parse)(struct text_description *description, const cJSON *config);
        bool at_top;
    } sources[] = {
        { "config.json", parse_config },
        { "tokenizer_config.json", parse_tokenizer_config },
        { "sentence_bert_config.json", parse_transformer_config },
        { "config_sentence_transformers.json", parse_library_config, true },
    };
    SCOPED(text_description_free) struct text_description *description = NULL;
    const char *folder;

    TRY_ALLOC(description = calloc(1, sizeof *description));
    TRY(modules_read(files, &description->arena, &description->pooling, &folder));
    for (size_t i = 0; i < ARRAY_COUNT(sources); i++) {
        SCOPED(cJSON_Delete) cJSON *config = NULL;

        TRY(hub_read_json(files, sources[i].at_top ? "" : folder, sources[i].name, &config));
        REQUIRE(config || i > 0 || description->pooling.mode_count,
                "config.json is missing, so the kind of model is unknown");
        REQUIRE(!config || cJSON_IsObject(config), "%s must be an object", sources[i].name);
        TRY_CONTEXT(sources[i].parse(description, config), "%s", sources[i].name);
    }
    *out_description = TAKE(description);
    return NULL;
}

void text_description_free(struct text_description *description)
{
    if (description)
        arena_fini(&description->arena);
    free(description);
}

status *text_description_find_prompt(const struct text_description *description, const char *name,
                                     const struct prompt **out_prompt)
{
    SCOPED_FINI(text_fini) struct text names = { 0 };

    for (size_t i = 0; i < description->prompt_count; i++) {
        if (strcmp(description->prompts[i].name, name) == 0) {
            *out_prompt = &description->prompts[i];
            return NULL;
        }
        text_printf(&names, "%s\"%s\"", i ? ", " : "", description->prompts[i].name);
    }
    return INVALID("there is no prompt \"%s\"; the model has %s", name, names.length ? names.data : "none");
}
