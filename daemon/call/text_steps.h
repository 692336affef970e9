/* What happens to one text on its way through a model. Pure: any thread. */
#pragma once

#include "daemon/models/text_model.h"
#include "proto/text/request.h"

/* The prompt that the job names, else an embedder's default one, else an empty one. */
status *text_choose_prompt(const struct text_model *model, const struct text_job *job,
                           struct tokenizer_text *out_prompt);

/* The text that the tokeniser sees. It lies in `scratch` if there is a prompt. */
status *text_with_prompt(struct tokenizer_text prompt, struct tokenizer_text text, struct text *scratch,
                         struct tokenizer_text *out_text);

/* tokenizer_encode(), with what a huge text can take counted against the memory budget meanwhile. */
status *text_encode(const struct text_model *model, const struct tokenizer_input *input,
                    struct encoding *out_encoding);

/* The tokens of input `index`, cut as the job and the model say. */
status *text_tokenize(const struct text_model *model, const struct text_job *job, size_t index,
                      struct tokenizer_text prompt, struct encoding *out_encoding);

/* Fills a zeroed view for each input of the graph. The caller ends them, also after a failure. */
status *text_make_inputs(const struct text_model *model, const struct model_info *info,
                         const struct encoding *encoding, struct view *out_inputs);

/* A text's embedding or scores. The caller frees `values`. */
struct text_row {
    float *values;
    size_t width;
};

status *text_read_output(const struct text_model *model, const struct text_job *job,
                         const struct view *output, size_t token_count, size_t prompt_tokens,
                         struct text_row *out_row);
