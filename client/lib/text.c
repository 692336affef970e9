/* Texts in, vectors or scores out. */
#include "client/lib/client.h"

#include "base/arithmetic.h"
#include "base/text.h"

#include <string.h>

_Static_assert((int)INFERD_TEXT_WHOLE == (int)NATIVE_TEXT_WHOLE &&
                   (int)INFERD_TEXT_NORMALIZE == (int)NATIVE_TEXT_NORMALIZE &&
                   (int)INFERD_TEXT_RAW_SCORES == (int)NATIVE_TEXT_RAW_SCORES,
               "the flags travel as they are");

static status *add_text(const char *text, size_t bytes, struct text *content, uint32_t *out_length)
{
    if (bytes > NATIVE_MAX_REQUEST_BYTES - content->length)
        return TOO_LARGE("a request holds at most %s of text", bytes_text(NATIVE_MAX_REQUEST_BYTES).text);
    text_append(content, text, bytes);
    *out_length = (uint32_t)bytes;
    return text_status(content);
}

static status *gather(const struct inferd_text_request *request, struct text *content, uint32_t *lengths)
{
    if (request->query)
        TRY(add_text(request->query, strlen(request->query), content, lengths++));
    for (size_t i = 0; i < request->count; i++) {
        const char *text = request->texts[i];

        REQUIRE(text, "text %zu is NULL", i);
        TRY(add_text(text, request->lengths ? request->lengths[i] : strlen(text), content, lengths++));
    }
    return NULL;
}

static status *start(inferd_client *client, const struct inferd_text_request *request,
                     inferd_result **out_result)
{
    SCOPED_FINI(text_fini) struct text content = { 0 };
    SCOPED(free) uint32_t *lengths = NULL;

    TRY(client_check(client));
    REQUIRE(request->model, "the request names no model");
    REQUIRE(request->texts || !request->count, "`texts` is NULL, but `count` is not 0");
    REQUIRE(request->count < NATIVE_MAX_REQUEST_BYTES, "%zu texts do not fit a request", request->count);
    TRY_ALLOC(lengths = calloc(request->count + 1, sizeof *lengths));
    TRY_CONTEXT(gather(request, &content, lengths), "model \"%s\"", request->model);

    struct native_tensor tensors[] = {
        { "",
          NATIVE_PLACE_INLINE,
          DTYPE_U32,
          { 1, { (int64_t)request->count + !!request->query } },
          lengths },
        { "", NATIVE_PLACE_INLINE, DTYPE_U8, { 1, { (int64_t)content.length } }, content.data },
    };
    struct native_message message = {
        .header.type = request->query ? NATIVE_RERANK : NATIVE_EMBED,
        .name = request->model,
        .version = request->version,
        .text_flags = request->flags,
        .dimensions = request->dimensions,
        .prompt_name = request->prompt_name,
        .priority = request->priority ? request->priority : client->default_priority,
        .timeout_ns = MIN(request->timeout_ns, (uint64_t)INT64_MAX / 2),
        .tensors = { tensors, ARRAY_COUNT(tensors) },
    };

    TRY(result_start(client, &message, NULL, out_result));
    (*out_result)->context = request->context;
    return NULL;
}

static status *copy_request(const struct inferd_text_request *request, struct inferd_text_request *out_copy)
{
    REQUIRE_GIVEN(request);
    return copy_sized(request, out_copy, sizeof *out_copy);
}

static status *run(inferd_client *client, const struct inferd_text_request *given, bool reranks,
                   inferd_result **out_result)
{
    SCOPED(inferd_result_free) inferd_result *result = NULL;
    struct inferd_text_request request;

    REQUIRE_GIVEN(out_result);
    TRY(copy_request(given, &request));
    REQUIRE(reranks == !!request.query, "%s", reranks ? "`query` is NULL" : "embedding takes no `query`");
    TRY(start(client, &request, &result));
    TRY(result_wait(result, NO_DEADLINE));
    *out_result = TAKE(result);
    return NULL;
}

inferd_error *inferd_embed(inferd_client *client, const struct inferd_text_request *request,
                           inferd_result **out_result)
{
    return as_error(run(client, request, false, out_result));
}

inferd_error *inferd_rerank(inferd_client *client, const struct inferd_text_request *request,
                            inferd_result **out_result)
{
    return as_error(run(client, request, true, out_result));
}

static status *submit(inferd_client *client, const struct inferd_text_request *given, uint64_t *out_id)
{
    struct inferd_text_request request;
    inferd_result *result;

    TRY(copy_request(given, &request));
    TRY(start(client, &request, &result));
    result->is_submitted = true;
    if (out_id)
        *out_id = result->id;
    return NULL;
}

inferd_error *inferd_submit_text(inferd_client *client, const struct inferd_text_request *request,
                                 uint64_t *out_id)
{
    return as_error(submit(client, request, out_id));
}
