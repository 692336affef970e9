/* Times a request to the model "one", from the C client, against a bare Unix-socket echo. The two take turns.
 * Usage: round_trip SECONDS. Prints both medians in microseconds. */
#include "base/clock.h"

#include <inferd.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MESSAGE_BYTES = 128,
    MAX_SAMPLES = 1 << 22,
    SETTLE_US = 20000,
    TURN_NS = 60000000,
};

struct contender {
    bool (*call)(void *context);
    void *context;
    int64_t *times_ns;
    size_t count;
};

static bool call_echo(void *context)
{
    int socket = *(int *)context;
    char message[MESSAGE_BYTES] = { 0 };

    return write(socket, message, sizeof message) == MESSAGE_BYTES &&
           read(socket, message, sizeof message) == MESSAGE_BYTES;
}

static void serve_echo(int socket)
{
    char message[MESSAGE_BYTES];

    while (read(socket, message, sizeof message) > 0 && write(socket, message, sizeof message) > 0)
        continue;
    _exit(0);
}

static bool succeeded(inferd_error *error)
{
    bool fine = !error;

    if (error)
        fprintf(stderr, "round_trip: %s\n", inferd_error_message(error));
    inferd_error_free(error);
    return fine;
}

static bool call_daemon(void *client)
{
    static const float values[MESSAGE_BYTES / sizeof(float)];
    static const int64_t shape[] = { MESSAGE_BYTES / sizeof(float) };
    struct inferd_value input = {
        .name = "x", .dtype = INFERD_FLOAT32, .shape = shape, .rank = 1, .data = values
    };
    struct inferd_request request = {
        .size = sizeof request, .model = "one", .inputs = &input, .input_count = 1
    };
    inferd_result *result = NULL;
    bool fine = succeeded(inferd_infer(client, &request, &result));

    inferd_result_free(result);
    return fine;
}

static bool take_turn(struct contender *contender)
{
    usleep(SETTLE_US);

    bool fine = contender->call(contender->context);
    int64_t start_ns = clock_now_ns();

    for (int64_t end_ns = start_ns + TURN_NS; fine && start_ns < end_ns && contender->count < MAX_SAMPLES;) {
        fine = contender->call(contender->context);

        int64_t now_ns = clock_now_ns();

        contender->times_ns[contender->count++] = now_ns - start_ns;
        start_ns = now_ns;
    }
    return fine;
}

static int compare_times(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;

    return (a > b) - (a < b);
}

static double median_us(struct contender *contender)
{
    qsort(contender->times_ns, contender->count, sizeof(int64_t), compare_times);

    int64_t median_ns = contender->times_ns[contender->count / 2];

    return (double)median_ns / 1e3;
}

int main(int argc, char **argv)
{
    static int64_t times_ns[2][MAX_SAMPLES];
    inferd_client *client = NULL;
    int ends[2];

    if (argc != 2 || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return 2;
    if (fork() == 0) {
        close(ends[0]);
        serve_echo(ends[1]);
    }
    close(ends[1]);

    bool fine = succeeded(inferd_connect(NULL, &client));
    struct contender contenders[] = { { call_daemon, client, times_ns[0] },
                                      { call_echo, &ends[0], times_ns[1] } };

    for (int64_t end_ns = clock_now_ns() + (int64_t)(strtod(argv[1], NULL) * 1e9);
         fine && clock_now_ns() < end_ns;)
        fine = take_turn(&contenders[0]) && take_turn(&contenders[1]);
    if (fine)
        printf("%.2f %.2f\n", median_us(&contenders[0]), median_us(&contenders[1]));
    inferd_close(client);
    close(ends[0]);
    wait(NULL);
    return !fine;
}
