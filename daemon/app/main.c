#include "base/version.h"
#include "daemon/app/check.h"
#include "daemon/app/lifecycle.h"
#include "daemon/host/log_writer.h"
#include "daemon/host/openmp.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

enum {
    EXIT_USAGE = 2,
    /* Tidying up takes milliseconds, unless a thread is stuck, say in a read from a dead mount. */
    TIDYING_LIMIT_S = 30,
};

__attribute__((section(".preinit_array"),
               used)) static void (*const before_constructors)(int, char **,
                                                               char **) = openmp_before_constructors;

static void prepare_process(void)
{
    struct rlimit files;

    /* Were stderr closed, a client's socket could take its number and be sent the log. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            break;
    lifecycle_hold_signals();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* As PID 1 the daemon inherits orphans, and this reaps them. */
    signal(SIGCHLD, SIG_IGN);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    /* Left alone, these rise with each large block that is freed, until every thread's arena keeps 64 MiB. */
    mallopt(M_MMAP_THRESHOLD, (int)MIB);
    mallopt(M_TRIM_THRESHOLD, (int)MIB);
}

static void give_up_tidying(int signal_number)
{
    _exit(EXIT_SUCCESS);
}

static status *serve_take(struct config *config, int argc, char **argv)
{
    struct server *server;

    TRY(server_new_take(config, &server));

    status *failure = lifecycle_run(server, argc, argv);
    signal(SIGALRM, give_up_tidying);
    alarm(TIDYING_LIMIT_S);
    server_free(server);
    alarm(0);
    return failure;
}

static int serve_and_log_take(struct config *config, int argc, char **argv)
{
    SCOPED(status_free) status *failure = serve_take(config, argc, argv);

    if (failure)
        log_error("%s", status_message(failure));
    else
        log_info("stopped");
    log_writer_stop();
    return failure ? EXIT_FAILURE : EXIT_SUCCESS;
}

static status *print_help(void)
{
    SCOPED_FINI(text_fini) struct text help = { 0 };

    config_append_help(&help);
    fputs(text_string(&help), stdout);
    return text_status(&help);
}

static status *prepare_action(const struct config *config)
{
    switch (config->action) {
    case CONFIG_HELP:
        return print_help();
    case CONFIG_VERSION:
        printf("inferd %s\noneDNN %s\ninstruction set %s\n", release_version, engine_onednn_version(),
               engine_instruction_set());
        return NULL;
    case CONFIG_CHECK:
        return check_start(config);
    case CONFIG_SERVE:
        break;
    }
    log_set_level(config->log_level);
    return log_writer_start();
}

int main(int argc, char **argv)
{
    SCOPED(config_free) struct config *config = NULL;

    openmp_after_constructors();
    prepare_process();

    SCOPED(status_free) status *failure = config_load(argc, argv, &config);
    if (!failure)
        failure = prepare_action(config);
    if (failure) {
        log_error("%s", status_message(failure));
        return config_usage_is_wrong(argc, argv) ? EXIT_USAGE : EXIT_FAILURE;
    }
    return config->action == CONFIG_SERVE ? serve_and_log_take(TAKE(config), argc, argv) : EXIT_SUCCESS;
}
