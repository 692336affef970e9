/* The command ready, for scripts and health probes. */
#include "base/arithmetic.h"
#include "base/clock.h"
#include "client/inferctl/commands.h"

#include <poll.h>
#include <stdio.h>

enum {
    RETRY_MS = 20,
    /* However short the wait, a daemon that has accepted the connection gets this long to answer. */
    LEAST_ANSWER_MS = 2000,
    MOST_ANSWER_MS = 60000,
};

static status *probe(const struct arguments *arguments, int64_t left_ns)
{
    SCOPED(inferd_close) inferd_client *client = NULL;

    TRY(command_connect(arguments, &client));
    return as_status(inferd_ready(client, arguments->operand_count ? arguments->operands[0] : NULL,
                                  (int)CLAMP(left_ns / NS_PER_MS, LEAST_ANSWER_MS, MOST_ANSWER_MS)));
}

static status *ready(const struct arguments *arguments)
{
    int64_t wait_ns = 0;

    TRY(argument_duration(arguments, "wait", &wait_ns));

    int64_t deadline_ns = clock_now_ns() + wait_ns;

    for (status *failure; (failure = probe(arguments, deadline_ns - clock_now_ns()));) {
        if (clock_now_ns() >= deadline_ns || status_code(failure) == STATUS_INVALID_ARGUMENT)
            return failure;
        status_free(failure);
        poll(NULL, 0, RETRY_MS);
    }
    puts(arguments->json ? "{\"ready\":true}" : "ready");
    return NULL;
}

const struct command command_ready = {
    .name = "ready",
    .operands = "[MODEL]",
    .max_operands = 1,
    .summary = "Exit with 0 if the daemon, or the model, can serve",
    .options = (const struct command_option[]){ { "wait", "SECONDS", "keep trying for this long" }, { 0 } },
    .run = ready,
};
