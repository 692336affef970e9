/* Keeps several requests in flight from one thread, as an event loop would, with no copy of their data.
 * Request i is a row of WIDTH floats that all equal i.
 *
 *     cc pipeline.c $(pkg-config --cflags --libs inferd) -o pipeline
 *     ./pipeline MODEL INPUT WIDTH */
#include <inferd.h>

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    REQUESTS = 8
};

struct job {
    int number;
    inferd_tensor *input;
};

static void check(const inferd_error *error)
{
    if (!error)
        return;
    fprintf(stderr, "%s\n", inferd_error_message(error));
    exit(1);
}

static void submit(inferd_client *client, const char *model, const char *input_name, int64_t width,
                   struct job *job)
{
    check(inferd_tensor_new(client, INFERD_FLOAT32, (int64_t[]){ 1, width }, 2, &job->input));

    float *row = inferd_tensor_data(job->input);
    struct inferd_value input = { .name = input_name, .tensor = job->input };
    struct inferd_request request = {
        .size = sizeof request,
        .model = model,
        .inputs = &input,
        .input_count = 1,
        .context = job,
    };

    for (int64_t i = 0; i < width; i++)
        row[i] = (float)job->number;
    check(inferd_submit(client, &request, NULL));
}

static void finish(inferd_result *result)
{
    struct job *job = inferd_result_context(result);

    check(inferd_result_error(result));

    const struct inferd_value *output = inferd_result_output(result, 0);

    printf("request %d: %s starts with %g\n", job->number, output->name, *(const float *)output->data);
    inferd_tensor_free(job->input);
    inferd_result_free(result);
}

int main(int argc, char **argv)
{
    struct job jobs[REQUESTS];
    struct pollfd watch = { .events = POLLIN };
    inferd_client *client;

    if (argc != 4) {
        fprintf(stderr, "usage: %s MODEL INPUT WIDTH\n", argv[0]);
        return 2;
    }
    check(inferd_connect(NULL, &client));
    check(inferd_poll_fd(client, &watch.fd));
    for (int i = 0; i < REQUESTS; i++) {
        jobs[i].number = i;
        submit(client, argv[1], argv[2], strtoll(argv[3], NULL, 10), &jobs[i]);
    }
    for (int left = REQUESTS; left > 0;) {
        inferd_result *result;

        poll(&watch, 1, -1);
        check(inferd_collect(client, 0, &result));
        if (result) {
            finish(result);
            left--;
        }
    }
    inferd_close(client);
    return 0;
}
