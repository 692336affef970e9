/* Reads a body for the text route that its first byte selects. What is accepted is answered, and the answer
 * must be JSON of about the predicted size. */
#include "base/json_reader.h"
#include "proto/text/reply.h"

enum {
    WIDTH = 3
};

static void check_reply(const struct text_request *request)
{
    SCOPED(free) float *values = calloc(request->job.count * WIDTH, sizeof *values);
    SCOPED_FINI(text_fini) struct text json = { 0 };
    struct text_results results = { "m\"", values, request->job.task == TEXT_TASK_RERANK ? 1 : WIDTH, 7,
                                    (const char *[]){ "a\n", "\xff", "" } };

    for (size_t i = 0; i < request->job.count * WIDTH; i++)
        values[i] = (float)(i % 5) / -3e7F;
    if (text_reply_write(request, &results, &json) || json.length > text_reply_bytes(request, &results))
        abort();

    struct json_reader reader = json_reader_over(json.data, json.length, NULL);

    if (json_skip_value(&reader) || json_expect_end(&reader))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    SCOPED_FINI(text_request_fini) struct text_request request = { 0 };

    if (bytes == 0 || !status_consume(text_request_parse(data[0] % TEXT_ROUTE_COUNT, (const char *)data + 1,
                                                         bytes - 1, &request)))
        return 0;
    if (request.job.count == 0 || request.job.count > TEXT_MAX_INPUTS)
        abort();
    for (const struct text_input *input = request.job.inputs; input < request.job.inputs + request.job.count;
         input++)
        if (!input->first.data || (request.job.task == TEXT_TASK_RERANK && !input->second.data))
            abort();
    if (request.route != TEXT_ROUTE_TOKENIZE)
        check_reply(&request);
    return 0;
}
