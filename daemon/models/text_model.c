#include "daemon/models/text_model.h"

#include "base/arithmetic.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
    /* A bound on what building a tokeniser takes, file included, for each byte of its file. */
    LOAD_BYTES_PER_FILE_BYTE = 8,
};

/* ---- The folder ---- */

status *hub_file_read(int fd, size_t limit_bytes, struct text *out_content)
{
    struct stat file;
    char *room;

    if (fstat(fd, &file) < 0)
        return status_from_errno(errno, "cannot examine the file");
    REQUIRE(S_ISREG(file.st_mode), "not a regular file");

    size_t bytes = (size_t)file.st_size;

    if (bytes > limit_bytes)
        return TOO_LARGE("the file is larger than the limit of %s", bytes_text(limit_bytes).text);
    TRY_ALLOC(room = text_reserve(out_content, bytes));
    for (size_t done = 0; done < bytes;) {
        ssize_t got = pread(fd, room + done, bytes - done, (off_t)done);

        if (got < 0 && errno != EINTR)
            return status_from_errno(errno, "cannot read the file");
        REQUIRE(got != 0, "the file shrank while it was being read");
        done += (size_t)MAX(got, 0);
    }
    text_commit(out_content, bytes);
    return NULL;
}

static status *read_tokenizer(struct text_model *text, const struct hub_files *files, const char *name)
{
    SCOPED_FINI(text_fini) struct text json = { 0 };

    TRY(files->read(files->context, name, TOKENIZER_MAX_FILE_BYTES, &json));
    TRY(budget_charge(MEMORY_MODEL, json.length * LOAD_BYTES_PER_FILE_BYTE));

    status *failure =
        tokenizer_new(text_string(&json), json.length, text->description->lowercase, &text->tokenizer);

    budget_release(MEMORY_MODEL, json.length * LOAD_BYTES_PER_FILE_BYTE);
    return failure;
}

static status *read_folder(struct text_model *text, const struct hub_files *files)
{
    TRY(text_description_new(files, &text->description));

    status *failure = status_context(read_tokenizer(text, files, HUB_TOKENIZER), HUB_TOKENIZER);

    if (status_code(failure) == STATUS_NOT_FOUND) {
        status_free(failure);
        failure = status_context(read_tokenizer(text, files, HUB_EXPORTED_TOKENIZER), HUB_EXPORTED_TOKENIZER);
    }
    TRY(failure);

    size_t bytes = tokenizer_bytes(text->tokenizer) + text->description->arena.bytes;

    TRY(budget_charge(MEMORY_MODEL, bytes));
    text->charged_bytes = bytes;
    text->max_tokens = text->description->max_tokens ?: TEXT_DEFAULT_MAX_TOKENS;
    return NULL;
}

static void drop_parts(struct text_model *text)
{
    tokenizer_free(text->tokenizer);
    text_description_free(text->description);
    free(text->roles);
    free(text->wanted);
    budget_release(MEMORY_MODEL, text->charged_bytes);
    *text = (struct text_model){ .failure = text->failure };
}

/* A shortage says nothing about the folder, and another try may do better. */
static status *record_take(struct text_model *text, status *failure)
{
    if (!failure || status_code(failure) == STATUS_OVERLOADED)
        return failure;
    text->failure = failure;
    drop_parts(text);
    return NULL;
}

status *text_model_read(const struct hub_files *files, struct text_model **out_text)
{
    SCOPED(text_model_free) struct text_model *text = NULL;

    TRY_ALLOC(text = calloc(1, sizeof *text));
    TRY(record_take(text, read_folder(text, files)));
    *out_text = TAKE(text);
    return NULL;
}

void text_model_free(struct text_model *text)
{
    if (!text)
        return;
    drop_parts(text);
    status_free(text->failure);
    free(text);
}

/* ---- The graph's ports ---- */

static enum text_input_role role_of(const char *name)
{
    static const struct {
        const char *name;
        enum text_input_role role;
    } known[] = {
        { "input_ids", TEXT_INPUT_IDS },        { "attention_mask", TEXT_INPUT_MASK },
        { "input_mask", TEXT_INPUT_MASK },      { "token_type_ids", TEXT_INPUT_TYPE_IDS },
        { "segment_ids", TEXT_INPUT_TYPE_IDS }, { "position_ids", TEXT_INPUT_POSITIONS },
    };

    for (size_t i = 0; i < ARRAY_COUNT(known); i++)
        if (strcmp(name, known[i].name) == 0)
            return known[i].role;
    return strstr(name, "past_key_values.") == name ? TEXT_INPUT_EMPTY_PAST : TEXT_INPUT_OMITTED;
}

static status *bind_input(struct text_model *text, const struct port *port, enum text_input_role role)
{
    const int64_t *dims = port->shape.dims;

    if (role == TEXT_INPUT_OMITTED)
        return port_may_be_omitted(port) ? NULL : UNSUPPORTED("a tokeniser gives nothing of that name");
    if (role == TEXT_INPUT_EMPTY_PAST) {
        REQUIRE(port_is_plain(port) && port->shape.rank == 4 && dims[1] > 0 && dims[2] < 0 && dims[3] > 0,
                "expected a tensor of [batch, heads, length, width], with known heads and width");
        return NULL;
    }
    REQUIRE(port_is_plain(port) && (port->dtype == DTYPE_I64 || port->dtype == DTYPE_I32 ||
                                    port->dtype == DTYPE_F32 || port->dtype == DTYPE_BOOL),
            "expected int64, int32, float32 or bool, got %s", port_type_text(port).text);
    if (!port->has_shape)
        return NULL;
    REQUIRE(port->shape.rank == 2 && dims[0] <= 1, "expected a shape that takes [1, tokens], got %s",
            shape_text(&port->shape).text);
    if (dims[1] > 0)
        text->fixed_tokens = (size_t)dims[1];
    return NULL;
}

static status *bind_inputs(struct text_model *text, const struct model_info *info)
{
    unsigned roles = 0;

    TRY_ALLOC(text->roles = calloc(info->input_count + 1, sizeof *text->roles));
    for (size_t i = 0; i < info->input_count; i++) {
        text->roles[i] = role_of(info->inputs[i].name);
        roles |= 1U << text->roles[i];
        TRY_CONTEXT(bind_input(text, &info->inputs[i], text->roles[i]), "input \"%s\"", info->inputs[i].name);
    }
    REQUIRE(roles & (1U << TEXT_INPUT_IDS), "the graph has no input \"input_ids\"");
    REQUIRE(!text->fixed_tokens || roles & (1U << TEXT_INPUT_MASK),
            "the graph takes exactly %zu tokens, and has no \"attention_mask\" to hide padding",
            text->fixed_tokens);
    text->max_tokens = MIN(text->max_tokens, text->fixed_tokens ?: SIZE_MAX);
    return NULL;
}

static bool find_output(struct text_model *text, const struct model_info *info, const char *name)
{
    for (text->output = 0; text->output < info->output_count; text->output++)
        if (strcmp(info->outputs[text->output].name, name) == 0)
            return true;
    text->output = 0;
    return false;
}

/* A graph that pools by itself may hold layers that the folder does not describe, so its own vector is
 * preferred unless the folder has a Pooling module. */
static status *choose_embeddings(struct text_model *text, const struct model_info *info)
{
    bool is_described = text->description->has_pooling_module;

    if (!is_described && (text->is_pooled = find_output(text, info, "sentence_embedding")))
        return NULL;
    if (find_output(text, info, "last_hidden_state") || find_output(text, info, "token_embeddings") ||
        (text->is_pooled = find_output(text, info, "sentence_embedding")))
        return NULL;

    const struct port *first = &info->outputs[0];

    if (strcmp(first->name, "logits") == 0 || (first->has_shape && first->shape.rank != 3))
        return UNSUPPORTED("the graph has no output \"last_hidden_state\", \"token_embeddings\" or "
                           "\"sentence_embedding\"; its first is \"%s\"",
                           first->name);
    return NULL;
}

static status *bind_output(struct text_model *text, const struct model_info *info)
{
    REQUIRE(info->output_count > 0, "the graph has no output");
    if (text->description->kind == TEXT_EMBEDDER) {
        TRY(choose_embeddings(text, info));
    } else {
        find_output(text, info, "logits");
        text->is_pooled = true;
    }

    const struct port *port = &info->outputs[text->output];

    REQUIRE(!port->has_shape || port->shape.rank == 3 - text->is_pooled ||
                (text->is_pooled && port->shape.rank == 1),
            "output \"%s\" is %s, but %s needs a row for each %s", port->name, shape_text(&port->shape).text,
            text_kinds_text(text_model_kinds(text)).text, text->is_pooled ? "text" : "token");
    TRY_ALLOC(text->wanted = calloc(info->output_count, sizeof *text->wanted));
    text->wanted[text->output] = true;
    return NULL;
}

status *text_model_bind(struct text_model *text, const struct model_info *info)
{
    return text->failure ? NULL : record_take(text, bind_inputs(text, info) ?: bind_output(text, info));
}

/* ---- Kinds ---- */

const char *text_kind_name(enum text_model_kind kind)
{
    static const char *const names[] = { "embedder", "reranker", "classifier" };

    return names[kind];
}

struct text_kinds_text text_kinds_text(unsigned kinds)
{
    struct text_kinds_text result = { "" };
    size_t length = 0;

    for (enum text_model_kind kind = 0; kind <= TEXT_CLASSIFIER; kind++)
        if (kinds & TEXT_KINDS_OF(kind))
            length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%s %s",
                                       length ? " or " : "", kind == TEXT_EMBEDDER ? "an" : "a",
                                       text_kind_name(kind));
    return result;
}

unsigned text_model_kinds(const struct text_model *text)
{
    if (!text)
        return 0;
    return text->failure ? TEXT_KINDS_BROKEN : TEXT_KINDS_OF(text->description->kind);
}

status *text_model_check(const struct text_model *text, unsigned kinds)
{
    REQUIRE(text, "it takes tensors and not text, since it was not loaded from a folder with tokenizer.json");
    if (text->failure)
        return UNSUPPORTED("it takes tensors and not text: %s", status_message(text->failure));
    REQUIRE(text_model_kinds(text) & kinds, "it is %s, and this request needs %s",
            text_kinds_text(text_model_kinds(text)).text, text_kinds_text(kinds).text);
    return NULL;
}
