#include "daemon/call/text_steps.h"

#include "base/arithmetic.h"
#include "base/half.h"

#include <math.h>
#include <string.h>

enum {
    /* A text that is one huge word takes this much for each of its bytes while it is tokenised. */
    WORK_BYTES_PER_TEXT_BYTE = 48,
    UNCHARGED_TEXT_BYTES = 64 << 10,
};

/* ---- Tokens ---- */

status *text_choose_prompt(const struct text_model *model, const struct text_job *job,
                           struct tokenizer_text *out_prompt)
{
    const struct text_description *description = model->description;
    const struct prompt *prompt = description->kind == TEXT_EMBEDDER ? description->default_prompt : NULL;

    if (job->prompt_name)
        TRY(text_description_find_prompt(description, job->prompt_name, &prompt));
    *out_prompt = (struct tokenizer_text){ prompt ? prompt->text : "", prompt ? strlen(prompt->text) : 0 };
    return NULL;
}

status *text_with_prompt(struct tokenizer_text prompt, struct tokenizer_text text, struct text *scratch,
                         struct tokenizer_text *out_text)
{
    *out_text = text;
    if (!prompt.bytes)
        return NULL;
    text_truncate(scratch, 0);
    text_append(scratch, prompt.data, prompt.bytes);
    text_append(scratch, text.data, text.bytes);
    *out_text = (struct tokenizer_text){ scratch->data, scratch->length };
    return text_status(scratch);
}

status *text_encode(const struct text_model *model, const struct tokenizer_input *input,
                    struct encoding *out_encoding)
{
    size_t bytes = MIN(MAX(input->texts[0].bytes, input->texts[1].bytes), TOKENIZER_MAX_TEXT_BYTES);

    if (bytes <= UNCHARGED_TEXT_BYTES)
        return tokenizer_encode(model->tokenizer, input, out_encoding);
    TRY(budget_charge(MEMORY_WORKSPACE, bytes * WORK_BYTES_PER_TEXT_BYTE));

    status *failure = tokenizer_encode(model->tokenizer, input, out_encoding);

    budget_release(MEMORY_WORKSPACE, bytes * WORK_BYTES_PER_TEXT_BYTE);
    return failure;
}

static status *keep_first_tokens(const struct text_model *model, size_t count, struct tokenizer_text *text)
{
    SCOPED_FINI(encoding_fini) struct encoding encoding = { 0 };
    struct tokenizer_input input = { { *text }, .omit_special_tokens = true, .max_tokens = count };

    TRY(text_encode(model, &input, &encoding));
    if (encoding.truncated)
        text->bytes = encoding.tokens[encoding.count - 1].stop;
    return NULL;
}

status *text_tokenize(const struct text_model *model, const struct text_job *job, size_t index,
                      struct tokenizer_text prompt, struct encoding *out_encoding)
{
    const struct text_input *given = &job->inputs[index];
    SCOPED_FINI(text_fini) struct text scratch = { 0 };
    struct tokenizer_input input = {
        .texts = { { given->first.data, given->first.bytes }, { given->second.data, given->second.bytes } },
        .is_pair = given->second.data != NULL,
        .truncate_left = job->side ? job->side == TEXT_SIDE_LEFT : model->description->truncate_left,
        .max_tokens = model->max_tokens,
    };

    REQUIRE(!input.is_pair || job->task != TEXT_TASK_EMBED,
            "it is a pair, and an embedder takes single texts");
    TRY(text_with_prompt(prompt, input.texts[0], &scratch, &input.texts[0]));
    if (input.is_pair && job->max_document_tokens && job->max_document_tokens < model->max_tokens)
        TRY(keep_first_tokens(model, job->max_document_tokens, &input.texts[1]));
    TRY(text_encode(model, &input, out_encoding));
    REQUIRE(!out_encoding->truncated || !job->forbids_truncation,
            "it is longer than the model's limit of %zu tokens, and the request forbids truncation",
            model->max_tokens);
    REQUIRE(out_encoding->count || !model->is_pooled, "it has no tokens, and the model needs at least one");
    return NULL;
}

/* ---- Inputs ---- */

static int64_t input_value(enum text_input_role role, const struct encoding *encoding, size_t position)
{
    if (position >= encoding->count)
        return role == TEXT_INPUT_MASK && position == 0;
    switch (role) {
    case TEXT_INPUT_IDS:
        return encoding->tokens[position].id;
    case TEXT_INPUT_TYPE_IDS:
        return encoding->tokens[position].type_id;
    case TEXT_INPUT_POSITIONS:
        return (int64_t)position;
    default:
        return 1;
    }
}

static void fill_input(const struct view *view, enum text_input_role role, const struct encoding *encoding)
{
    void *data = view_data(view);

    for (size_t i = 0; i < (size_t)view->shape.dims[1]; i++) {
        int64_t value = input_value(role, encoding, i);

        if (view->dtype == DTYPE_I64)
            ((int64_t *)data)[i] = value;
        else if (view->dtype == DTYPE_I32)
            ((int32_t *)data)[i] = (int32_t)value;
        else if (view->dtype == DTYPE_F32)
            ((float *)data)[i] = (float)value;
        else
            ((uint8_t *)data)[i] = value != 0;
    }
}

/* A text without tokens runs as one token that is not pooled, since only a run tells the vectors' width. */
static size_t run_length(const struct text_model *model, size_t token_count)
{
    return model->fixed_tokens ?: MAX(token_count, 1);
}

status *text_make_inputs(const struct text_model *model, const struct model_info *info,
                         const struct encoding *encoding, struct view *out_inputs)
{
    struct shape tokens = { 2, { 1, (int64_t)run_length(model, encoding->count) } };

    for (size_t i = 0; i < info->input_count; i++) {
        const struct port *port = &info->inputs[i];

        if (model->roles[i] == TEXT_INPUT_EMPTY_PAST) {
            struct shape empty = { 4, { 1, port->shape.dims[1], 0, port->shape.dims[3] } };

            TRY(view_init_pooled(&out_inputs[i], port->dtype, &empty));
        } else if (model->roles[i] != TEXT_INPUT_OMITTED) {
            TRY(view_init_pooled(&out_inputs[i], port->dtype, &tokens));
            fill_input(&out_inputs[i], model->roles[i], encoding);
        }
    }
    return NULL;
}

/* ---- The output ---- */

static status *widen(const struct view *output, struct view *out_floats)
{
    if (output->dtype == DTYPE_F32) {
        *out_floats = view_clone(output);
        return NULL;
    }
    REQUIRE(output->dtype == DTYPE_F16 || output->dtype == DTYPE_BF16,
            "the graph gives %s, and not float32, float16 or bfloat16", dtype_name(output->dtype));
    TRY(view_init_pooled(out_floats, DTYPE_F32, &output->shape));

    const uint16_t *halves = view_data(output);
    float *floats = view_data(out_floats);

    for (int64_t i = 0, count = shape_count(&output->shape); i < count; i++)
        floats[i] = output->dtype == DTYPE_F16 ? f16_to_f32(halves[i]) : bf16_to_f32(halves[i]);
    return NULL;
}

static status *copy_row(const struct view *output, struct text_row *row)
{
    row->width = (size_t)shape_count(&output->shape);
    REQUIRE(output->shape.rank <= 2 && row->width > 0 && row->width <= POOLING_MAX_WIDTH,
            "the graph gives %s for one text, and not one row", shape_text(&output->shape).text);
    TRY_ALLOC(row->values = malloc(view_bytes(output)));
    memcpy(row->values, view_data(output), view_bytes(output));
    return NULL;
}

static status *pool_row(const struct text_model *model, const struct text_job *job, const struct view *output,
                        size_t token_count, size_t prompt_tokens, struct text_row *row)
{
    struct pooling pooling = model->description->pooling;
    const int64_t *dims = output->shape.dims;

    REQUIRE(output->shape.rank == 3 && dims[0] == 1 && (size_t)dims[1] == run_length(model, token_count) &&
                dims[2] <= POOLING_MAX_WIDTH,
            "the graph gives %s for %zu tokens, and not a vector for each", shape_text(&output->shape).text,
            run_length(model, token_count));
    if (job->normalize == TEXT_NORMALIZE_NO && pooling_normalizes(&pooling))
        pooling.layer_count--;
    TRY(pooling_width(&pooling, (size_t)dims[2], &row->width));
    TRY_ALLOC(row->values = malloc(row->width * sizeof *row->values));
    return pooling_apply(&pooling, view_data(output), token_count, (size_t)dims[2], prompt_tokens,
                         row->values);
}

static status *finish_embedding(const struct text_model *model, const struct text_job *job,
                                struct text_row *row)
{
    bool restores_length = job->dimensions && job->normalize == TEXT_NORMALIZE_DEFAULT &&
                           pooling_normalizes(&model->description->pooling);

    REQUIRE(job->dimensions <= row->width, "\"dimensions\" is %zu, but the model's vectors have only %zu",
            job->dimensions, row->width);
    row->width = job->dimensions ?: row->width;
    if (job->normalize == TEXT_NORMALIZE_YES || restores_length)
        normalize_vector(row->values, row->width);
    return NULL;
}

static status *finish_scores(const struct text_description *description, const struct text_job *job,
                             struct text_row *row)
{
    REQUIRE(row->width == description->label_count,
            "the graph gives %zu logits, but config.json has %zu labels", row->width,
            description->label_count);
    if (!job->raw_scores)
        activation_apply(description->score_activation, row->values, row->width);
    return NULL;
}

status *text_read_output(const struct text_model *model, const struct text_job *job,
                         const struct view *output, size_t token_count, size_t prompt_tokens,
                         struct text_row *out_row)
{
    SCOPED_FINI(view_fini) struct view floats = { 0 };

    TRY(widen(output, &floats));
    TRY(model->is_pooled ? copy_row(&floats, out_row)
                         : pool_row(model, job, &floats, token_count, prompt_tokens, out_row));
    TRY(model->description->kind == TEXT_EMBEDDER ? finish_embedding(model, job, out_row)
                                                  : finish_scores(model->description, job, out_row));
    for (size_t i = 0; i < out_row->width; i++)
        if (!isfinite(out_row->values[i]))
            return status_new(STATUS_INTERNAL, "the graph gave a value that is not a finite number");
    return NULL;
}
