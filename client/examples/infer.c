/* Runs a model on a row of numbers from the command line, and prints its float32 outputs.
 *
 *     cc infer.c $(pkg-config --cflags --libs inferd) -o infer
 *     ./infer MODEL INPUT 1.5 2 3 */
#include <inferd.h>

#include <stdio.h>
#include <stdlib.h>

static void check(inferd_error *error)
{
    if (!error)
        return;
    fprintf(stderr, "%s: %s\n", inferd_code_name(inferd_error_code(error)), inferd_error_message(error));
    inferd_error_free(error);
    exit(1);
}

static void print_output(const struct inferd_value *output)
{
    int64_t count = 1;

    for (size_t axis = 0; axis < output->rank; axis++)
        count *= output->shape[axis];
    printf("%s:", output->name);
    for (int64_t i = 0; output->dtype == INFERD_FLOAT32 && i < count; i++)
        printf(" %g", ((const float *)output->data)[i]);
    printf("\n");
}

int main(int argc, char **argv)
{
    if (argc < 4) {
        fprintf(stderr, "usage: %s MODEL INPUT NUMBER...\n", argv[0]);
        return 2;
    }

    int64_t shape[] = { 1, argc - 3 };
    float row[argc - 3];

    for (int i = 3; i < argc; i++)
        row[i - 3] = strtof(argv[i], NULL);

    struct inferd_value input = {
        .name = argv[2], .dtype = INFERD_FLOAT32, .shape = shape, .rank = 2, .data = row
    };
    struct inferd_request request = {
        .size = sizeof request, .model = argv[1], .inputs = &input, .input_count = 1
    };
    inferd_client *client;
    inferd_result *result;

    check(inferd_connect(NULL, &client));
    check(inferd_infer(client, &request, &result));
    for (size_t i = 0; i < inferd_result_count(result); i++)
        print_output(inferd_result_output(result, i));
    inferd_result_free(result);
    inferd_close(client);
    return 0;
}
