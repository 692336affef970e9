#include "daemon/call/text_call.h"

#include "daemon/call/text_steps.h"

#include <string.h>

enum {
    /* One work item tokenises this much, in about a millisecond. A larger text goes alone, and to the lane
     * whose few threads bound how many such texts take memory at once. */
    CHUNK_TEXTS = 32,
    CHUNK_BYTES = 64 << 10,
};

/* Has one user at a time: the work item, the loop, the run's worker, and the loop again. */
struct text_item {
    struct encoding encoding;
    struct text_row row;
};

static struct text_call *text_call_of(struct call *call)
{
    return CONTAINER_OF(call, struct text_call, call);
}

unsigned text_task_kinds(enum text_task task)
{
    if (task == TEXT_TASK_CLASSIFY)
        return TEXT_KINDS_OF(TEXT_CLASSIFIER) | TEXT_KINDS_OF(TEXT_RERANKER);
    return TEXT_KINDS_OF(task == TEXT_TASK_EMBED ? TEXT_EMBEDDER : TEXT_RERANKER);
}

/* ---- Tokenising ---- */

static status *tokenize_chunk(struct text_call *self)
{
    const struct text_model *model = self->model;

    if (self->tokenized == 0 && !model->description->pooling.include_prompt)
        TRY(tokenizer_count_prompt(model->tokenizer, self->prompt, model->max_tokens, &self->prompt_tokens));
    for (size_t i = self->tokenized; i < self->chunk_end; i++)
        TRY_CONTEXT(text_tokenize(model, self->job, i, self->prompt, &self->items[i].encoding), "text %zu",
                    i);
    return NULL;
}

static void tokenize_off_loop(struct work_item *work)
{
    struct text_call *self = CONTAINER_OF(work, struct text_call, work);

    self->work_failure = tokenize_chunk(self);
}

static void chunk_tokenized(struct work_item *work)
{
    struct text_call *self = CONTAINER_OF(work, struct text_call, work);

    self->tokenized = self->chunk_end;
    call_resume_take(&self->call, TAKE(self->work_failure));
}

static size_t input_bytes(const struct text_call *self, size_t index)
{
    return self->prompt.bytes + self->job->inputs[index].first.bytes + self->job->inputs[index].second.bytes;
}

static void start_chunk(struct text_call *self)
{
    size_t last = MIN(self->job->count, self->tokenized + CHUNK_TEXTS);
    size_t bytes = input_bytes(self, self->chunk_end++);

    while (self->chunk_end < last && bytes + input_bytes(self, self->chunk_end) <= CHUNK_BYTES)
        bytes += input_bytes(self, self->chunk_end++);
    call_pause(&self->call);
    offload_submit(self->offload, bytes <= CHUNK_BYTES ? OFFLOAD_QUICK : OFFLOAD_BULK, &self->work);
}

/* ---- The call ---- */

static status *begin(struct call *call)
{
    struct text_call *self = text_call_of(call);

    self->model = call->served->text;
    TRY(text_model_check(self->model, text_task_kinds(self->job->task)));
    TRY(text_choose_prompt(self->model, self->job, &self->prompt));
    TRY(text_count_check(self->job->count));
    call->run_count = self->job->count;
    if (call->run_count == 0)
        return view_init_pooled(&self->results, DTYPE_F32, &(struct shape){ .rank = 2 });
    TRY_ALLOC(self->items = calloc(call->run_count, sizeof *self->items));
    TRY_ALLOC(self->inputs = calloc(model_info(call->served->model)->input_count, sizeof *self->inputs));
    start_chunk(self);
    return NULL;
}

static void drop_inputs(struct text_call *self)
{
    for (size_t i = 0; self->inputs && i < model_info(self->call.served->model)->input_count; i++)
        view_fini(&self->inputs[i]);
}

static status *prepare(struct call *call, size_t index, struct run_options *out_options)
{
    struct text_call *self = text_call_of(call);

    drop_inputs(self);
    TRY(text_make_inputs(self->model, model_info(call->served->model), &self->items[index].encoding,
                         self->inputs));
    out_options->inputs = self->inputs;
    out_options->wanted = self->model->wanted;
    if (index + 1 == self->tokenized && self->tokenized < call->run_count)
        start_chunk(self);
    return NULL;
}

static status *digest(struct call *call, size_t index, const struct run *run)
{
    const struct text_call *self = text_call_of(call);
    struct text_item *item = &self->items[index];

    return text_read_output(self->model, self->job, run_output(run, self->model->output),
                            item->encoding.count, self->prompt_tokens, &item->row);
}

static void item_fini(struct text_item *item)
{
    encoding_fini(&item->encoding);
    free(TAKE(item->row.values));
}

static status *collect(struct call *call, size_t index, const struct run *run)
{
    struct text_call *self = text_call_of(call);
    struct text_item *item = &self->items[index];
    struct shape shape = { 2, { (int64_t)call->run_count, (int64_t)item->row.width } };

    if (!self->results.buffer)
        TRY(view_init_pooled(&self->results, DTYPE_F32, &shape));
    REQUIRE(shape_equal(&shape, &self->results.shape), "the graph gives vectors of different widths");
    memcpy((float *)view_data(&self->results) + index * item->row.width, item->row.values,
           item->row.width * sizeof(float));
    self->token_count += item->encoding.count;
    item_fini(item);
    return NULL;
}

static void end_take(struct call *call, status *failure)
{
    text_call_of(call)->done(text_call_of(call), failure);
}

void text_call_init(struct text_call *text_call, struct calls *calls, struct offload *offload,
                    const struct peer *peer)
{
    static const struct call_ops ops = {
        .begin = begin, .prepare = prepare, .digest = digest, .collect = collect, .done = end_take
    };

    *text_call = (struct text_call){
        .offload = offload,
        .work = { .run = tokenize_off_loop, .done = chunk_tokenized, .owner = peer->user },
    };
    call_init(&text_call->call, calls, peer, &ops);
}

void text_call_fini(struct text_call *text_call)
{
    drop_inputs(text_call);
    for (size_t i = 0; i < text_call->chunk_end; i++)
        item_fini(&text_call->items[i]);
    free(text_call->items);
    free(text_call->inputs);
    view_fini(&text_call->results);
    call_fini(&text_call->call);
    *text_call = (struct text_call){ 0 };
}
