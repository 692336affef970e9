#include "client/inferctl/bench/trial.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "client/inferctl/interrupt.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/prctl.h>

#define PROGRESS_EVERY_NS (250 * NS_PER_MS)
/* So that a closed loop does not spin on a daemon that is away. */
#define RECONNECT_AFTER_NS (20 * NS_PER_MS)
/* How long the last answers may take once sending has stopped. */
#define STRAGGLER_PATIENCE_NS (120 * NS_PER_S)

enum {
    EVENTS_PER_WAIT = 64
};

struct caller {
    struct link *link; /* NULL until it is needed, and after it was lost. */
    bool is_busy;
    size_t subject;
    int64_t due_ns;
};

struct driver {
    const struct workload *workload;
    struct transport *transport;
    struct trial *trial;
    int epoll_fd;
    struct caller *callers;
    struct caller **idle; /* A stack, so that an open loop uses no more connections than it needs. */
    size_t idle_count;
    uint64_t random_state;
    int64_t start_ns;
    int64_t end_ns;
    int64_t next_send_ns;
    int64_t next_progress_ns;
};

static void record_take(struct driver *driver, size_t subject, status *failure, int64_t latency_ns)
{
    struct trial *trial = driver->trial;
    enum status_code code = status_code(failure) < STATUS_CODE_COUNT ? status_code(failure) : STATUS_INTERNAL;

    tally_record(&trial->total, code, latency_ns);
    tally_record(&trial->by_subject[subject], code, latency_ns);
    if (trial->first_failures[code])
        status_free(failure);
    else
        trial->first_failures[code] = failure;
}

static void disconnect(struct driver *driver, struct caller *caller)
{
    if (caller->link)
        driver->transport->close(TAKE(caller->link));
}

static void end_call_take(struct driver *driver, struct caller *caller, status *failure)
{
    record_take(driver, caller->subject, failure, clock_now_ns() - caller->due_ns);
    caller->is_busy = false;
    driver->idle[driver->idle_count++] = caller;
}

static status *send_call(struct driver *driver, struct caller *caller, const struct sample *sample,
                         int64_t timeout_ns)
{
    if (!caller->link) {
        TRY(driver->transport->open(driver->transport, &caller->link));
        if (epoll_ctl(driver->epoll_fd, EPOLL_CTL_ADD, caller->link->fd,
                      &(struct epoll_event){ EPOLLIN, { caller } }) < 0)
            return status_from_errno(errno, "cannot watch a connection");
    }
    return driver->transport->send(caller->link, sample, timeout_ns);
}

static void schedule_next_arrival(struct driver *driver)
{
    driver->next_send_ns += (int64_t)MIN(
        -log1p(-random_share(&driver->random_state)) / driver->trial->settings.rate * NS_PER_S, 0x1p61);
}

static void start_call(struct driver *driver, int64_t now_ns)
{
    const struct trial_settings *settings = &driver->trial->settings;
    struct caller *caller = driver->idle[--driver->idle_count];
    const struct sample *sample = workload_draw(driver->workload, &driver->random_state, &caller->subject);

    caller->is_busy = true;
    caller->due_ns = settings->rate ? driver->next_send_ns : now_ns;
    if (settings->rate)
        schedule_next_arrival(driver);

    int64_t left_ns = settings->timeout_ns ? caller->due_ns + settings->timeout_ns - now_ns : 0;

    if (settings->timeout_ns && left_ns <= 0) {
        end_call_take(driver, caller,
                      status_new(STATUS_DEADLINE_EXCEEDED, "the deadline passed before it could be sent"));
        return;
    }

    status *failure = send_call(driver, caller, sample, left_ns);

    if (!failure)
        return;
    disconnect(driver, caller);
    end_call_take(driver, caller, failure);
    if (!settings->rate)
        driver->next_send_ns = now_ns + RECONNECT_AFTER_NS;
}

static void attend(struct driver *driver, struct caller *caller)
{
    bool is_answered = false;
    status *failure = driver->transport->receive(caller->link, &is_answered);

    if (caller->is_busy && (failure || is_answered))
        end_call_take(driver, caller, failure);
    else
        status_free(failure);
    if (caller->link->is_spent)
        disconnect(driver, caller);
}

/* epoll_wait() counts in milliseconds, which would make an open loop late. */
static void attend_until(struct driver *driver, int64_t wake_ns)
{
    struct epoll_event events[EVENTS_PER_WAIT];
    int64_t left_ns = MAX(wake_ns - clock_now_ns(), 0);
    int whole_ms = (int)(left_ns / NS_PER_MS);

    if (whole_ms == 0 && left_ns > 0)
        ppoll(&(struct pollfd){ driver->epoll_fd, POLLIN }, 1, &(struct timespec){ 0, left_ns }, NULL);

    int count = epoll_wait(driver->epoll_fd, events, EVENTS_PER_WAIT, whole_ms);

    for (int i = 0; i < count; i++)
        attend(driver, events[i].data.ptr);
}

static void show_progress(struct driver *driver, int64_t now_ns)
{
    const struct tally *total = &driver->trial->total;
    double seconds = (double)(now_ns - driver->start_ns) / NS_PER_S;

    driver->next_progress_ns = now_ns + PROGRESS_EVERY_NS;
    if (driver->trial->settings.shows_progress)
        fprintf(stderr, "\r%.1f of %g s: %.1f answers/s, p99 %.3g ms, %" PRIu64 " errors\033[K", seconds,
                (double)driver->trial->settings.duration_ns / NS_PER_S,
                (double)total->outcomes[STATUS_OK] / seconds, (double)tally_quantile(total, 0.99) / NS_PER_MS,
                tally_errors(total));
}

/* An open loop still owes the arrivals that were due when the time ran out. Dropping them would flatter it.
 */
static bool has_more_to_send(const struct driver *driver, int64_t now_ns)
{
    return (driver->trial->settings.rate ? driver->next_send_ns : now_ns) < driver->end_ns;
}

static void give_up_on_backlog(struct driver *driver)
{
    for (size_t subject; driver->next_send_ns < driver->end_ns && !interrupt_was_caught();
         schedule_next_arrival(driver)) {
        workload_draw(driver->workload, &driver->random_state, &subject);
        record_take(driver, subject,
                    status_new(STATUS_OVERLOADED,
                               "it was never sent: all %zu connections (--clients) were busy",
                               driver->trial->settings.clients),
                    0);
    }
}

static void drive(struct driver *driver)
{
    const struct trial_settings *settings = &driver->trial->settings;
    int64_t last_chance_ns = driver->end_ns + STRAGGLER_PATIENCE_NS;

    for (int64_t now_ns; (now_ns = clock_now_ns()) < last_chance_ns && !interrupt_was_caught();) {
        for (size_t turns = driver->idle_count;
             turns > 0 && driver->next_send_ns <= now_ns && has_more_to_send(driver, now_ns); turns--)
            start_call(driver, now_ns = clock_now_ns());
        if (now_ns >= driver->end_ns && settings->rate && driver->idle_count == 0)
            give_up_on_backlog(driver);
        if (now_ns >= driver->end_ns && !has_more_to_send(driver, now_ns) &&
            driver->idle_count == settings->clients)
            return;
        if (now_ns >= driver->next_progress_ns)
            show_progress(driver, now_ns);

        int64_t wake_ns = now_ns < driver->end_ns ? MIN(driver->next_progress_ns, driver->end_ns)
                                                  : driver->next_progress_ns;

        attend_until(driver, driver->idle_count && has_more_to_send(driver, now_ns)
                                 ? MIN(driver->next_send_ns, wake_ns)
                                 : wake_ns);
    }
}

void trial_free(struct trial *trial)
{
    for (enum status_code code = 0; trial && code < STATUS_CODE_COUNT; code++)
        status_free(trial->first_failures[code]);
    free(trial);
}

status *trial_run(const struct workload *workload, const struct trial_settings *settings,
                  struct trial **out_trial)
{
    SCOPED(trial_free)
    struct trial *trial = calloc(1, sizeof *trial + workload->subject_count * sizeof(struct tally));
    SCOPED(free) struct caller *callers = calloc(settings->clients, sizeof *callers);
    SCOPED(free) struct caller **idle = calloc(settings->clients, sizeof(struct caller *));
    SCOPED(close) int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    int64_t start_ns = clock_now_ns();
    struct driver driver = {
        workload,
        workload->transport,
        trial,
        epoll_fd,
        callers,
        idle,
        .random_state = (uint64_t)start_ns,
        .start_ns = start_ns,
        .end_ns = start_ns + settings->duration_ns,
        .next_send_ns = start_ns,
        .next_progress_ns = start_ns + PROGRESS_EVERY_NS,
    };

    if (epoll_fd < 0)
        return status_from_errno(errno, "cannot watch connections");
    TRY_ALLOC(trial && callers && idle);
    trial->settings = *settings;
    for (; driver.idle_count < settings->clients; driver.idle_count++)
        idle[driver.idle_count] = &callers[driver.idle_count];
    /* The default slack would add 50 us to each latency of an open loop. */
    prctl(PR_SET_TIMERSLACK, 1);
    drive(&driver);
    trial->seconds = (double)(clock_now_ns() - start_ns) / NS_PER_S;
    for (struct caller *caller = callers; caller < callers + settings->clients; caller++) {
        if (caller->is_busy && !interrupt_was_caught())
            end_call_take(&driver, caller, status_new(STATUS_DEADLINE_EXCEEDED, "no answer came"));
        disconnect(&driver, caller);
    }
    if (settings->shows_progress)
        fputs("\r\033[K", stderr);
    *out_trial = TAKE(trial);
    return NULL;
}
