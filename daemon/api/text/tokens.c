#include "daemon/api/text/routes.h"
#include "daemon/call/text_steps.h"
#include "proto/text/reply.h"

#include <inttypes.h>

enum {
    TOKEN_JSON_BYTES = 96,
    MAX_REQUEST_TEXT_BYTES = 4 << 20, /* The reply can be a hundred times as long. */
};

static void write_token(const struct text_model *model, const struct token *token, struct tokenizer_text text,
                        struct text *json)
{
    text_printf(json, "{\"id\":%" PRIu32 ",\"text\":", token->id);
    if (token->special) {
        text_append_json(json, tokenizer_special_text(model->tokenizer, token->id));
        text_append_string(json, ",\"special\":true,\"start\":null,\"stop\":null}");
        return;
    }
    text_span_append_json(json, (struct text_span){ text.data + token->start, token->stop - token->start });
    text_printf(json, ",\"special\":false,\"start\":%" PRIu32 ",\"stop\":%" PRIu32 "}", token->start,
                token->stop);
}

static status *write_text(struct exchange *exchange, const struct text_model *model,
                          const struct tokenizer_input *input)
{
    SCOPED_FINI(encoding_fini) struct encoding encoding = { 0 };
    struct text *json = &exchange->reply.body;

    TRY(text_encode(model, input, &encoding));
    TRY(exchange_reserve(exchange, encoding.count * TOKEN_JSON_BYTES + input->texts[0].bytes));
    for (size_t i = 0; i < encoding.count; i++) {
        text_append_string(json, i ? "," : "");
        write_token(model, &encoding.tokens[i], input->texts[0], json);
    }
    return NULL;
}

status *write_tokens(struct exchange *exchange, const struct text_model *model,
                     const struct text_request *request)
{
    SCOPED_FINI(text_fini) struct text scratch = { 0 };
    struct tokenizer_input input = { .omit_special_tokens = request->omits_special_tokens };
    struct text *json = &exchange->reply.body;
    struct tokenizer_text prompt;
    size_t total_bytes = 0;

    TRY(text_choose_prompt(model, &request->job, &prompt));
    for (size_t i = 0; i < request->job.count; i++)
        total_bytes += prompt.bytes + request->job.inputs[i].first.bytes;
    if (total_bytes > MAX_REQUEST_TEXT_BYTES)
        return TOO_LARGE("a request to tokenise holds at most %s of text",
                         bytes_text(MAX_REQUEST_TEXT_BYTES).text);
    for (size_t i = 0; i < request->job.count; i++) {
        struct text_span text = request->job.inputs[i].first;

        TRY(text_with_prompt(prompt, (struct tokenizer_text){ text.data, text.bytes }, &scratch,
                             &input.texts[0]));
        text_append_string(json, i ? "],[" : "[[");
        TRY_CONTEXT(write_text(exchange, model, &input), "text %zu", i);
    }
    text_append_string(json, "]]");
    return exchange_charge_reply(exchange, json->length);
}
