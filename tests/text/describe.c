/* Prints a folder's description as JSON, for tests/text/driver.py. Usage: describe FOLDER PROMPT <tokens
 *
 * The input is a count and a width, as uint32, and that many floats. Unless the width is 0, it is pooled. */
#include "text/description.h"

#include "tests/text/read_file.h"
#include "text/tokenizer.h"

#include <cjson/cJSON.h>
#include <string.h>

static status *read_here(void *context, const char *path, size_t limit_bytes, struct text *out_content)
{
    return read_file(path, out_content);
}

static status *count_prompt(const struct text_description *description, const char *prompt, size_t *out_count)
{
    SCOPED(tokenizer_free) struct tokenizer *tokenizer = NULL;
    SCOPED_FINI(text_fini) struct text json = { 0 };

    TRY(read_file("tokenizer.json", &json));
    TRY(tokenizer_new(json.data, json.length, description->lowercase, &tokenizer));
    return tokenizer_count_prompt(tokenizer, (struct tokenizer_text){ prompt, strlen(prompt) },
                                  description->max_tokens, out_count);
}

static status *add_embedding(cJSON *out, const struct text_description *description, const char *prompt)
{
    uint32_t shape[2];
    size_t prompt_tokens = 0;
    size_t width;

    if (fread(shape, sizeof shape, 1, stdin) != 1 || !shape[1])
        return NULL;
    if (*prompt)
        TRY(count_prompt(description, prompt, &prompt_tokens));
    TRY(pooling_width(&description->pooling, shape[1], &width));

    SCOPED(free) float *tokens = malloc(sizeof(float) * shape[0] * shape[1]);
    SCOPED(free) float *embedding = malloc(sizeof(float) * width);

    REQUIRE(fread(tokens, sizeof(float) * shape[1], shape[0], stdin) == shape[0], "the input is short");
    TRY(pooling_apply(&description->pooling, tokens, shape[0], shape[1], prompt_tokens, embedding));
    cJSON_AddItemToObject(out, "embedding", cJSON_CreateFloatArray(embedding, (int)width));
    return NULL;
}

static status *describe(cJSON *out, const char *prompt)
{
    static const char *const kinds[] = { "embedder", "reranker", "classifier" };
    SCOPED(text_description_free) struct text_description *description = NULL;
    cJSON *prompts = cJSON_AddObjectToObject(out, "prompts");
    cJSON *labels = cJSON_AddArrayToObject(out, "labels");
    float scores[] = { -1, 0, 2 };

    TRY(text_description_new(&(struct hub_files){ read_here }, &description));
    cJSON_AddStringToObject(out, "kind", kinds[description->kind]);
    cJSON_AddNumberToObject(out, "max_tokens", (double)description->max_tokens);
    cJSON_AddBoolToObject(out, "truncate_left", description->truncate_left);
    cJSON_AddBoolToObject(out, "lowercase", description->lowercase);
    cJSON_AddBoolToObject(out, "normalizes", pooling_normalizes(&description->pooling));
    for (size_t i = 0; i < description->prompt_count; i++)
        cJSON_AddStringToObject(prompts, description->prompts[i].name, description->prompts[i].text);
    if (description->default_prompt)
        cJSON_AddStringToObject(out, "default_prompt", description->default_prompt->text);
    for (size_t i = 0; i < description->label_count; i++)
        cJSON_AddItemToArray(labels, cJSON_CreateString(description->labels[i]));
    activation_apply(description->score_activation, scores, 3);
    cJSON_AddItemToObject(out, "scores", cJSON_CreateFloatArray(scores, 3));
    return add_embedding(out, description, prompt);
}

int main(int count, char **arguments)
{
    if (count != 3 || chdir(arguments[1]) != 0)
        return 1;

    cJSON *out = cJSON_CreateObject();
    SCOPED(status_free) status *failure = describe(out, arguments[2]);
    SCOPED(free) char *printed = cJSON_PrintUnformatted(out);

    cJSON_Delete(out);
    fputs(failure ? status_message(failure) : printed, failure ? stderr : stdout);
    return failure ? 2 : 0;
}
