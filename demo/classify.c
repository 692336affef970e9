/* Shows pictures of digits, and what the daemon's model "digits" makes of each. Usage: classify FILE.npy...
 */
#include <inferd.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    SIDE = 28,
    DIGITS = 10,
    CALLS = 201,
};

/* The pixels of a float32 .npy file are its last bytes. */
static bool read_picture(const char *path, float picture[SIDE][SIDE])
{
    FILE *file = fopen(path, "rb");
    long bytes = sizeof(float[SIDE][SIDE]);
    bool whole = file && fseek(file, -bytes, SEEK_END) == 0 && fread(picture, bytes, 1, file) == 1;

    if (file)
        fclose(file);
    return whole;
}

/* A character is about twice as tall as it is wide, so it stands for two rows. */
static void show_picture(float picture[SIDE][SIDE])
{
    for (int row = 2; row < SIDE; row += 2) {
        printf("    ");
        for (int column = 0; column < SIDE; column++) {
            float ink = (picture[row][column] + picture[row + 1][column]) / 2;

            putchar(ink > 0.7f ? '#' : ink > 0.4f ? '+' : ink > 0.1f ? '.' : ' ');
        }
        putchar('\n');
    }
}

static double now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int compare_times(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

static inferd_error *classify(inferd_client *client, const float *pixels)
{
    const int64_t shape[] = { 1, 1, SIDE, SIDE };
    struct inferd_value input = {
        .name = "picture", .dtype = INFERD_FLOAT32, .shape = shape, .rank = 4, .data = pixels
    };
    struct inferd_request request = {
        .size = sizeof request, .model = "digits", .inputs = &input, .input_count = 1
    };
    inferd_result *result = NULL;
    double times_ms[CALLS];

    for (int call = 0; call < CALLS; call++) {
        inferd_result_free(result);

        double start_ms = now_ms();
        inferd_error *error = inferd_infer(client, &request, &result);

        if (error)
            return error;
        times_ms[call] = now_ms() - start_ms;
    }
    qsort(times_ms, CALLS, sizeof *times_ms, compare_times);

    const float *probabilities = inferd_result_output(result, 0)->data;
    int best = 0;

    for (int digit = 1; digit < DIGITS; digit++)
        if (probabilities[digit] > probabilities[best])
            best = digit;
    printf(
        "  That is a %d, with %.1f%% confidence. Latency through the socket: %.3f ms (median of %d calls).\n",
        best, 100 * probabilities[best], times_ms[CALLS / 2], CALLS);
    inferd_result_free(result);
    return NULL;
}

int main(int argc, char **argv)
{
    inferd_client *client = NULL;
    inferd_error *error = inferd_connect(NULL, &client);
    int index = 1;

    for (; !error && index < argc; index++) {
        float picture[SIDE][SIDE];

        if (!read_picture(argv[index], picture)) {
            fprintf(stderr, "classify: cannot read a %d x %d picture from %s\n", SIDE, SIDE, argv[index]);
            break;
        }
        show_picture(picture);
        error = classify(client, picture[0]);
    }
    if (error)
        fprintf(stderr, "classify: %s\n", inferd_error_message(error));

    int exit_status = error || index < argc;

    inferd_error_free(error);
    inferd_close(client);
    return exit_status;
}
