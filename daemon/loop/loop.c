#include "daemon/loop/loop.h"

#include "base/clock.h"
#include "base/log.h"

#include <poll.h>
#include <pthread.h>

struct loop {
    uv_loop_t uv;
    uv_prepare_t before_waiting;
    uv_async_t async;
    uv_timer_t uv_timer;
    struct list deferred;
    struct list timers;   /* Earliest first. */
    int64_t timer_due_ns; /* 0 while `uv_timer` is stopped. */
    pthread_mutex_t lock;
    struct list posted;
};

/* Zeroed storage is a link in no list, too. */
static bool is_linked(const struct list *link)
{
    return link->next && !list_is_empty(link);
}

static void run_deferred(uv_prepare_t *handle)
{
    struct loop *loop = CONTAINER_OF(handle, struct loop, before_waiting);
    struct task *task;

    while ((task = LIST_FIRST(&loop->deferred, struct task, link))) {
        list_remove(&task->link);
        task->run(task);
    }
}

static void take_posted(uv_async_t *handle)
{
    struct loop *loop = CONTAINER_OF(handle, struct loop, async);

    pthread_mutex_lock(&loop->lock);
    LIST_FOR_EACH_SAFE(struct task, task, &loop->posted, link) {
        list_remove(&task->link);
        list_append(&loop->deferred, &task->link);
    }
    pthread_mutex_unlock(&loop->lock);
}

status *loop_new(struct loop **out_loop)
{
    SCOPED(free) struct loop *loop = calloc(1, sizeof *loop);

    TRY_ALLOC(loop);
    int error = uv_loop_init(&loop->uv);
    if (error)
        return status_from_errno(-error, "cannot create the event loop");
    error = uv_async_init(&loop->uv, &loop->async, take_posted);
    if (error) {
        uv_loop_close(&loop->uv);
        return status_from_errno(-error, "cannot create the event loop");
    }
    uv_timer_init(&loop->uv, &loop->uv_timer);
    uv_prepare_init(&loop->uv, &loop->before_waiting);
    uv_prepare_start(&loop->before_waiting, run_deferred);
    list_init(&loop->deferred);
    list_init(&loop->timers);
    list_init(&loop->posted);
    pthread_mutex_init(&loop->lock, NULL);
    *out_loop = TAKE(loop);
    return NULL;
}

void loop_free(struct loop *loop)
{
    uv_run(&loop->uv, UV_RUN_NOWAIT);
    run_deferred(&loop->before_waiting);
    uv_close((uv_handle_t *)&loop->before_waiting, NULL);
    uv_close((uv_handle_t *)&loop->async, NULL);
    uv_close((uv_handle_t *)&loop->uv_timer, NULL);
    uv_run(&loop->uv, UV_RUN_NOWAIT);
    if (uv_loop_close(&loop->uv) != 0) {
        log_error("the event loop still has open handles");
        return;
    }
    pthread_mutex_destroy(&loop->lock);
    free(loop);
}

uv_loop_t *loop_uv(struct loop *loop)
{
    return &loop->uv;
}

void loop_run_until(struct loop *loop, bool (*is_over)(void *context), void *context)
{
    for (;;) {
        run_deferred(&loop->before_waiting);
        if (is_over(context))
            return;
        poll(&(struct pollfd){ uv_backend_fd(&loop->uv), POLLIN }, 1, 1);
        uv_run(&loop->uv, UV_RUN_NOWAIT);
    }
}

void loop_defer(struct loop *loop, struct task *task)
{
    if (!is_linked(&task->link))
        list_append(&loop->deferred, &task->link);
}

void task_cancel(struct task *task)
{
    if (is_linked(&task->link))
        list_remove(&task->link);
}

void loop_post(struct loop *loop, struct task *task)
{
    pthread_mutex_lock(&loop->lock);
    list_append(&loop->posted, &task->link);
    pthread_mutex_unlock(&loop->lock);
    uv_async_send(&loop->async);
}

static void fire_due(uv_timer_t *uv_timer);

static void arm_timer(struct loop *loop)
{
    const struct timer *first = LIST_FIRST(&loop->timers, struct timer, link);

    if (!first || (loop->timer_due_ns && loop->timer_due_ns <= first->due_ns))
        return;
    int64_t wait_ns = MAX(first->due_ns - clock_now_ns(), 1);
    loop->timer_due_ns = first->due_ns;
    uv_update_time(&loop->uv);
    uv_timer_start(&loop->uv_timer, fire_due, (uint64_t)divide_up(wait_ns, NS_PER_MS), 0);
}

static void fire_due(uv_timer_t *uv_timer)
{
    struct loop *loop = CONTAINER_OF(uv_timer, struct loop, uv_timer);
    int64_t now_ns = clock_now_ns();
    struct timer *timer;

    while ((timer = LIST_FIRST(&loop->timers, struct timer, link)) && timer->due_ns <= now_ns) {
        list_remove(&timer->link);
        timer->fire(timer);
    }
    loop->timer_due_ns = 0;
    arm_timer(loop);
}

void timer_start(struct loop *loop, struct timer *timer, int64_t due_ns)
{
    timer_stop(timer);
    timer->due_ns = due_ns;

    /* Most timers are either the latest of all, or short ones before many long ones: search from both ends.
     */
    struct list *forward = loop->timers.next;
    struct list *backward = loop->timers.previous;
    for (;; forward = forward->next, backward = backward->previous) {
        if (backward == &loop->timers || CONTAINER_OF(backward, struct timer, link)->due_ns <= due_ns) {
            list_insert_before(backward->next, &timer->link);
            break;
        }
        if (CONTAINER_OF(forward, struct timer, link)->due_ns > due_ns) {
            list_insert_before(forward, &timer->link);
            break;
        }
    }
    arm_timer(loop);
}

void timer_stop(struct timer *timer)
{
    if (timer_is_active(timer))
        list_remove(&timer->link);
}

bool timer_is_active(const struct timer *timer)
{
    return is_linked(&timer->link);
}
