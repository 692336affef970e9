/* The commands embed and rerank. A long list goes in parts, with the next part always on its way. */
#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/decimal.h"
#include "client/inferctl/commands.h"
#include "client/inferctl/files.h"
#include "client/inferctl/output.h"
#include "client/inferctl/texts.h"

#include <string.h>

#define PART_BYTES (8 * MIB)
#define PROGRESS_AFTER_NS (300 * NS_PER_MS)

enum {
    PART_TEXTS = 128,
    PARTS_IN_FLIGHT = 2,
    BAR_CELLS = 30,
};

struct batch {
    struct inferd_text_request request; /* Without the texts. */
    struct texts texts;
    size_t sent;
    size_t answered;
    float *values;
    size_t width;
    int64_t began_ns;
    bool shows_progress;
};

static void batch_fini(struct batch *batch)
{
    texts_fini(&batch->texts);
    free(batch->values);
}

static void show_progress(struct batch *batch)
{
    int64_t elapsed_ns = clock_now_ns() - batch->began_ns;
    size_t filled = batch->answered * BAR_CELLS / batch->texts.count;

    if (elapsed_ns < PROGRESS_AFTER_NS && batch->texts.count <= PART_TEXTS * PARTS_IN_FLIGHT)
        return;
    if (!(batch->shows_progress = isatty(STDERR_FILENO)))
        return;
    fputs("\r[", stderr);
    for (size_t cell = 0; cell < BAR_CELLS; cell++)
        fputc(cell < filled ? '#' : '.', stderr);
    fprintf(stderr, "] %zu/%zu texts, %.0f a second\033[K", batch->answered, batch->texts.count,
            (double)batch->answered * NS_PER_S / (double)elapsed_ns);
}

static status *send_part(inferd_client *client, struct batch *batch)
{
    struct inferd_text_request part = batch->request;

    part.texts = batch->texts.items + batch->sent;
    part.context = (void *)part.texts;
    for (size_t bytes = 0; batch->sent < batch->texts.count && part.count < PART_TEXTS && bytes < PART_BYTES;
         part.count++)
        bytes += strlen(batch->texts.items[batch->sent++]);
    return as_status(inferd_submit_text(client, &part, NULL));
}

static status *receive_part(inferd_client *client, struct batch *batch)
{
    SCOPED(inferd_result_free) inferd_result *result = NULL;

    TRY_CLIENT(inferd_collect(client, -1, &result));

    size_t first = (size_t)((const char **)inferd_result_context(result) - batch->texts.items);
    status *failure = status_clone((const status *)inferd_result_error(result));

    if (failure)
        return first ? status_context(failure, "counting from line %zu as text 0", first + 1) : failure;

    const struct inferd_value *value = inferd_result_output(result, 0);
    size_t width = value->rank == 2 ? (size_t)value->shape[1] : 1;

    if (!batch->values) {
        batch->width = width;
        TRY_ALLOC(batch->values = calloc(batch->texts.count, width * sizeof(float)));
    }
    REQUIRE(width == batch->width, "the model was replaced by one of another width meanwhile");
    memcpy(batch->values + first * width, value->data, (size_t)value->shape[0] * width * sizeof(float));
    batch->answered += (size_t)value->shape[0];
    return NULL;
}

static status *exchange_parts(inferd_client *client, struct batch *batch)
{
    for (size_t in_flight = 0; batch->answered < batch->texts.count; in_flight--) {
        for (; in_flight < PARTS_IN_FLIGHT && batch->sent < batch->texts.count; in_flight++)
            TRY(send_part(client, batch));
        TRY(receive_part(client, batch));
        show_progress(batch);
    }
    return NULL;
}

/* The texts are the operands from `first_text` on, or else the lines of standard input. */
static status *run_batch(const struct arguments *arguments, size_t first_text, struct batch *batch)
{
    SCOPED(inferd_close) inferd_client *client = NULL;

    batch->request.size = sizeof batch->request;
    batch->request.model = arguments->operands[0];
    batch->request.flags |= argument_value(arguments, "no-truncate") ? INFERD_TEXT_WHOLE : 0;
    TRY(argument_model_version(arguments, &batch->request.version));
    TRY(command_connect(arguments, &client));
    for (size_t i = first_text; i < arguments->operand_count; i++)
        TRY(texts_add(&batch->texts, arguments->operands[i]));
    if (batch->texts.count == 0)
        TRY(texts_read(&batch->texts, "-"));
    REQUIRE(batch->texts.count,
            "there are no texts: give them as arguments, or a line each on standard input");
    batch->began_ns = clock_now_ns();

    status *failure = exchange_parts(client, batch);

    if (batch->shows_progress)
        fputs("\r\033[K", stderr);
    return failure;
}

static void print_float(float value)
{
    char digits[DECIMAL_PRINT_BYTES];

    fwrite(digits, 1, (size_t)(decimal_print_f32(digits, value) - digits), stdout);
}

static status *embed(const struct arguments *arguments)
{
    SCOPED_FINI(batch_fini)
    struct batch batch = { .request.prompt_name = argument_value(arguments, "prompt") };
    const char *out = argument_value(arguments, "out");
    int64_t dimensions = 0;

    TRY(argument_integer(arguments, "dimensions", 1, INT32_MAX, &dimensions));
    batch.request.dimensions = (size_t)dimensions;
    batch.request.flags = argument_value(arguments, "normalize") ? INFERD_TEXT_NORMALIZE : 0;
    TRY(run_batch(arguments, 1, &batch));
    if (out)
        return file_write_npy(out, &(struct inferd_value){ .dtype = INFERD_FLOAT32,
                                                           .shape = (int64_t[]){ (int64_t)batch.texts.count,
                                                                                 (int64_t)batch.width },
                                                           .rank = 2,
                                                           .data = batch.values });
    fputs(arguments->json ? "[" : "", stdout);
    for (size_t row = 0; row < batch.texts.count; row++) {
        for (size_t column = 0; column < batch.width; column++) {
            putchar(column ? ',' : '[');
            print_float(batch.values[row * batch.width + column]);
        }
        fputs(!arguments->json ? "]\n" : row + 1 < batch.texts.count ? "],\n" : "]]\n", stdout);
    }
    return NULL;
}

#define NO_TRUNCATE_OPTION                                                   \
    {                                                                        \
        "no-truncate", NULL, "fail on a text that is too long for the model" \
    }

const struct command command_embed = {
    .name = "embed",
    .operands = "MODEL [TEXT]...",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .summary = "Print a vector for each TEXT, or for each line of standard input",
    .options =
        (const struct command_option[]){
            { "out", "FILE.npy", "write the vectors there, a row each" },
            { "prompt", "NAME", "put the model's prompt of this name before each text" },
            { "dimensions", "N", "keep only the first N numbers of each vector" },
            { "normalize", NULL, "give unit length, even if the model's files do not" },
            NO_TRUNCATE_OPTION,
            MODEL_VERSION_OPTION,
            { 0 },
        },
    .run = embed,
};

static int best_first(const void *left, const void *right, void *scores)
{
    size_t a = *(const size_t *)left;
    size_t b = *(const size_t *)right;
    const float *score = scores;

    return (score[a] < score[b]) - (score[a] > score[b]) ?: (a > b) - (a < b);
}

static status *print_ranking_json(const struct batch *batch, const size_t *order, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        SCOPED_FINI(text_fini) struct text text = { 0 };

        text_append_json(&text, batch->texts.items[order[i]]);
        TRY(text_status(&text));
        printf("%s{\"index\": %zu, \"score\": ", i ? ",\n " : "[", order[i]);
        print_float(batch->values[order[i]]);
        printf(", \"text\": %s}", text.data);
    }
    puts("]");
    return NULL;
}

static status *rerank(const struct arguments *arguments)
{
    SCOPED_FINI(batch_fini) struct batch batch = { .request.query = arguments->operands[1] };
    SCOPED(free) size_t *order = NULL;
    int64_t top = INT64_MAX;

    TRY(argument_integer(arguments, "top", 1, INT64_MAX, &top));
    batch.request.flags = argument_value(arguments, "raw-scores") ? INFERD_TEXT_RAW_SCORES : 0;
    TRY(run_batch(arguments, 2, &batch));
    TRY_ALLOC(order = calloc(batch.texts.count, sizeof *order));
    for (size_t i = 0; i < batch.texts.count; i++)
        order[i] = i;
    qsort_r(order, batch.texts.count, sizeof *order, best_first, batch.values);

    size_t count = MIN(batch.texts.count, (size_t)top);

    if (arguments->json)
        return print_ranking_json(&batch, order, count);
    for (size_t i = 0; i < count; i++)
        print_line(stdout, "%10.6f  %s", (double)batch.values[order[i]], batch.texts.items[order[i]]);
    return NULL;
}

const struct command command_rerank = {
    .name = "rerank",
    .operands = "MODEL QUERY [TEXT]...",
    .min_operands = 2,
    .max_operands = SIZE_MAX,
    .summary = "Sort each TEXT, or the lines of standard input, by how well it answers QUERY",
    .options =
        (const struct command_option[]){
            { "top", "N", "print only the best N" },
            { "raw-scores", NULL, "print logits, and not their sigmoids" },
            NO_TRUNCATE_OPTION,
            MODEL_VERSION_OPTION,
            { 0 },
        },
    .run = rerank,
};
